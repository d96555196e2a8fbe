//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/cluster/keys"
	"github.com/actorgrid/actorgrid/grid/internal/chaos/history"
	"github.com/actorgrid/actorgrid/grid/internal/chaos/lan"
	"github.com/actorgrid/actorgrid/grid/internal/chaos/load"
)

const nodeCount = 5

type campaign struct {
	random  *rand.Rand
	lan     *lan.LAN
	hosts   []*lan.Host // the nodes' and then the clients'
	nodes   []*node
	clients []*process // by role

	// client is the campaign's own. No fault touches its host.
	client   *client.Client
	emitting sync.WaitGroup
	leader   string // as of the last recovery

	lastObstacle error // that a wait has met
	stuck        bool  // a wait has been in vain
}

type node struct {
	process
	disk disk
}

// conduct records a campaign in dir.
func conduct(dir string) error {
	chosen, err := regexp.Compile(*kinds)
	if err != nil {
		return err
	}
	deck := slices.DeleteFunc(slices.Clone(allKinds), func(k kind) bool { return !chosen.MatchString(k.name) })
	if len(deck) == 0 {
		return fmt.Errorf("no kind of fault matches %q", *kinds)
	}
	c := setUp(dir)
	defer c.tearDown()
	c.recover()
	time.Sleep(2 * time.Second) // some promises can be checked only where nothing disturbs a session

	// Dealing from a shuffled deck gives even a short campaign every kind.
	var hand []kind
	for injected := 0; injected < *faults && !c.stuck; {
		if len(hand) == 0 {
			hand = slices.Clone(deck)
			c.random.Shuffle(len(hand), func(a, b int) { hand[a], hand[b] = hand[b], hand[a] })
		}
		count := c.together(hand)
		hold := c.between(200*time.Millisecond, []time.Duration{time.Second, 2 * time.Second, 5 * time.Second, 10 * time.Second}[c.random.IntN(4)])
		c.round(hand[:count], hold)
		hand, injected = hand[count:], injected+count
	}
	if *partition > 0 && !c.stuck {
		c.round([]kind{{name: "partition-held", inject: partitionNodes}}, *partition)
	}
	if c.stuck {
		return errors.New("the campaign has ended early, so work that is unfinished counts as lost")
	}
	c.windDown()
	return nil
}

func setUp(dir string) *campaign {
	must(keys.Create(dir))
	c := &campaign{random: rand.New(rand.NewPCG(*seed, 0)), lan: &lan.LAN{Tap: (&tap{flows: map[flowKey]*flow{}}).see}}
	var addresses []string
	for number := 1; number <= nodeCount+len(load.Roles); number++ {
		c.hosts = append(c.hosts, must(c.lan.Add(number)))
		addresses = append(addresses, c.hosts[number-1].Address())
	}
	must(c.lan.AddSelf(100))
	addresses = addresses[:nodeCount]

	place := func(host *lan.Host, name string, args ...string) process {
		return process{name: name, host: host, args: args, logFile: filepath.Join(dir, name+".log")}
	}
	for _, host := range c.hosts[:nodeCount] {
		name := fmt.Sprint("node", host.Number)
		n := &node{disk: mountDisk(filepath.Join(dir, name))}
		n.process = place(host, name, nodeProgram(dir), "node", "--name", name, "--listen", host.Address(), "--data", n.disk.data(),
			"--slots", "2", "--expect", "3", "--join", strings.Join(addresses, ","))
		n.start()
		c.nodes = append(c.nodes, n)
	}
	c.await("the grid answers", func() (err error) {
		c.client, err = client.Dial(context.Background(), strings.Join(addresses, ","))
		return err
	})
	c.await("the grid is founded", c.unwell)
	for at, role := range load.Roles {
		first := at % nodeCount // so that the clients start on different nodes
		p := place(c.hosts[nodeCount+at], role.Name, "/proc/self/exe", "client", role.Name, strings.Join(slices.Concat(addresses[first:], addresses[:first]), ","))
		p.start()
		c.clients = append(c.clients, &p)
	}
	return c
}

func (c *campaign) between(least, most time.Duration) time.Duration {
	return least + time.Duration(c.random.Int64N(int64(most-least)))
}

// together says how many of the next faults share a round.
func (c *campaign) together(hand []kind) int {
	count := min([]int{1, 2, 3, 3, 4, 4}[c.random.IntN(6)], len(hand))
	if at := slices.IndexFunc(hand[:count], func(k kind) bool { return k.alone }); at >= 0 {
		return max(at, 1)
	}
	return count
}

// round injects some faults, undoes them in another order, and waits for the grid to recover.
func (c *campaign) round(kinds []kind, hold time.Duration) {
	nodes := c.random.Perm(nodeCount)
	if at := slices.IndexFunc(nodes, func(n int) bool { return c.nodes[n].name == c.leader }); c.random.IntN(3) == 0 && at >= 0 {
		nodes[0], nodes[at] = nodes[at], nodes[0]
	}
	clients := c.random.Perm(len(c.clients) - 1)

	var records []history.Fault
	var undos []func()
	var names []string
	for at, k := range kinds {
		v := victims{node: c.nodes[nodes[at]], client: c.clients[clients[at]]}
		v.side = []*lan.Host{v.node.host, c.nodes[nodes[nodeCount-1]].host}[:1+c.random.IntN(2)]
		target := fmt.Sprintf("%s+%d/%s", v.node.name, len(v.side)-1, v.client.name)
		records, names = append(records, history.Fault{Span: history.Since(history.Now()), Kind: k.name, Target: target}), append(names, k.name+" "+target)
		undos = append(undos, k.inject(c, v))
		time.Sleep(c.between(0, 400*time.Millisecond))
	}
	time.Sleep(hold)
	for _, at := range c.random.Perm(len(undos)) {
		undos[at]()
		time.Sleep(c.between(0, 200*time.Millisecond))
	}
	undone := history.Now()
	calm := c.recover()
	for _, f := range records {
		f.Ended = calm
		history.Add(f)
	}
	log.Printf("%v: %s for %.1f s; well after %.1f s (last: %.70q)",
		records[0].Began.Round(time.Millisecond), strings.Join(names, ", "), hold.Seconds(), (history.Now() - undone).Seconds(), c.lastObstacle)
}

// windDown stops the clients that make work, and then has all that work collected.
func (c *campaign) windDown() {
	ctx, cancel := context.WithTimeout(context.Background(), 5*patience)
	defer cancel()
	c.stopClients(false)
	c.await("all listeners but the stuck one have caught up", func() error { return load.Backlog(ctx, c.client, 1) })
	must(0, load.Release())
	c.await("the stuck listener has caught up", func() error { return load.Backlog(ctx, c.client, 0) })
	c.stopClients(true)
	c.emitting.Wait()
	if err := load.Audit(ctx, c.client); err != nil {
		complain("the audit failed: %v", err)
	}
	c.await("the grid says what it has lost", c.noteLosses)
}

func (c *campaign) stopClients(listeners bool) {
	for at, p := range c.clients {
		if load.Roles[at].Listens != listeners {
			continue
		}
		if _ = p.input.Close(); !p.endsWithin(patience) {
			complain("client %s does not end", p.name)
		}
	}
}

func (c *campaign) processes() []*process {
	all := slices.Clone(c.clients)
	for _, n := range c.nodes {
		all = append(all, &n.process)
	}
	return all
}

var panicked = regexp.MustCompile(`(?m)^(panic:|fatal error:|WARNING: DATA RACE|.*an actor panicked).*`)

func (c *campaign) tearDown() {
	for _, p := range c.processes() {
		for _, line := range panicked.FindAll(must(os.ReadFile(p.logFile)), -1) {
			complain("%s: %s", p.name, line)
		}
		if c.stuck {
			p.signal(syscall.SIGQUIT) // its log gets its stacks
			p.endsWithin(time.Second)
		}
		p.kill()
	}
}
