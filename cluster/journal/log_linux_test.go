package journal

import (
	"path/filepath"
	"testing"

	"github.com/hashicorp/raft"
)

const full = "/proc" // which has no free space

func TestAFullDiskRefusesATruncationButNotWhatReplacesTheTail(t *testing.T) {
	dir := t.TempDir()
	log := check(openLog(dir))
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
	must(log.StoreLog(&raft.Log{Index: 3, Type: raft.LogConfiguration}))
}

func TestASnapshotStopsShortOfAFullDiskAndLeavesNoFile(t *testing.T) {
	dir, log, snapshots := newLogWithSnapshots(t)
	sink := beginSnapshot(snapshots, 3, 1)
	check(sink.Write(make([]byte, entryBytes)))
	log.dir = full
	if _, err := sink.Write(make([]byte, 2*entryBytes)); err == nil {
		t.Error("it goes on writing")
	}
	must(sink.Cancel())
	if left := check(filepath.Glob(filepath.Join(dir, "snapshots", "*"))); len(left) > 0 {
		t.Errorf("%q are left", left)
	}
}
