package main

import (
	"math"
	"testing"

	"github.com/actorgrid/actorgrid/examples/pricing/puts"
	"github.com/actorgrid/actorgrid/grid/gridtest"
)

func TestPricesMatchThePaperAndASerialRun(t *testing.T) {
	ctx := t.Context()
	quotes, err := priceTable(ctx, gridtest.New(t, gridtest.Config{Nodes: 2}, puts.Service).Client(), func() {})
	if err != nil {
		t.Fatal(err)
	}
	if len(quotes) != 20 {
		t.Fatalf("%d quotes, want 20", len(quotes))
	}

	market := newMarket()
	serial, err := puts.Enter(ctx, market)
	if err != nil {
		t.Fatal(err)
	}
	for _, q := range quotes {
		if allowed := 0.02 + 3*q.StandardError(); math.Abs(q.Price()-q.published) > allowed || q.StandardError() > 0.02 {
			t.Errorf("%+v: price %.3f ± %.3f", q.option, q.Price(), q.StandardError())
		}

		_ = serial.Reset(ctx)
		_ = serial.Update(ctx, puts.Move{Spot: q.spot - market.Spot, Volatility: q.volatility - market.Volatility})
		var want puts.Estimate
		for block := range blocks {
			estimate, err := serial.Invoke(ctx, puts.Task{Strike: strike, Years: q.years, Block: block})
			if err != nil {
				t.Fatal(err)
			}
			want = want.Plus(estimate)
		}
		if q.Estimate != want {
			t.Errorf("%+v: the grid gave %+v and a serial run %+v", q.option, q.Estimate, want)
		}
	}
}
