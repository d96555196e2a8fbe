package journal

import (
	"bytes"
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

// openLog first brings the folder to the current format. If that is cut short, the next start begins it anew.
func (f *Folder) openLog() (*logStore, error) {
	from, to := filepath.Join(f.dir, pebbleLogName), filepath.Join(f.dir, logName)
	if f.identity.Format == 1 {
		if err := copyPebbleLog(from, to); err != nil {
			return nil, fmt.Errorf("upgrade from format version 1: %w", errors.Join(err, os.RemoveAll(to)))
		}
		if err := f.change(func(id *identity) { id.Format = formatVersion }); err != nil {
			return nil, err
		}
	}
	if err := os.RemoveAll(from); err != nil {
		return nil, err
	}
	return openLog(to)
}

// viewLog leaves the folder in its format.
func (f *Folder) viewLog(scratch string) (*logStore, error) {
	if f.identity.Format == formatVersion {
		return f.openLog()
	}
	copied := filepath.Join(scratch, logName)
	if err := copyPebbleLog(filepath.Join(f.dir, pebbleLogName), copied); err != nil {
		return nil, err
	}
	return openLog(copied)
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
	return errors.Join(copyPebbleValues(log, stored), stored.Close())
}

// copyPebbleValues takes an entry's term, type and data from under 'e' and its index, and Raft's own keys from under 's'.
func copyPebbleValues(log *raftlog.Log, stored *pebble.Iterator) (err error) {
	var batch []*raft.Log
	size := 0
	flush := func() {
		if len(batch) > 0 && err == nil {
			err = errors.Join(log.Append(batch), log.Sync())
		}
		batch, size = nil, 0
	}
	for stored.First(); stored.Valid() && err == nil; stored.Next() {
		key, value := stored.Key(), bytes.Clone(stored.Value())
		if key[0] == 's' {
			err = log.Set(key[1:], value)
			continue
		}
		entry := &raft.Log{Index: binary.BigEndian.Uint64(key[1:]), Term: binary.BigEndian.Uint64(value), Type: raft.LogType(value[8]), Data: value[9:]}
		if len(batch) > 0 && entry.Index != batch[len(batch)-1].Index+1 {
			flush() // Append notices a gap only before a batch
		}
		if batch, size = append(batch, entry), size+len(value); size >= entryBytes {
			flush()
		}
	}
	flush()
	return err
}
