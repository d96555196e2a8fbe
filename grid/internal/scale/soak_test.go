//go:build scale && linux

package scale

import (
	"context"
	"flag"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/actorgrid/actorgrid/client"
)

var soakTime = flag.Duration("soak", 0, "how long TestNothingLeaks runs")

// gauge is a series of measurements of one thing that must not keep growing.
type gauge struct {
	values []int64
	slack  int64
}

// floors are the least values of the second and of the last third. In the first,
// what expires is still filling up. A leak lifts the floor; bursts and compactions do not.
func (g *gauge) floors() (earlier, later int64) {
	third := len(g.values) / 3
	return slices.Min(g.values[third : 2*third]), slices.Min(g.values[2*third:])
}

func TestNothingLeaks(t *testing.T) {
	if *soakTime == 0 {
		t.Skip("needs -soak")
	}
	h := newHosts(t, 3, 2)
	stop := h.keepBusy()
	gauges := map[string]*gauge{}
	note := func(name string, value, slack int64) {
		if gauges[name] == nil {
			gauges[name] = &gauge{slack: slack}
		}
		gauges[name].values = append(gauges[name].values, value)
	}
	const samples = 90
	var cpu time.Duration
	began := time.Now()
	for sample := range time.Duration(samples) {
		time.Sleep(time.Until(began.Add((sample + 1) * *soakTime / samples)))
		all := h.measure()
		all["client"], cpu = ownUsage(), 0
		for name, u := range all {
			note(name+" heap KiB", u.Heap>>10, 512)
			note(name+" resident KiB", u.Resident>>10, 16<<10)
			note(name+" goroutines", u.Goroutines, 5)
			note(name+" files", u.Files, 5)
			cpu += u.CPU
		}
		for _, n := range h.nodes {
			note(n.name+" disk KiB", n.disk()>>10, 32<<10)
		}
	}
	stop()
	t.Logf("nodes and workers used %.2f cores", cpu.Seconds()/time.Since(began).Seconds())
	for _, name := range slices.Sorted(maps.Keys(gauges)) {
		g := gauges[name]
		earlier, later := g.floors()
		t.Logf("%-32s floor %7d then %7d, peak %7d", name, earlier, later, slices.Max(g.values))
		if later > earlier+g.slack {
			t.Errorf("%s keeps growing: %v", name, g.values)
		}
	}
}

// keepBusy repeats each chore at its own pace, on one node after another.
func (h *hosts) keepBusy() (stop func()) {
	var clients []*client.Client
	for _, n := range h.nodes {
		clients = append(clients, h.client(n))
	}
	var running sync.WaitGroup
	stopped := make(chan struct{})
	for _, load := range []struct {
		name   string
		period time.Duration
		run    func(chore) error
	}{
		{"plain sessions", 200 * time.Millisecond, chore.plainSession},
		{"nested tasks", time.Second, chore.nestedTasks},
		{"abandoned tasks", 2 * time.Second, chore.abandonedTasks},
		{"common data", 2 * time.Second, chore.commonData},
		{"durable sessions", 2 * time.Second, chore.durableSession},
		{"expiring PEs", time.Second, chore.expiringPEs},
		{"deleted PEs", 500 * time.Millisecond, chore.deletedPE},
		{"queries", 2 * time.Second, chore.queries},
		{"subscriptions", 3 * time.Second, chore.subscription},
		{"dead letters", 4 * time.Second, chore.deadLetter},
		{"queues", 500 * time.Millisecond, chore.queue},
		{"passing clients", 2 * time.Second, chore.passingClient},
		{"killed clients", 5 * time.Second, chore.killedClient},
		{"HTTP", 2 * time.Second, chore.httpRequests},
	} {
		running.Go(func() {
			pace := time.Tick(load.period)
			for round := 0; ; round++ {
				ctx, cancel := context.WithTimeout(h.Context(), time.Minute)
				at := round % len(h.nodes)
				if err := load.run(chore{h, ctx, h.nodes[at], clients[at]}); err != nil {
					h.Errorf("%s, round %d: %v", load.name, round, err)
				}
				cancel()
				select {
				case <-pace:
				case <-stopped:
					h.Logf("%s: %d rounds", load.name, round+1)
					return
				}
			}
		})
	}
	return func() {
		// A subscription that is under way needs events.
		time.AfterFunc(time.Second, func() { _ = chore{ctx: h.Context(), client: clients[0]}.expiringPEs() })
		close(stopped)
		running.Wait()
	}
}
