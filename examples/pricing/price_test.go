package main

import (
	"math"
	"testing"

	"github.com/actorgrid/actorgrid/examples/pricing/puts"
	"github.com/actorgrid/actorgrid/grid/gridtest"
	"github.com/actorgrid/actorgrid/messages/testkit"
)

func TestPricesMatchThePaperAndASerialRun(t *testing.T) {
	ctx, options := t.Context(), table
	if !testkit.Long() {
		options = []option{table[8], table[16], table[18]} // an Update, a Replace and an Update after it
	}
	quotes, err := priceTable(ctx, gridtest.New(t, gridtest.Config{Nodes: 2}, puts.Service).Client(), options, func() {})
	if err != nil {
		t.Fatal(err)
	}
	if len(quotes) != len(options) {
		t.Fatalf("%d quotes, want %d", len(quotes), len(options))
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
