//go:build linux

package main

import (
	"context"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/actorgrid/actorgrid/grid/internal/chaos/history"
	"github.com/actorgrid/actorgrid/grid/internal/chaos/lan"
	"github.com/actorgrid/actorgrid/grid/internal/chaos/load"
	"github.com/actorgrid/actorgrid/messages"
)

// victims are what a fault may pick on. Those of the faults in one round differ.
type victims struct {
	node   *node
	client *process
	side   []*lan.Host // the node's, in a partition
}

type kind struct {
	name   string
	inject func(c *campaign, v victims) (undo func())
	// alone keeps other faults out of its round: it takes all nodes, or what the grid tolerates only while the rest are well.
	alone bool
}

var allKinds = []kind{
	{name: "kill-node", inject: killNode},
	{name: "kill-worker", inject: killWorker},
	{name: "kill-client", inject: killClient},
	{name: "drain-node", inject: drainNode},
	{name: "pause-node", inject: pauseNode},
	{name: "pause-worker", inject: pauseWorkers},
	{name: "pause-client", inject: pauseClient},
	{name: "partition", inject: partitionNodes},
	{name: "partition-one-way", inject: partitionOneWay},
	{name: "partition-host", inject: partitionHost},
	{name: "packet-loss", inject: losePackets},
	{name: "packet-delay", inject: delayPackets},
	{name: "full-disk", inject: fillDisk},
	{name: "corrupt-blob", inject: corruptBlobs},
	{name: "crashing-event", inject: emitCrashingEvent},
	{name: "wipe-node", inject: wipeNode},
	{name: "torn-log", inject: damageLog(torn), alone: true},
	{name: "zeroed-log", inject: damageLog(zeroed), alone: true},
	{name: "restart-all", inject: restartAll, alone: true},
}

func killNode(_ *campaign, v victims) func() {
	v.node.kill()
	return v.node.start
}

func killWorker(c *campaign, v victims) func() {
	spared := c.random.IntN(3)
	for at, worker := range v.node.workers() {
		if at != spared {
			_ = worker.Kill() // it may have ended
		}
	}
	return func() {}
}

func killClient(_ *campaign, v victims) func() {
	v.client.kill()
	history.Add(history.Death{At: history.Now(), PID: v.client.pid})
	return v.client.start
}

// drainNode kills a node that the round's other faults keep from draining, as a service manager would.
func drainNode(_ *campaign, v victims) func() {
	v.node.signal(syscall.SIGTERM)
	return func() {
		v.node.endsWithin(5 * time.Second)
		v.node.kill()
		v.node.start()
	}
}

func pauseNode(c *campaign, v victims) func() {
	v.node.signal(syscall.SIGSTOP)
	resumeWorkers := func() {}
	if c.random.IntN(2) == 0 {
		resumeWorkers = pauseWorkers(c, v)
	}
	return func() {
		resumeWorkers()
		v.node.signal(syscall.SIGCONT)
	}
}

func pauseWorkers(_ *campaign, v victims) func() {
	workers := v.node.workers()
	signal := func(s os.Signal) {
		for _, worker := range workers {
			_ = worker.Signal(s) // it may have ended
		}
	}
	signal(syscall.SIGSTOP)
	return func() { signal(syscall.SIGCONT) }
}

func pauseClient(_ *campaign, v victims) func() {
	v.client.signal(syscall.SIGSTOP)
	return func() { v.client.signal(syscall.SIGCONT) }
}

func without(all, some []*lan.Host) []*lan.Host {
	return slices.DeleteFunc(slices.Clone(all), func(h *lan.Host) bool { return slices.Contains(some, h) })
}

func (c *campaign) impairBothWays(a, b []*lan.Host, loss float64, delay time.Duration) func() {
	return c.lan.Impair(&lan.Impairment{From: a, To: b, Loss: loss, Delay: delay}, &lan.Impairment{From: b, To: a, Loss: loss, Delay: delay})
}

// partitionNodes leaves the clients with both sides, where they can meet two owners of one key.
func partitionNodes(c *campaign, v victims) func() {
	return c.impairBothWays(v.side, without(c.hosts[:nodeCount], v.side), 1, 0)
}

func partitionOneWay(c *campaign, v victims) func() {
	cut := &lan.Impairment{From: v.side, To: without(c.hosts[:nodeCount], v.side), Loss: 1}
	if c.random.IntN(2) == 0 {
		cut.From, cut.To = cut.To, cut.From
	}
	return c.lan.Impair(cut)
}

func partitionHost(c *campaign, v victims) func() {
	side := slices.Concat(v.side, []*lan.Host{v.client.host})
	return c.impairBothWays(side, without(c.hosts, side), 1, 0)
}

func losePackets(c *campaign, v victims) func() {
	return c.impairBothWays(v.side, without(c.hosts, v.side), 0.02+0.28*c.random.Float64(), 0)
}

func delayPackets(c *campaign, v victims) func() {
	return c.impairBothWays(v.side, without(c.hosts, v.side), 0, c.between(5*time.Millisecond, 400*time.Millisecond))
}

func fillDisk(_ *campaign, v victims) func() {
	return v.node.disk.fill()
}

func corruptBlobs(_ *campaign, v victims) func() {
	ctx, stop := context.WithCancel(context.Background())
	var corrupting sync.WaitGroup
	corrupting.Go(func() {
		for done := map[string]bool{}; messages.Sleep(ctx, 2*time.Millisecond); {
			v.node.disk.corruptBlobs(done)
		}
	})
	return func() {
		stop()
		corrupting.Wait()
	}
}

func emitCrashingEvent(c *campaign, _ victims) func() {
	c.emitting.Go(func() { load.CrashAWorker(context.Background(), c.client) })
	return func() {}
}

func wipeNode(_ *campaign, v victims) func() {
	v.node.kill()
	v.node.disk.wipe()
	return v.node.start
}

// damageLog takes bytes that the node has synced and acknowledged. No journal
// survives that unless the others have them, so the node stays away until those have gone on without it.
func damageLog(how damage) func(*campaign, victims) func() {
	return func(c *campaign, v victims) func() {
		v.node.kill()
		v.node.disk.damageLog(1+c.random.Int64N(2000), how)
		killed := history.Now()
		return func() {
			c.await("the others go on", func() error { return c.behind(killed) })
			v.node.start()
		}
	}
}

// restartAll is a power cut.
func restartAll(c *campaign, _ victims) func() {
	for _, n := range c.nodes {
		n.signal(syscall.SIGKILL)
	}
	for _, n := range c.nodes {
		n.kill()
		n.disk.damageLog(0, []damage{torn, zeroed, garbled}[c.random.IntN(3)])
	}
	return func() {
		for _, at := range c.random.Perm(nodeCount) {
			c.nodes[at].start()
			time.Sleep(c.between(0, 300*time.Millisecond))
		}
	}
}
