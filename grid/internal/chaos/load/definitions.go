//go:build linux

package load

import (
	"context"
	"errors"
	"hash/crc32"
	"iter"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/grid/internal/chaos/history"
)

// Definitions are what the nodes host.
var Definitions = []actors.Definition{witnesses, counters, volatileCounters, relays, ends}

type commonData struct {
	Session string
	Bytes   []byte
}

type update struct {
	Version uint64
	Padding []byte
}

// witness is a service whose tasks say what they see.
type witness struct {
	commonData
	updates []uint64
	halfway atomic.Bool
}

var witnesses = actors.NewService("witness", func(_ context.Context, data commonData) (*witness, error) {
	history.Add(history.Instance{At: history.Now(), Session: data.Session, Worker: history.Process})
	return &witness{commonData: data}, nil
})

func (w *witness) Update(_ context.Context, u update) error {
	w.halfway.Store(true)
	defer w.halfway.Store(false)
	time.Sleep(time.Millisecond)
	if slices.ContainsFunc(u.Padding, func(b byte) bool { return b != byte(u.Version) }) {
		u.Version = 0 // which no task may see
	}
	w.updates = append(w.updates, u.Version)
	return nil
}

func (w *witness) Reset(context.Context) error {
	w.updates = nil
	return nil
}

func (w *witness) Invoke(_ context.Context, task history.Task) (history.Sight, error) {
	halfway := w.halfway.Load()
	if len(w.Bytes) > 0 { // a lone session has none, and its tasks must be too short to be worth a second node
		time.Sleep(3 * time.Millisecond)
	}
	return history.Sight{Task: task, Sum: crc32.ChecksumIEEE(w.Bytes), Updates: w.updates, Halfway: halfway || w.halfway.Load(), Run: rand.Uint64()}, nil
}

func (w *witness) Close() error {
	history.Add(history.Instance{At: history.Now(), Session: w.Session, Worker: history.Process, Leaves: true})
	return nil
}

// VolatileType is the name of the type whose losses the grid must report.
const VolatileType = "volatile-counter"

type counter struct {
	Life    uint64
	Value   int64
	Ballast []byte // makes a durable one large enough to be stored as patches
}

type found struct {
	Key   string
	Value int64
}

var (
	counters         = actors.NewPE[counter]("counter").Prototype(counter{Ballast: make([]byte, 8<<10)})
	volatileCounters = actors.NewPE[counter](VolatileType).Volatile()
	add              = actors.NewMethod(counters, "add", addTo)
	addVolatile      = actors.NewMethod(volatileCounters, "add", addTo)
	spoil            = actors.NewMethod(counters, "spoil", func(c *counter, _ *actors.Context, _ actors.None) (actors.None, error) {
		c.Value += 1_000_000
		return actors.None{}, errOnPurpose
	})
	census = actors.NewQuery(counters, "census", func(_ actors.None, all iter.Seq2[string, *counter]) (list []found) {
		for key, c := range all {
			list = append(list, found{key, c.Value})
		}
		return list
	}, func(_ actors.None, a, b []found) []found { return append(a, b...) })
)

var errOnPurpose = actors.NewError("failed on purpose")

func addTo(c *counter, _ *actors.Context, amount int64) (history.Count, error) {
	if c.Life == 0 {
		c.Life = rand.Uint64()
	}
	c.Value += amount
	return history.Count{Life: c.Life, Value: c.Value}, nil
}

type fate int

const (
	succeeds fate = iota
	returnsError
	panics
	exits
)

// event passes through a relay to the end of its chain, which is in another shard.
type event struct {
	Key    string
	Number int64 // among the key's good events, or among its bad ones
	Fate   fate
	Traces int64 // as the relay has them
}

type relay struct{ Traces int64 }

var (
	events  = actors.NewStream[event]("events")
	relayed = actors.NewStream[event]("relayed")
	relays  = actors.NewPE("relay", actors.On(events, func(e event) string { return "relay of " + e.Key }, (*relay).pass))
	ends    = actors.NewPE("end", actors.On(relayed, func(e event) string { return e.Key }, count))
	tally   = actors.NewMethod(ends, "tally", func(c *history.Chain, _ *actors.Context, _ actors.None) (history.Chain, error) { return *c, nil })
)

// curedFile, once it exists, lets the bad events succeed.
func curedFile() string { return filepath.Join(os.Getenv(history.FolderVariable), "cured") }

func (r *relay) pass(ctx *actors.Context, e event) error {
	fails := e.Fate != succeeds
	if fails {
		_, err := os.Stat(curedFile())
		fails = errors.Is(err, os.ErrNotExist)
	}
	if fails {
		r.Traces++
	}
	e.Traces = r.Traces
	relayed.Emit(ctx, e)
	switch {
	case !fails:
		return nil
	case e.Fate == panics:
		panic(errOnPurpose)
	case e.Fate == exits:
		os.Exit(3)
	}
	return errOnPurpose
}

func count(c *history.Chain, _ *actors.Context, e event) error {
	c.Traces += e.Traces
	if e.Fate != succeeds {
		c.Replayed++
		return nil
	}
	if c.Good++; e.Number != c.Good && len(c.Disorder) < 10 {
		c.Disorder = append(c.Disorder, e.Number)
	}
	return nil
}
