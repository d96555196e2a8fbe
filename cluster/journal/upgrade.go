package journal

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2"
	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/actorgrid/actorgrid/cluster/journal/raftlog"
)

// pebbleLogName is the folder in which format 1 has its log.
const pebbleLogName = "log"

// upgrade brings a folder to the current format. If it is cut short, the next start begins it anew.
func (f *Folder) upgrade() error {
	from, to := filepath.Join(f.dir, pebbleLogName), filepath.Join(f.dir, logName)
	if f.identity.Format == 1 {
		if err := copyPebbleLog(from, to); err != nil {
			return fmt.Errorf("upgrade %s from format version 1: %w", f.dir, err)
		}
		if err := f.change(func(id *identity) { id.Format = formatVersion }); err != nil {
			return err
		}
	}
	return os.RemoveAll(from)
}

func copyPebbleLog(from, to string) (err error) {
	if _, err := os.Stat(from); errors.Is(err, fs.ErrNotExist) { // no node has run on it since a restore
		return nil
	}
	if err := os.RemoveAll(to); err != nil {
		return err
	}
	log, err := raftlog.Open(to)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, log.Close()) }()
	db, err := pebble.Open(from, &pebble.Options{ReadOnly: true, Logger: storeLogger{hclog.NewNullLogger()}})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	stored, err := db.NewIter(nil)
	if err != nil {
		return err
	}
	for stored.First(); stored.Valid() && err == nil; stored.Next() {
		err = copyPebbleValue(log, stored.Key(), stored.Value())
	}
	return errors.Join(err, stored.Close())
}

// copyPebbleValue takes a key of Raft's own under 's', or under 'e' and an index an entry's term, type and data.
func copyPebbleValue(log *raftlog.Log, key, value []byte) error {
	if key[0] == 's' {
		return log.Set(key[1:], value)
	}
	entry := &raft.Log{Index: binary.BigEndian.Uint64(key[1:]), Term: binary.BigEndian.Uint64(value), Type: raft.LogType(value[8]), Data: value[9:]}
	return errors.Join(log.Append([]*raft.Log{entry}), log.Sync())
}
