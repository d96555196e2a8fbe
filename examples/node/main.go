// Command node is a node program that hosts the definitions of every example.
package main

import (
	"slices"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/examples/bank/accounts"
	"github.com/actorgrid/actorgrid/examples/pricing/puts"
	"github.com/actorgrid/actorgrid/examples/queens/board"
	"github.com/actorgrid/actorgrid/examples/solver/search"
	"github.com/actorgrid/actorgrid/examples/speech/speeches"
	"github.com/actorgrid/actorgrid/examples/topics/trending"
	"github.com/actorgrid/actorgrid/examples/wordcount/words"
	"github.com/actorgrid/actorgrid/grid"
)

func main() {
	grid.Main(slices.Concat(
		[]actors.Definition{puts.Service, board.Service, search.Service, words.Splitters, words.Counters, accounts.Accounts},
		speeches.Definitions, trending.Definitions,
	)...)
}
