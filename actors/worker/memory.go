package worker

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/actorgrid/actorgrid/messages"
)

const memoryInterval = 100 * time.Millisecond

// memoryInUse is what the process has in RAM, and how much of that no file backs.
// Where there is no /proc, both are what Go has taken from the system.
func memoryInUse() (resident, private int64) {
	var size, shared int64
	statm, _ := os.ReadFile("/proc/self/statm")
	if _, err := fmt.Sscan(string(statm), &size, &resident, &shared); err == nil {
		page := int64(os.Getpagesize())
		return resident * page, (resident - shared) * page
	}
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	taken := int64(samples[0].Value.Uint64() - samples[1].Value.Uint64())
	return taken, taken
}

func every(ctx context.Context, early <-chan struct{}, f func(early bool)) {
	ticker := time.NewTicker(memoryInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			f(false)
		case <-early:
			f(true)
		case <-ctx.Done():
			return
		}
	}
}

// watchWarmMemory has the pool evict idle instances while the worker is over its budget without its garbage.
func (w *worker) watchWarmMemory(ctx context.Context) {
	var restUntil time.Time
	over := func() bool {
		resident, _ := memoryInUse()
		return resident > w.hire.WarmMemory
	}
	every(ctx, w.left, func(left bool) {
		if (!left && time.Now().Before(restUntil)) || !over() {
			return
		}
		began := time.Now()
		runtime.GC() // a mapped blob is given back by a finalizer, so only the next collection frees it
		debug.FreeOSMemory()
		if over() {
			w.control.Send(messages.Frame{Body: &messages.Crowded{}})
		}
		restUntil = time.Now().Add(max(time.Second, 20*time.Since(began)))
	})
}

// limitMemory ends the worker's process before it takes the host with it. The pool then looks for the culprit as after any crash.
func limitMemory(ctx context.Context, limit int64) {
	debug.SetMemoryLimit(min(debug.SetMemoryLimit(-1), limit/10*8)) // so that garbage does not count
	every(ctx, nil, func(bool) {
		if _, private := memoryInUse(); private > limit {
			fmt.Fprintf(os.Stderr, "fatal error: out of memory: the worker uses %s, and the limit is %s (the node's --max-memory)\n",
				humanize.IBytes(uint64(private)), humanize.IBytes(uint64(limit)))
			os.Exit(2)
		}
	})
}
