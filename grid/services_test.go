//go:build linux

package grid_test

import (
	"context"
	"hash/crc32"
	"iter"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"time"

	"github.com/actorgrid/actorgrid/actors"
)

var (
	doubler = actors.NewFunc("double", func(_ context.Context, n int) (int, error) {
		if n < 0 {
			overflow()
		}
		busy(10 * time.Microsecond)
		return 2 * n, nil
	})
	grower  = actors.NewFunc("grow", func(_ context.Context, in []byte) ([]byte, error) { return append(in, in...), nil })
	spinner = actors.NewFunc("spin", func(_ context.Context, d time.Duration) (actors.None, error) {
		var all sync.WaitGroup
		for range 4 * runtime.NumCPU() {
			all.Go(func() { busy(d) })
		}
		all.Wait()
		return actors.None{}, nil
	})
	summer = actors.NewService("sums", func(_ context.Context, data []byte) (*sums, error) {
		if string(data) == "exit" {
			os.Exit(4)
		}
		return &sums{data: data, seen: []uint32{crc32.ChecksumIEEE(data)}}, nil
	})
	// extra is on only the nodes that are started with EXTRA set.
	extra = actors.NewFunc("extra", func(context.Context, actors.None) (string, error) { return os.Getenv("EXTRA"), nil })
)

func definitions() []actors.Definition {
	all := []actors.Definition{doubler, grower, spinner, summer}
	if os.Getenv("EXTRA") != "" {
		all = append(all, extra)
	}
	if os.Getenv("ELEMENTS") != "" {
		all = append(all, accounts)
	}
	if os.Getenv("CHORES") != "" {
		all = append(all, chores, soloChores)
	}
	if os.Getenv("CLERKS") != "" {
		all = append(all, clerks)
	}
	all = append(all, durableDefinitions...)
	return append(all, operationDefinitions()...)
}

func overflow() {
	debug.SetMaxStack(1 << 20) // so that it is quick
	var deeper func(int) int
	deeper = func(depth int) int { return deeper(depth+1) + 1 }
	deeper(0)
}

func busy(d time.Duration) {
	for began := time.Now(); time.Since(began) < d; {
	}
}

// sums answers with the checksums of its common data and of each update.
type sums struct {
	data []byte
	seen []uint32
}

func (s *sums) Update(_ context.Context, update []byte) error {
	if string(update) == "exit" {
		os.Exit(5)
	}
	s.seen = append(s.seen, crc32.ChecksumIEEE(update))
	return nil
}

func (s *sums) Invoke(_ context.Context, sleep time.Duration) ([]uint32, error) {
	time.Sleep(sleep)
	return s.seen, nil
}

func sequence[T any](count int, at func(int) T) iter.Seq[T] {
	return func(yield func(T) bool) {
		for i := 0; i < count && yield(at(i)); i++ {
		}
	}
}
