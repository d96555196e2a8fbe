// Package puts prices American put options by least-squares Monte Carlo, as in
// Longstaff and Schwartz, "Valuing American Options by Simulation" (2001).
//
// The market and the random draws are a session's common data, a move of the
// market is an update, and a task prices one option on one block of paths.
package puts

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/actorgrid/actorgrid/actors"
)

// DatesPerYear is how often an option can be exercised.
const DatesPerYear = 50

// Service is the pricer as the grid runs it.
var Service = actors.NewService("american-puts", Enter)

// Market is the common data.
type Market struct {
	Spot, Volatility, Rate float64
	// Blocks are independent sets of paths. Every option and scenario uses the
	// same ones, so that differences between prices are not noise.
	Blocks []Block
}

// Block holds standard normal draws by date, then by path. Each path is also used mirrored.
type Block struct {
	Draws [][]float32
}

// Move is an update: it is added to the market.
type Move struct {
	Spot, Volatility float64
}

// Task asks for the value of a put on one block.
type Task struct {
	Strike float64
	Years  int
	Block  int
}

// Draw makes blocks of paths that are the same for the same seed.
func Draw(seed uint64, blocks, paths, years int) []Block {
	random := rand.New(rand.NewPCG(seed, 0))
	drawn := make([]Block, blocks)
	for b := range drawn {
		for range years * DatesPerYear {
			draws := make([]float32, paths)
			for p := range draws {
				draws[p] = float32(random.NormFloat64())
			}
			drawn[b].Draws = append(drawn[b].Draws, draws)
		}
	}
	return drawn
}

// Pricer is a warm instance.
type Pricer struct {
	initial, market Market
}

// Enter turns the draws into Brownian paths, once for all of a session's tasks on a node.
func Enter(_ context.Context, market Market) (*Pricer, error) {
	step := float32(math.Sqrt(1.0 / DatesPerYear))
	for b, block := range market.Blocks {
		var previous []float32
		for date, draws := range block.Draws {
			if len(draws) != len(block.Draws[0]) {
				return nil, fmt.Errorf("block %d has %d paths at date 0 and %d at date %d", b, len(block.Draws[0]), len(draws), date)
			}
			for p := range draws {
				draws[p] *= step
				if previous != nil {
					draws[p] += previous[p]
				}
			}
			previous = draws
		}
	}
	return &Pricer{initial: market, market: market}, nil
}

// Update moves the market.
func (p *Pricer) Update(_ context.Context, move Move) error {
	p.market.Spot += move.Spot
	p.market.Volatility += move.Volatility
	return nil
}

// Reset undoes all moves. Without it, a replacement would enter the service again.
func (p *Pricer) Reset(context.Context) error {
	p.market = p.initial
	return nil
}

// Invoke prices a put on one block.
func (p *Pricer) Invoke(_ context.Context, task Task) (Estimate, error) {
	if task.Block < 0 || task.Block >= len(p.market.Blocks) {
		return Estimate{}, fmt.Errorf("there is no block %d among %d", task.Block, len(p.market.Blocks))
	}
	paths := p.market.Blocks[task.Block].Draws
	if task.Years < 1 || task.Years > len(paths)/DatesPerYear {
		return Estimate{}, fmt.Errorf("an option of %d years is not within the %d that the paths cover", task.Years, len(paths)/DatesPerYear)
	}
	return p.market.price(task.Strike, paths[:task.Years*DatesPerYear]), nil
}
