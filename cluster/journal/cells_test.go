package journal

import (
	"io"
	"maps"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/actorgrid/actorgrid/messages"
)

func TestCellsAreAMapThatSnapshotsKeepAndRepeatsLeaveAlone(t *testing.T) {
	r, other := newReplica(t), newReplica(t)
	text := func(least int) *rapid.Generator[[]byte] {
		return rapid.SliceOfN(rapid.SampledFrom([]byte{0, 'a', 0xff}), least, 3)
	}
	cell := rapid.Custom(func(t *rapid.T) *messages.Cell {
		change := rapid.SampledFrom([]messages.Cell_Change{messages.Cell_PUT, messages.Cell_PUT, messages.Cell_DELETE, messages.Cell_DELETE_PREFIX})
		return &messages.Cell{Key: text(1).Draw(t, "key"), Value: text(0).Draw(t, "value"), Change: change.Draw(t, "change")}
	})
	epoch := uint64(0)
	rapid.Check(t, func(t *rapid.T) {
		want, number := map[string]string{}, uint64(0)
		write := func(cells ...*messages.Cell) {
			number++
			wipe := []*messages.Cell{{Change: messages.Cell_DELETE_PREFIX}}
			r.write(&messages.Fragment{Epoch: epoch, Number: number, Keyed: true, Cells: cells},
				&messages.Fragment{Epoch: epoch, Number: number, Keyed: true, Cells: wipe}, &messages.Fragment{Epoch: epoch - 1, Number: 1, Keyed: true, Cells: wipe})
		}
		move := func() {
			epoch, number = epoch+1, 0
			r.place(epoch, false, &messages.Shard{Owner: 1, Epoch: epoch})
		}
		move()
		write(&messages.Cell{Change: messages.Cell_DELETE_PREFIX})

		for _, c := range rapid.SliceOfN(cell, 1, 12).Draw(t, "cells") {
			if rapid.Bool().Draw(t, "move") {
				move()
			}
			write(c)
			maps.DeleteFunc(want, func(key, _ string) bool {
				return key == string(c.Key) || (c.Change == messages.Cell_DELETE_PREFIX && strings.HasPrefix(key, string(c.Key)))
			})
			if c.Change == messages.Cell_PUT {
				want[string(c.Key)] = string(c.Value)
			}
		}
		snapshot, sink := check(r.Snapshot()), &memorySink{}
		must(snapshot.Persist(sink))
		snapshot.Release()
		must(other.Restore(io.NopCloser(&sink.bytes)))
		r, other = other, r
		write()

		got, prefix := map[string]string{}, text(0).Draw(t, "prefix")
		maps.DeleteFunc(want, func(key, _ string) bool { return !strings.HasPrefix(key, string(prefix)) })
		must(r.scanCells(shardID, prefix, func(key, value []byte) error {
			got[string(key)] = string(value)
			if check(r.get(cellKey(shardID, key))) == nil {
				t.Errorf("cell %q is only in the scan", key)
			}
			return nil
		}))
		if at := check(r.applied(shardID)); !maps.Equal(got, want) || at != (position{epoch, number}) {
			t.Fatalf("got %q at %v, want %q at %d.%d", got, at, want, epoch, number)
		}
	})
}
