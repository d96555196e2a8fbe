package main

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
)

// A trial makes one measurement. It starts what it needs through the lab, which stops it after the row.
type trial func(ctx context.Context, l *lab) (float64, error)

type row struct {
	name, unit string
	detailOf   string // a row, or a group, whose name also chooses this one
	ours       trial
	peerName   string
	peer       trial // nil if the row only shows our figure
	// The target is on ours ÷ peer, or on ours if there is no peer. Zero is none.
	atLeast, atMost float64
	delay           time.Duration // of each link, each way
	python          string        // the cluster that the peer needs, if any
}

type result struct {
	Row   string   `json:"row"`
	Ours  float64  `json:"ours"`
	Peer  *float64 `json:"peer"`
	Ratio *float64 `json:"ratio"`
	Unit  string   `json:"unit"`
	// The lowest and highest ratio of a round, or figure if there is no peer.
	Spread [2]float64 `json:"spread"`
}

func (r row) measure(ctx context.Context, rounds int, python *pythonPeer) (result, error) {
	l, err := newLab()
	if err != nil {
		return result{}, err
	}
	defer l.close()
	l.delay, l.python = r.delay, python

	var ours, peers, ratios []float64
	for range rounds {
		runtime.GC()
		our, err := r.ours(ctx, l)
		if err != nil {
			return result{}, err
		}
		ours = append(ours, our)
		if r.peer == nil {
			continue
		}
		runtime.GC()
		peer, err := r.peer(ctx, l)
		if err != nil {
			return result{}, fmt.Errorf("%s: %w", r.peerName, err)
		}
		peers, ratios = append(peers, peer), append(ratios, our/peer)
	}

	outcome := result{Row: r.name, Unit: r.unit, Ours: quantile(ours, 0.5), Spread: [2]float64{slices.Min(ours), slices.Max(ours)}}
	if r.peer != nil {
		outcome.Peer, outcome.Ratio = new(quantile(peers, 0.5)), new(quantile(ratios, 0.5))
		outcome.Spread = [2]float64{slices.Min(ratios), slices.Max(ratios)}
	}
	return outcome, nil
}

// forASecond finds the count, a multiple of step, at which a rate takes about a second to measure. Its first try is only a warm-up.
func forASecond(step int, rateOf func(count int) trial) trial {
	count, warm := step, false
	return func(ctx context.Context, l *lab) (float64, error) {
		for {
			rate, err := rateOf(count)(ctx, l)
			if err != nil {
				return 0, err
			}
			enough := warm && float64(count)/rate > 0.7
			count, warm = min(int(rate)/step*step+step, 30*count), true
			if enough {
				return rate, nil
			}
		}
	}
}

// ofSize is forASecond for payloads of some size.
func ofSize(size int, rateOf func(size, count int) trial) trial {
	return forASecond(windowFor(size), func(count int) trial { return rateOf(size, count) })
}

func quantile(values []float64, q float64) float64 {
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)))]
}

const nameWidth = 26

const tableLine = "%-*s %-10s %11s %11s  %-18s %6s  %-13s %s\n"

func printHeading() {
	fmt.Printf(tableLine, nameWidth, "row", "unit", "ours", "peer", "", "ratio", "spread", "target")
}

func (o result) print(r row) {
	judged, peer, ratio := o.Ours, "", ""
	if o.Peer != nil {
		judged, peer, ratio = *o.Ratio, figure(*o.Peer), fmt.Sprintf("%.2f", *o.Ratio)
	}
	verdict := map[bool]string{true: "met", false: "MISSED"}
	target := ""
	switch {
	case r.atLeast > 0:
		target = fmt.Sprintf("≥ %g %s", r.atLeast, verdict[judged >= r.atLeast])
	case r.atMost > 0:
		target = fmt.Sprintf("≤ %g %s", r.atMost, verdict[judged <= r.atMost])
	}
	fmt.Printf(tableLine, nameWidth, o.Row, o.Unit, figure(o.Ours), peer, r.peerName, ratio, fmt.Sprintf("%.2f–%.2f", o.Spread[0], o.Spread[1]), target)
}

func figure(value float64) string {
	if value >= 1000 {
		return humanize.Comma(int64(value))
	}
	return strconv.FormatFloat(value, 'g', 3, 64)
}
