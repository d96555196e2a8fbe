package client_test

import (
	"strings"
	"testing"

	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/grid"
)

func TestAFormerAddressLeadsIntoNoOtherGrid(t *testing.T) {
	t.Parallel()
	keys := t.TempDir()
	found := func() *grid.Node {
		n := must(grid.Start(t.Context(), grid.Config{Listen: "127.0.0.1:0", Keys: keys, Data: t.TempDir()}))
		t.Cleanup(func() { _ = n.Close() })
		c := must(client.Dial(t.Context(), n.Address(), client.Keys(keys)))
		defer c.Close()
		eventually(t, "the grid is founded", func() bool { return must(c.Status(t.Context())).Leader != "" })
		return n
	}
	ours, other := found(), found()
	c := must(client.Dial(t.Context(), ours.Address(), client.Keys(keys)))
	defer c.Close()
	c.Learn(ours.Address(), other.Address())
	c.Learn(ours.Address())
	must(0, ours.Close())

	// A busy host may not finish the handshake in time, which is no refusal yet.
	eventually(t, "the other grid is refused", func() bool {
		status, err := c.Status(t.Context())
		if err == nil {
			t.Fatalf("it went on with %+v", status)
		}
		return strings.Contains(err.Error(), "has not joined this grid")
	})
}
