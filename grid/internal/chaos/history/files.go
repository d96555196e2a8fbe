//go:build linux

// Package history records what the processes of a fault campaign did and saw,
// and checks the grid's promises against that. It knows nothing of how the grid works.
package history

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// FolderVariable names the folder in which every process of a campaign keeps its records.
const FolderVariable = "CHAOS_HISTORY"

// Time is the machine's monotonic clock, which all processes share.
type Time = time.Duration

// Now reads that clock.
func Now() Time {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // it cannot fail
	return Time(now.Nano())
}

// Span is when something went on.
type Span struct{ Began, Ended Time }

// Since is the span that ends now.
func Since(began Time) Span { return Span{began, Now()} }

// Process tells this process from all others of the campaign, which a process ID would not for long.
var Process = fmt.Sprintf("%d-%d", os.Getpid(), Now().Milliseconds())

var (
	mu    sync.Mutex
	files = map[string]*os.File{}
)

// Add returns once the record would outlive a kill -9. It panics if it cannot, since a history with gaps proves nothing.
func Add[R any](record R) {
	line, err := json.Marshal(record)
	mu.Lock()
	defer mu.Unlock()
	kind := reflect.TypeFor[R]().Name()
	if files[kind] == nil && err == nil {
		files[kind], err = os.Create(filepath.Join(os.Getenv(FolderVariable), kind+"."+Process+".jsonl"))
	}
	if err == nil {
		_, err = files[kind].Write(append(line, '\n'))
	}
	if err != nil {
		panic(err)
	}
}

// Read gathers all processes' records. Those of one process keep their order.
func Read(dir string) (*History, error) {
	h := &History{}
	return h, errors.Join(
		read(dir, &h.Faults), read(dir, &h.Troubles), read(dir, &h.Transfers), read(dir, &h.Losses), read(dir, &h.Deaths),
		read(dir, &h.Sessions), read(dir, &h.Submissions), read(dir, &h.Results), read(dir, &h.Instances),
		read(dir, &h.Accesses), read(dir, &h.FanOuts), read(dir, &h.Emissions), read(dir, &h.Tallies), read(dir, &h.Letters),
		read(dir, &h.Posts), read(dir, &h.Listeners), read(dir, &h.Handlings),
	)
}

func read[R any](dir string, records *[]R) error {
	paths, err := filepath.Glob(filepath.Join(dir, reflect.TypeFor[R]().Name()+".*.jsonl"))
	if err != nil {
		return err
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		whole := text[:bytes.LastIndexByte(text, '\n')+1] // a kill can cut the last line short
		for line := range bytes.Lines(whole) {
			var record R
			if err := json.Unmarshal(line, &record); err != nil {
				return fmt.Errorf("%s: %w", path, err)
			}
			*records = append(*records, record)
		}
	}
	return nil
}
