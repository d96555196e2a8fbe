package web_test

import (
	"context"
	"strings"
	"testing"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/grid"
)

type idler struct{}

func (idler) Update(context.Context, string) error     { return nil }
func (idler) Invoke(context.Context, int) (int, error) { return 0, nil }

func TestCommonDataMayTakeASixteenthOfTheMemory(t *testing.T) {
	const memory, share = 64 << 20, 4 << 20
	a := serve(t, grid.Config{MaxMemory: memory}, actors.NewService("idle", func(context.Context, string) (idler, error) { return idler{}, nil }))
	text := func(size int) string { return `"` + strings.Repeat("x", size-2) + `"` }
	opening := func(size int) string { return `{"service":"idle","common":` + text(size) + `}` }

	s := a.open("/sessions", opening(share))
	for _, size := range []int{3 * share, share + 1} { // one is refused unread, and the other once it is read
		a.want("POST /sessions", opening(size), 413, "4.0 MiB", "--max-memory")
		a.want("POST "+s+"/updates", text(size), 413, "4.0 MiB", "--max-memory")
	}
	a.want("POST "+s+"/updates", text(2), 200, `{"version":1}`)
}
