package node

import (
	"errors"
	"net"
	"os"
	"testing"
	"testing/synctest"
	"time"
)

func TestABackupWaitsForASlowReaderAndGivesUpOnAStalledOne(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const reads = 3
		writing, reading := net.Pipe()
		defer reading.Close()
		go func() {
			for range reads {
				time.Sleep(backupPatience - time.Second)
				_, _ = reading.Read(make([]byte, 1))
			}
		}()
		for range reads {
			if _, err := (impatient{writing}).Write([]byte{1}); err != nil {
				t.Fatalf("a slow reader gave %v", err)
			}
		}
		began := time.Now()
		if _, err := (impatient{writing}).Write([]byte{1}); !errors.Is(err, os.ErrDeadlineExceeded) || time.Since(began) != backupPatience {
			t.Errorf("a stalled reader gave %v after %v", err, time.Since(began))
		}
	})
}
