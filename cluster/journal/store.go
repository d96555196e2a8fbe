package journal

import (
	"fmt"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/go-hclog"
)

func openStore(dir string, log hclog.Logger) (*pebble.DB, error) {
	options := &pebble.Options{
		FormatMajorVersion: pebble.FormatWALSyncChunks, DisableWAL: true, FS: unsynced{vfs.Default}, Logger: storeLogger{log},
		// Most of what is written is obsolete soon and never read, so flushing and compacting late saves most of it.
		MemTableSize: 32 << 20, L0CompactionThreshold: 12, L0StopWritesThreshold: 100,
	}
	options.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	return pebble.Open(dir, options)
}

// unsynced keeps the store's needless syncs from delaying those of the log.
type unsynced struct{ vfs.FS }

func (u unsynced) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := u.FS.Create(name, category)
	return unsyncedFile{file}, err
}

type unsyncedFile struct{ vfs.File }

func (unsyncedFile) Sync() error                { return nil }
func (unsyncedFile) SyncData() error            { return nil }
func (unsyncedFile) SyncTo(int64) (bool, error) { return false, nil }

// storeLogger passes Pebble's errors on to hclog.
type storeLogger struct{ log hclog.Logger }

func (storeLogger) Infof(string, ...any)                {}
func (l storeLogger) Errorf(format string, args ...any) { l.log.Error(fmt.Sprintf(format, args...)) }
func (storeLogger) Fatalf(format string, args ...any)   { must(fmt.Errorf(format, args...)) }
