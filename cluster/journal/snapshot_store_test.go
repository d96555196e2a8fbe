package journal

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/actorgrid/actorgrid/cluster/journal/raftlog"
)

// newLogWithSnapshots has five entries of term 1.
func newLogWithSnapshots(t *testing.T) (dir string, log *logStore, snapshots raft.SnapshotStore) {
	dir = t.TempDir()
	log = check(openLog(filepath.Join(dir, logName)))
	t.Cleanup(func() { must(log.Close()) })
	for index := range uint64(5) {
		must(log.StoreLog(&raft.Log{Index: index + 1, Term: 1}))
	}
	return dir, log, check(openSnapshots(dir, log, hclog.NewNullLogger()))
}

func beginSnapshot(snapshots raft.SnapshotStore, index, term uint64) raft.SnapshotSink {
	_, nowhere := raft.NewInmemTransport("")
	return check(snapshots.Create(raft.SnapshotVersionMax, index, term, soleVoter("a"), 1, nowhere))
}

func extentOf(log *logStore) string {
	return fmt.Sprint(check(log.FirstIndex()), "-", check(log.LastIndex()))
}

func TestALeadersSnapshotSparesTheEntriesBeyondIt(t *testing.T) {
	_, log, snapshots := newLogWithSnapshots(t)
	must(beginSnapshot(snapshots, 3, 1).Close())
	must(log.DeleteRange(1, 5)) // as Raft does
	if got := extentOf(log); got != "4-5" {
		t.Errorf("the log has %s", got)
	}
	must(log.DeleteRange(4, 5)) // a conflict
	if got := extentOf(log); got != "0-0" {
		t.Errorf("after a conflict the log has %s", got)
	}
}

func TestACrashAfterALeadersSnapshotLeavesNoEntryThatItReplaced(t *testing.T) {
	for want, reach := range map[string]Reach{"1-5": {Term: 1, Index: 3}, "4-5": {Term: 2, Index: 3}, "0-0": {Term: 1, Index: 9}} {
		dir, log, snapshots := newLogWithSnapshots(t)
		must(beginSnapshot(snapshots, reach.Index, reach.Term).Close())
		check(openSnapshots(dir, log, hclog.NewNullLogger()))
		if got := extentOf(log); got != want {
			t.Errorf("after a snapshot at %+v the log has %s, want %s", reach, got, want)
		}
	}
}

func TestAFolderWhoseSnapshotIsLostDoesNotOpen(t *testing.T) {
	for _, lost := range []string{"*", "*/meta.json"} {
		dir, log, snapshots := newLogWithSnapshots(t)
		must(beginSnapshot(snapshots, 3, 1).Close())
		must(log.DeleteRange(1, 3))
		must(os.RemoveAll(check(filepath.Glob(filepath.Join(dir, "snapshots", lost)))[0]))
		if _, err := openSnapshots(dir, log, hclog.NewNullLogger()); !errors.Is(err, raftlog.ErrDamaged) {
			t.Errorf("without %s: %v", lost, err)
		}
	}
}
