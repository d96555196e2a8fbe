//go:build scale && linux

package scale

import (
	"crypto/rand"
	"errors"
	"fmt"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
)

// allowance is for caches and noise. A cost that grew with the square would be a hundredfold.
const allowance = 15

func TestScaleTenTimesTheWorkCostsTenTimesAsMuch(t *testing.T) {
	for _, load := range []struct {
		name  string
		usual int
		run   func(chore, int) error
	}{
		{"tasks", 1_000_000, func(c chore, n int) error { return c.doubles(doubler, n) }},
		{"calls", 3000, chore.calls},
		{"durable tasks", 100_000, chore.durableTasks},
		{"keys", 100_000, chore.manyKeys},
		{"sessions", 500, chore.manySessions},
		{"durable sessions", 200, chore.manyDurableSessions},
		{"queues", 300, chore.manyQueues},
		{"listeners", 300, func(c chore, n int) error { return c.manyListeners(n) }},
		{"group members", 300, func(c chore, n int) error { return c.manyListeners(n, client.Group("group")) }},
		{"clients", 30, chore.manyClients},
		{"MiB of common data", 32, chore.largeData},
	} {
		t.Run(load.name, func(t *testing.T) {
			usual, tenfold := cost(t, load.usual, load.run), cost(t, 10*load.usual, load.run)
			if tenfold.CPU > allowance*usual.CPU { // the first touch of memory that a hypervisor has taken back costs several times the next
				tenfold = cost(t, 10*load.usual, load.run)
			}
			if tenfold.CPU > allowance*usual.CPU || tenfold.Allocated > allowance*usual.Allocated {
				t.Errorf("ten times the work costs over %d times as much", allowance)
			}
		})
	}
}

// cost is what the client, a new node and its workers spend together on some work.
func cost(t *testing.T, size int, run func(chore, int) error) (spent usage) {
	t.Run(fmt.Sprint(size), func(t *testing.T) {
		h := newHosts(t, 1, 2)
		c := chore{h, t.Context(), h.nodes[0], h.client(h.nodes[0])}
		must(0, errors.Join(c.plainSession(), c.deletedPE())) // which start the workers
		before := sum(h.measure(), "").plus(ownUsage(), 1)
		before.CPU += ownCPU()
		if err := run(c, size); err != nil {
			t.Fatal(err)
		}
		spent.CPU = ownCPU()
		spent = spent.plus(sum(h.measure(), ""), 1).plus(ownUsage(), 1).plus(before, -1)
		t.Logf("%v of CPU, %d MiB allocated, %d MiB more resident", spent.CPU.Round(time.Millisecond), spent.Allocated>>20, spent.Resident>>20)
	})
	return spent
}

// together runs f for each number up to n, all at once.
func together(n int, f func(int) error) error {
	var all errgroup.Group
	for i := range n {
		all.Go(func() error { return f(i) })
	}
	return all.Wait()
}

func (c chore) calls(n int) error {
	s, err := client.Open(c.ctx, c.client, doubler, actors.None{})
	for i := 0; i < n && err == nil; i++ {
		_, err = s.Call(c.ctx, i)
	}
	return err
}

func (c chore) durableTasks(n int) error {
	return c.doubles(doubler, n, client.Durable(rand.Text()))
}

func (c chore) manyKeys(n int) (err error) {
	for key := 0; key < n && err == nil; key++ {
		err = client.Emit(c.ctx, c.client, hits, hit{Key: fmt.Sprint(key)})
	}
	if err = errors.Join(err, c.client.Flush(c.ctx)); err != nil {
		return err
	}
	if counted, err := client.Gather(c.ctx, c.client, total, actors.None{}); counted != n {
		return fmt.Errorf("the PEs have counted %d events of %d: %w", counted, n, err)
	}
	return nil
}

// manySessions has them all compete for the slots.
func (c chore) manySessions(n int) error {
	return together(n, func(int) error { return c.doubles(doubler, 20) })
}

func (c chore) manyDurableSessions(n int) error {
	return together(n, func(int) error { return c.durableTasks(20) })
}

// manyQueues has one listener on all of them.
func (c chore) manyQueues(n int) error {
	l, prefix := c.client.Listener(ignoreOrders), rand.Text()
	err := together(n, func(i int) error {
		to := actors.Address{Queue: fmt.Sprint(prefix, i)}
		return errors.Join(l.Listen(c.ctx, to.Queue), client.Post(c.ctx, c.client, to, order, nil))
	})
	if err == nil {
		err = c.receive(l, n)
	}
	return errors.Join(err, l.Close())
}

// manyListeners are on one queue, and each handles one message.
func (c chore) manyListeners(n int, options ...client.ListenOption) error {
	to, listeners := actors.Address{Queue: "crowded"}, make([]*client.Listener, n)
	err := together(n, func(i int) error {
		listeners[i] = c.client.Listener(ignoreOrders)
		return listeners[i].Listen(c.ctx, to.Queue, options...)
	})
	if err != nil {
		return err
	}
	posts := 1
	if len(options) > 0 {
		posts = n
	}
	return errors.Join(
		together(posts, func(int) error { return client.Post(c.ctx, c.client, to, order, nil) }),
		together(n, func(i int) error {
			_, err := listeners[i].Wait(c.ctx, client.Filter{}, 0)
			return errors.Join(err, listeners[i].Close())
		}))
}

func (c chore) manyClients(n int) error {
	clients := make([]*client.Client, n)
	for i := range clients {
		clients[i] = c.hosts.client(c.node)
	}
	return together(n, func(i int) error {
		return errors.Join(client.Emit(c.ctx, clients[i], hits, hit{Key: "shared"}), clients[i].Close())
	})
}

func (c chore) largeData(mebibytes int) error {
	s, err := client.Open(c.ctx, c.client, sizer, noise(mebibytes<<20))
	if err != nil {
		return err
	}
	return expect(s.Map(c.ctx, upTo(10)), 10, func(n int) int { return n + mebibytes<<20 })
}
