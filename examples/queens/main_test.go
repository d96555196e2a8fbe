package main

import (
	"testing"

	"github.com/actorgrid/actorgrid/examples/queens/board"
	"github.com/actorgrid/actorgrid/grid/gridtest"
)

func TestCountsAreTheKnownOnesHoweverTheWorkIsSplit(t *testing.T) {
	c := gridtest.New(t, gridtest.Config{Nodes: 2}, board.Service).Client()
	for rules, want := range map[board.Rules]int64{{Size: 1}: 1, {Size: 3}: 0, {Size: 6}: 4, {Size: 8, Alone: 5}: 92, {Size: 14, Alone: 12}: 365_596} {
		if got, err := solve(t.Context(), c, rules); err != nil || got.Solutions != want || got.Tasks < 2 {
			t.Errorf("%+v: got %+v, %v; want %d solutions", rules, got, err, want)
		}
	}
}
