package main

import (
	"context"
	"fmt"

	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/examples/pricing/puts"
)

// Each option is priced on 100,000 paths, half of them mirrored, as in the paper.
const (
	blocks        = 8
	pathsPerBlock = 6250
)

// quote is an option with the grid's price for it.
type quote struct {
	option
	puts.Estimate
	nodes map[string]int // tasks by node
}

func newMarket() puts.Market {
	return puts.Market{Spot: table[0].spot, Volatility: table[0].volatility, Rate: rate, Blocks: puts.Draw(1, blocks, pathsPerBlock, 2)}
}

// priceTable prices every option in one session, and calls done after each task.
func priceTable(ctx context.Context, c *client.Client, options []option, done func()) ([]quote, error) {
	market := newMarket()
	// Pinned lets us move the market and submit on without waiting: each task sees the moves made before it.
	s, err := client.Open(ctx, c, puts.Service, market, client.Pinned())
	if err != nil {
		return nil, err
	}
	defer s.Close(ctx)

	var futures []*client.Future[puts.Estimate]
	previous := table[0]
	for _, o := range options {
		switch {
		case o.volatility != previous.volatility: // a new scenario: forget the moves so far
			_, err = s.Replace(ctx, puts.Move{Spot: o.spot - market.Spot, Volatility: o.volatility - market.Volatility})
		case o.spot != previous.spot:
			_, err = s.Update(ctx, puts.Move{Spot: o.spot - previous.spot})
		}
		if err != nil {
			return nil, err
		}
		previous = o
		for block := range blocks {
			future, err := s.Submit(ctx, puts.Task{Strike: strike, Years: o.years, Block: block})
			if err != nil {
				return nil, err
			}
			futures = append(futures, future)
		}
	}

	var quotes []quote
	for i, o := range options {
		q := quote{option: o, nodes: map[string]int{}}
		for _, future := range futures[i*blocks:][:blocks] {
			result, err := future.Wait(ctx)
			if err != nil {
				return nil, fmt.Errorf("price %+v: %w", o, err)
			}
			q.Estimate = q.Plus(result.Value)
			q.nodes[result.Node]++
			done()
		}
		quotes = append(quotes, q)
	}
	return quotes, nil
}
