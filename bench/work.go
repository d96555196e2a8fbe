package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"time"

	"github.com/actorgrid/actorgrid/actors"
)

// This file is the work itself, the same for us and for the peers.

var (
	echoService   = actors.NewFunc("echo", func(_ context.Context, in []byte) ([]byte, error) { return in, nil })
	tradeService  = actors.NewFunc("trade", func(_ context.Context, t trade) (trade, error) { return t.revalued(), nil })
	spinService   = actors.NewFunc("spin", func(_ context.Context, in []byte) ([]byte, error) { return spinFor(in), nil })
	occupyService = actors.NewFunc("occupy", func(_ context.Context, d time.Duration) (time.Duration, error) { return occupy(d), nil })
	parcelService = actors.NewFunc("parcel", func(_ context.Context, p parcel) (parcel, error) { return p, nil })
	dataService   = actors.NewService("data", enterData)

	definitions = []actors.Definition{
		echoService, tradeService, spinService, occupyService, parcelService, dataService,
		commonBytes.service, commonStructs.service, commonMap.service, actors.Implement(treeService, enterTree),
	}
)

// numbered makes payloads that start with their task's index. Each is valid until the next.
type numbered []byte

func newNumbered(size int) numbered { return bytes.Repeat([]byte{'x'}, size) }

func (n numbered) at(index int) []byte {
	if len(n) > 0 {
		binary.LittleEndian.PutUint64(n, uint64(index))
	}
	return n
}

// indexOf returns the index in an echo of the given size, or -1.
func indexOf(echo []byte, size int) int {
	if len(echo) != size || echo[size-1] != 'x' {
		return -1
	}
	return int(binary.LittleEndian.Uint64(echo))
}

// echoIndex is indexOf for one run of tasks. An empty echo has no room for an index, so those are counted.
func echoIndex(size int) func(echo []byte) int {
	if size > 0 {
		return func(echo []byte) int { return indexOf(echo, size) }
	}
	count := 0
	return func(echo []byte) int {
		if len(echo) > 0 {
			return -1
		}
		count++
		return count - 1
	}
}

// parcel is a numbered payload with a key.
type parcel struct {
	Key  string
	Size int
	Body []byte
}

// parcels makes parcels of one size. Each is valid until the next.
func parcels(size int) func(index int) parcel {
	body := newNumbered(size)
	return func(index int) parcel {
		return parcel{Key: scattered(index, fewKeys), Size: size, Body: body.at(index)}
	}
}

func (p parcel) intact() bool {
	index := indexOf(p.Body, p.Size)
	return index >= 0 && p.Key == keyName(scatteredIndex(index, fewKeys))
}

type trade struct {
	ID       int64
	Symbol   string
	Quantity int
	Price    float64
	Buy      bool
}

func tradeAt(index int) trade {
	return trade{ID: int64(index), Symbol: "ACME", Quantity: index % 1000, Price: 101.25, Buy: index%2 == 0}
}

func (t trade) revalued() trade {
	t.Price *= 2
	return t
}

// spin is a fixed amount of computing, so that time which the grid takes from it shows.
func spin(rounds uint64) uint64 {
	x := uint64(1)
	for range rounds {
		x = x*6364136223846793005 + 1442695040888963407
		x ^= x >> 33
	}
	return x
}

// spinFor reads a number of rounds after the index, and answers with their outcome in its place.
func spinFor(payload []byte) []byte {
	binary.LittleEndian.PutUint64(payload[8:], spin(binary.LittleEndian.Uint64(payload[8:])))
	return payload
}

// occupy keeps a processor busy for a given time.
func occupy(d time.Duration) time.Duration {
	for began := time.Now(); time.Since(began) < d; {
	}
	return d
}

// dataInstance patches its common data, and answers with the index of its last update.
type dataInstance struct {
	data   []byte
	update int
}

var _ actors.Instance[[]byte, actors.None, int] = (*dataInstance)(nil)

func enterData(_ context.Context, data []byte) (*dataInstance, error) {
	return &dataInstance{data: data}, nil
}

func (d *dataInstance) Update(_ context.Context, update []byte) error {
	copy(d.data, update)
	d.update = indexOf(update, len(update))
	return nil
}

func (d *dataInstance) Invoke(context.Context, actors.None) (int, error) { return d.update, nil }
