package journal

import (
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

func TestAFullDiskRefusesATruncationButNotWhatReplacesTheTail(t *testing.T) {
	const full = "/proc" // which has no free space
	dir := t.TempDir()
	log := check(openLog(dir, hclog.NewNullLogger()))
	defer log.Close()
	must(log.StoreLogs([]*raft.Log{{Index: 1}, {Index: 2}, {Index: 3}}))

	if log.dir = full; log.DeleteRange(2, 3) == nil || check(log.LastIndex()) != 3 {
		t.Error("the tail is gone, with no room for another")
	}
	log.dir = dir
	must(log.DeleteRange(2, 3))
	log.dir = full
	must(log.StoreLog(&raft.Log{Index: 2}))
	if log.StoreLog(&raft.Log{Index: 3}) == nil {
		t.Error("it goes on storing")
	}
}
