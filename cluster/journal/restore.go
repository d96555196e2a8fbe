package journal

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/actorgrid/actorgrid/messages"
)

// Both of these make a folder that of the one voter of a new grid, so that no node of the old can mix its past in.

func soleVoter(store string) raft.Configuration {
	return raft.Configuration{Servers: []raft.Server{{ID: raft.ServerID(store), Address: raft.ServerAddress(store)}}}
}

// Restore makes dir, which must not exist, from a backup. It leaves nothing if it fails.
// It gives the backup's revoked keys to revoke before a node could start on the folder.
func Restore(dir, keys string, backup io.Reader, revoke func([]string) error) (err error) {
	if _, err := os.Stat(dir); err == nil {
		return fmt.Errorf("%s has a journal already; restore into an empty folder", filepath.Dir(dir))
	}
	draft := dir + ".draft"
	defer func() { err = errors.Join(err, os.RemoveAll(draft)) }()
	if err := os.RemoveAll(draft); err != nil {
		return err
	}
	folder, err := OpenFolder(draft, keys)
	if err != nil {
		return err
	}
	snapshots, err := openSnapshotFiles(draft, hclog.NewNullLogger())
	if err != nil {
		return err
	}
	_, nowhere := raft.NewInmemTransport("")
	sink, err := snapshots.Create(raft.SnapshotVersionMax, 1, 1, soleVoter(folder.identity.Store), 1, nowhere)
	if err != nil {
		return err
	}
	var revoked []string
	if err := ReadBackup(backup, func(m messages.Message) error {
		switch m := m.(type) {
		case *messages.Table:
			m.Hosts, m.Members = nil, nil
		case *messages.Revoked:
			revoked = m.Keys
			return nil
		}
		return messages.Write(sink, m)
	}); err != nil {
		return errors.Join(fmt.Errorf("the backup: %w", err), sink.Cancel())
	}
	if err := errors.Join(sink.Close(), revoke(revoked), folder.change(func(id *identity) { id.Grid = newID() })); err != nil {
		return err
	}
	return os.Rename(draft, dir)
}

// Reach is how far a folder's log goes. Of a grid's survivors, the one with the highest term, and then index, has the most.
type Reach struct{ Term, Index uint64 }

// Recover keeps all that a folder has, whether or not that had committed. With dry set it only looks.
func Recover(folder *Folder, scratch string, dry bool) (reach Reach, err error) {
	quiet := hclog.NewNullLogger()
	open := folder.openLog
	if dry {
		open = func() (*logStore, error) { return folder.viewLog(scratch) }
	}
	log, err := open()
	if err != nil {
		return reach, err
	}
	defer func() { err = errors.Join(err, log.Close()) }()
	if reach, err = reachOf(folder.dir, log); err != nil || dry {
		return reach, err
	}

	snapshots, err := openSnapshots(folder.dir, log, quiet)
	if err != nil {
		return reach, err
	}
	state, err := openState(filepath.Join(scratch, "state"), quiet)
	if err != nil {
		return reach, err
	}
	defer func() { err = errors.Join(err, state.close()) }()
	// First, so that a crash between the two cannot leave a second leader in the old grid.
	if err := folder.change(func(id *identity) { id.Grid, id.Peers = newID(), nil }); err != nil {
		return reach, err
	}
	settings := raft.DefaultConfig()
	settings.LocalID, settings.Logger = raft.ServerID(folder.identity.Store), quiet
	_, nowhere := raft.NewInmemTransport("")
	return reach, raft.RecoverCluster(settings, recovering{state}, log, log, snapshots, nowhere, soleVoter(folder.identity.Store))
}

// recovering has snapshots that release themselves, which RecoverCluster forgets to do.
type recovering struct{ *state }

type selfReleasing struct{ raft.FSMSnapshot }

func (r recovering) Snapshot() (raft.FSMSnapshot, error) {
	taken, err := r.state.Snapshot()
	return selfReleasing{taken}, err
}

func (s selfReleasing) Persist(sink raft.SnapshotSink) error {
	defer s.Release()
	return s.FSMSnapshot.Persist(sink)
}

func reachOf(dir string, log *logStore) (reach Reach, err error) {
	files, err := openSnapshotFiles(dir, hclog.NewNullLogger())
	if err != nil {
		return reach, err
	}
	taken, err := files.List()
	if err = errors.Join(err, checkWhole(dir, log, taken)); err != nil {
		return reach, err
	}
	if len(taken) > 0 {
		reach = Reach{taken[0].Term, taken[0].Index}
	}
	if _, last := log.Extent(); last > reach.Index {
		var entry raft.Log
		err = log.GetLog(last, &entry)
		reach = Reach{entry.Term, last}
	}
	if reach.Index == 0 {
		return reach, errors.New("the folder has nothing to recover")
	}
	return reach, err
}
