// Package board counts the ways to place n queens on an n × n board so that none
// attacks another. A task that would take long splits into children.
package board

import (
	"context"
	"fmt"
	"math/bits"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
)

// MaxSize is the largest board whose count is known to fit.
const MaxSize = 27

// Rules is the common data.
type Rules struct {
	Size int
	// Alone is how many empty rows a task fills by itself.
	Alone int
}

// Position is a board whose first rows each have a queen. Its bits are the squares of the next row that those attack.
type Position struct {
	Columns, Left, Right uint32
}

// Count is a task's result.
type Count struct {
	Solutions, Tasks int64
}

// The service calls itself, so it is declared apart from its implementation.
var declared = actors.Declare[Rules, actors.None, Position, Count]("queens")

// Service counts the solutions that follow from a position.
var Service = actors.Implement(declared, enter)

type counter struct {
	actors.NoUpdates
	Rules
	row uint32 // a bit for each square
}

func enter(_ context.Context, rules Rules) (*counter, error) {
	if rules.Size < 1 || rules.Size > MaxSize || rules.Alone < 0 {
		return nil, fmt.Errorf("the rules are %+v; Size must be from 1 to %d, and Alone at least 0", rules, MaxSize)
	}
	return &counter{Rules: rules, row: 1<<rules.Size - 1}, nil
}

func (c *counter) Invoke(ctx context.Context, p Position) (Count, error) {
	if c.Size-bits.OnesCount32(p.Columns) <= c.Alone {
		return Count{Solutions: c.solutions(p), Tasks: 1}, nil
	}
	children, err := client.Fork(ctx, declared)
	if err != nil {
		return Count{}, err
	}
	total := Count{Tasks: 1}
	for child, err := range children.MapUnordered(ctx, func(yield func(Position) bool) {
		for free := c.free(p); free != 0 && yield(p.with(free&-free)); free &= free - 1 {
		}
	}) {
		if err != nil {
			return Count{}, err
		}
		total.Solutions += child.Value.Solutions
		total.Tasks += child.Value.Tasks
	}
	return total, nil
}

func (c *counter) free(p Position) uint32 { return c.row &^ (p.Columns | p.Left | p.Right) }

func (p Position) with(queen uint32) Position {
	return Position{Columns: p.Columns | queen, Left: (p.Left | queen) << 1, Right: (p.Right | queen) >> 1}
}

func (c *counter) solutions(p Position) (count int64) {
	if p.Columns == c.row {
		return 1
	}
	for free := c.free(p); free != 0; free &= free - 1 {
		count += c.solutions(p.with(free & -free))
	}
	return count
}
