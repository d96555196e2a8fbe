package main

import (
	"io"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/actorgrid/actorgrid/examples/solver/search"
	"github.com/actorgrid/actorgrid/grid/gridtest"
)

func TestTheSearchIsSteeredByMessages(t *testing.T) {
	c, towns := gridtest.New(t, gridtest.Config{Nodes: 1}, search.Service).Client(), scatter(30)
	check := func(t *testing.T, tour search.Tour, err error) {
		t.Helper()
		visited := slices.Compact(slices.Sorted(slices.Values(tour.Order)))
		if err != nil || len(visited) != len(towns) || math.Abs(search.Length(towns, tour.Order)-tour.Length) > 1e-6 {
			t.Fatalf("got %+v, %v", tour, err)
		}
	}

	t.Run("it shows progress, and goes on until its client says no", func(t *testing.T) {
		var out strings.Builder
		// No round but the first can shorten the tour by nine tenths.
		tour, err := steer(t.Context(), c, search.Problem{Towns: towns, AskEvery: 20_000}, time.Minute, 0.9, &out)
		check(t, tour, err)
		text := out.String()
		if tour.Moves != 40_000 || !strings.Contains(text, " moves ") || strings.Count(text, "go on? true") != 1 || !strings.Contains(text, "go on? false") {
			t.Errorf("after %d moves it has printed:\n%s", tour.Moves, text)
		}
	})

	t.Run("a search without end stops on a message, with its best tour", func(t *testing.T) {
		tour, err := steer(t.Context(), c, search.Problem{Towns: towns, AskEvery: math.MaxInt64}, 50*time.Millisecond, 0, io.Discard)
		check(t, tour, err)
	})
}
