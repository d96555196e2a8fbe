package s4_test

import (
	"math"
	"testing"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/grid"
)

func TestAReaderThatHasMissedEventsIsCutOff(t *testing.T) {
	type quote struct{ Price float64 }
	bids, asks := actors.NewStream[quote]("bids"), actors.NewStream[quote]("asks")
	keys := t.TempDir()
	n := start(t, grid.Config{Name: "node", Keys: keys},
		actors.NewReroute("bidder", bids, actors.NewStream[quote]("Bids").Public(), actors.Unchanged),
		actors.NewReroute("asker", asks, actors.NewStream[quote]("Asks").Public(), actors.Unchanged))
	c, err := client.Dial(t.Context(), n.Address(), client.Keys(keys))
	must(t, err)
	t.Cleanup(func() { _ = c.Close() })
	reader := connect(t, n.S4(), `"readMode":"select","readInclude":["Bids"]`)
	bystander := connect(t, n.S4(), `"readMode":"select","readInclude":["Asks"]`)

	must(t, client.Emit(t.Context(), c, bids, quote{1.5}))
	wantJSON(t, reader.receive().Object, `{"Price":1.5}`)
	// This has no JSON, which breaks the subscription as a crash or a lag of 16 MiB does.
	must(t, client.Emit(t.Context(), c, bids, quote{math.NaN()}))
	reader.wantEnd()

	must(t, client.Emit(t.Context(), c, asks, quote{2.5}))
	wantJSON(t, bystander.receive().Object, `{"Price":2.5}`)
}
