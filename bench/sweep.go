package main

import (
	"slices"
	"strings"
	"time"
)

// The sweep is the share of the ideal against the length of a task, for us and for each peer.

var sweepLengths = []time.Duration{
	time.Microsecond, 10 * time.Microsecond, 100 * time.Microsecond, time.Millisecond, 10 * time.Millisecond, 100 * time.Millisecond,
}

// series is one peer's part of the sweep.
type series struct {
	name, python string
	grain        func(length time.Duration) trial
}

var (
	natsSeries = series{name: "NATS", grain: func(length time.Duration) trial { return briefGrain(length, natsSpins) }}
	raySeries  = series{name: "Ray", python: "ray", grain: pythonGrain}
	daskSeries = series{name: "Dask", python: "dask", grain: pythonGrain}
)

func (s series) rowName(length time.Duration) string {
	return "sweep-" + strings.ToLower(s.name) + "-" + strings.Replace(length.String(), "µ", "u", 1)
}

func sweepRows(s series) (rows []row) {
	for _, length := range sweepLengths {
		rows = append(rows, row{
			name: s.rowName(length), detailOf: "sweep", unit: "% ideal",
			ours: briefGrain(length, mapSpins), peerName: s.name, peer: s.grain(length), python: s.python,
		})
	}
	return rows
}

// sweepCurves has a curve for each peer whose sweep is whole, after ours from beside the first of them.
func sweepCurves(results []result) (curves []curve) {
	for _, s := range []series{natsSeries, raySeries, daskSeries} {
		ours, theirs := curve{name: "actorgrid"}, curve{name: s.name}
		for _, length := range sweepLengths {
			if i := slices.IndexFunc(results, func(r result) bool { return r.Row == s.rowName(length) }); i >= 0 {
				ours.shares, theirs.shares = append(ours.shares, results[i].Ours), append(theirs.shares, *results[i].Peer)
			}
		}
		if len(theirs.shares) < len(sweepLengths) {
			continue
		}
		if len(curves) == 0 {
			curves = append(curves, ours)
		}
		curves = append(curves, theirs)
	}
	return curves
}
