package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/hashicorp/go-hclog"

	"github.com/actorgrid/actorgrid/cluster/keys"
	"github.com/actorgrid/actorgrid/cluster/transport"
	"github.com/actorgrid/actorgrid/messages"
)

const (
	// headStart is how long an address may take before the next is tried beside it.
	headStart  = 150 * time.Millisecond
	retryPause = 200 * time.Millisecond
	shunTime   = 10 * time.Second

	maxFormer = 32
	// formerTimeout is short, since such a host may be gone and a round of dialling waits for all.
	formerTimeout = 2 * time.Second

	nearHandshake = 20 * time.Millisecond
	maxStretch    = 4
)

// dialer keeps the client's one link to the grid.
type dialer struct {
	endpoint *transport.Endpoint
	network  *transport.Network
	given    []string
	learned  atomic.Pointer[learning]
	grid     atomic.Pointer[string] // of the last node that it was linked to and that had one

	shunned sync.Map // until when, by the IDs of the nodes that have turned a session away

	turn    chan struct{} // guards current, and lets a waiter give up
	current link
	tried   map[string]int // when each address was last connected to, counting connections
}

// learning is the addresses that nodes have told the client of.
type learning struct {
	latest []string
	// former are those that the latest list lacks, perhaps only because its node was cut off from them.
	former []string
}

// link is a connection to one node.
type link struct {
	address  string // of its actors
	hostPort string
	node     string
	// stretch is by how much a window must grow to fill the link. It is 1 unless the node is far away.
	stretch int64
}

func (l link) reception() *actor.PID { return actor.NewPID(l.address, messages.Reception) }

func newDialer(identity *keys.Identity, given []string, log hclog.Logger) *dialer {
	d := &dialer{endpoint: &transport.Endpoint{Identity: identity}, given: given, turn: make(chan struct{}, 1), tried: map[string]int{}}
	d.network = transport.NewNetwork(d.endpoint, log)
	d.learned.Store(&learning{})
	d.grid.Store(new(""))
	return d
}

// twin makes a second dialer that keeps to this grid. Another with the same keys has none of its state.
func (d *dialer) twin(log hclog.Logger) *dialer {
	twin := newDialer(d.endpoint.Identity, d.given, log)
	// It tries all addresses in turn until a node with a quorum names the right ones.
	learned := d.learned.Load()
	twin.learned.Store(&learning{latest: slices.Concat(learned.latest, learned.former)})
	twin.endpoint.SetGrid(*d.grid.Load())
	return twin
}

func (d *dialer) learn(addresses []string) {
	listed := map[string]bool{}
	for _, address := range addresses {
		listed[address] = true
	}
	earlier := d.learned.Load()
	former := slices.DeleteFunc(slices.Concat(earlier.latest, earlier.former), func(address string) bool { return listed[address] })
	d.learned.Store(&learning{addresses, former[:min(len(former), maxFormer)]})
}

func (d *dialer) noteGrid(grid string) {
	if grid != "" {
		d.grid.Store(&grid)
	}
}

// shun has new work go to another node. The link stays for what uses it.
func (d *dialer) shun(l link) { d.shunned.Store(l.node, time.Now().Add(shunTime)) }

func (d *dialer) shuns(node string) bool {
	until, shunned := d.shunned.Load(node)
	return shunned && time.Now().Before(until.(time.Time))
}

// connect returns the link, after one round of dialling if it is down.
func (d *dialer) connect(ctx context.Context) (link, error) {
	select {
	case d.turn <- struct{}{}:
		defer func() { <-d.turn }()
	case <-ctx.Done():
		return link{}, ctx.Err()
	}
	linked := d.network.Linked(d.current.address)
	if linked && !d.shuns(d.current.node) {
		return d.current, nil
	}
	_, _ = d.endpoint.Identity.Reload() // the key may have been renewed; if its file is gone, the old one may still do
	conn, hostPort, err := d.dialAny(ctx, d.candidates())
	if err != nil && linked { // a node that drains is better than none
		return d.current, nil
	}
	if err != nil {
		return link{}, err
	}
	d.noteGrid(conn.Peer.Grid)
	d.tried[hostPort] = d.tried[d.current.hostPort] + 1
	d.current = link{address: d.network.Adopt(conn), hostPort: hostPort, node: conn.Peer.Node, stretch: min(1+int64(conn.Handshake/nearHandshake), maxStretch)}
	return d.current, nil
}

// reconnect is connect for as long as the grid would keep a session waiting.
func (d *dialer) reconnect(ctx context.Context) (link, error) {
	patience, cancel := context.WithTimeout(ctx, messages.ClientGrace)
	defer cancel()
	var cause error
	for {
		l, err := d.connect(patience)
		if err == nil || errors.Is(err, keys.ErrWithdrawn) {
			return l, err
		}
		if cause == nil || patience.Err() == nil {
			cause = err
		}
		if !messages.Sleep(patience, retryPause) {
			return link{}, fmt.Errorf("no node has answered for %v: %w", messages.ClientGrace, cause)
		}
	}
}

// candidates puts the program's own addresses first, since the learned ones may
// be unreachable from here. Those that it has had to leave come next, in turn, and former ones last.
func (d *dialer) candidates() []string {
	var addresses []string
	learned := d.learned.Load()
	for _, address := range slices.Concat(d.given, learned.latest) {
		if !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}
	slices.SortStableFunc(addresses, func(a, b string) int { return cmp.Compare(d.tried[a], d.tried[b]) })
	return append(addresses, slices.DeleteFunc(slices.Clone(learned.former), d.isGiven)...)
}

func (d *dialer) isGiven(address string) bool { return slices.Contains(d.given, address) }

func (d *dialer) dial(ctx context.Context, address string) (*transport.Conn, error) {
	grid := d.endpoint.Grid()
	if !d.isGiven(address) && slices.Contains(d.learned.Load().former, address) {
		grid = cmp.Or(grid, *d.grid.Load()) // its host may serve another grid with these keys by now
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, formerTimeout)
		defer cancel()
	}
	conn, err := d.endpoint.Dial(ctx, address, transport.Actors)
	switch {
	case err != nil:
		return nil, err
	case grid != "" && conn.Peer.Grid != grid:
		return nil, errors.Join(fmt.Errorf("the node at %s has not joined this grid", address), conn.Close())
	case d.shuns(conn.Peer.Node):
		return nil, errors.Join(fmt.Errorf("the node at %s takes no sessions now", address), conn.Close())
	}
	return conn, nil
}

// dialAny returns the first connection that is made.
func (d *dialer) dialAny(ctx context.Context, addresses []string) (*transport.Conn, string, error) {
	type outcome struct {
		conn    *transport.Conn
		address string
		err     error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	outcomes := make(chan outcome)
	dial := func(address string) {
		conn, err := d.dial(ctx, address)
		select {
		case outcomes <- outcome{conn, address, err}:
		case <-ctx.Done():
			if err == nil {
				_ = conn.Close()
			}
		}
	}

	var failures []error
	for started := 0; len(failures) < len(addresses); {
		var next <-chan time.Time
		if started < len(addresses) {
			go dial(addresses[started])
			started++
			next = time.After(headStart)
		}
		select {
		case o := <-outcomes:
			if o.err == nil {
				return o.conn, o.address, nil
			}
			failures = append(failures, o.err)
		case <-next:
		case <-ctx.Done():
			return nil, "", errors.Join(append(failures, fmt.Errorf("dial %v: %w", addresses[:started], ctx.Err()))...)
		}
	}
	return nil, "", errors.Join(failures...)
}
