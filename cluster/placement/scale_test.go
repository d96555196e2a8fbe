//go:build scale

package placement

import (
	"fmt"
	"testing"
	"time"

	"github.com/actorgrid/actorgrid/messages"
)

// The least time of many runs is what a run costs when nothing else disturbs it.
func TestScalePlacingCostsNoMoreANodeAmongAThousand(t *testing.T) {
	keyless := &messages.ElementSignature{Name: "keyless", Inputs: []*messages.ElementSignature_Input{{Keyless: true}}}
	types := []*messages.ElementSignature{counter, keyless, {Name: "sessions", Native: true}, {Name: "queues", Native: true}}
	costs := map[int]time.Duration{}
	for _, nodes := range []int{3, 100, 1000} {
		var living []*messages.Presence
		var stores []string
		for id := range uint64(nodes) {
			p := presence(id+1, types...)
			p.Store, p.Host.Node, p.Host.Address = fmt.Sprintf("%016d", id), fmt.Sprintf("%026d", id), fmt.Sprintf("10.0.%d.%d:7400", id>>8, id&255)
			living, stores = append(living, p), append(stores, p.Store)
		}
		table := settle(t, &messages.Table{}, living)
		costs[nodes] = time.Hour
		for range 100 {
			began := time.Now()
			if Next(table, living[1:], stores) == nil {
				t.Fatal("a death changes nothing")
			}
			costs[nodes] = min(costs[nodes], time.Since(began))
		}
		t.Logf("%d nodes: a death takes %v to place, and the table has %d KiB", nodes, costs[nodes], table.SizeVT()>>10)
	}
	if costs[1000] > 30*costs[100] {
		t.Error("ten times the nodes cost over thirty times as much")
	}
}
