package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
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
)

// dialer keeps the client's one link to the grid.
type dialer struct {
	endpoint *transport.Endpoint
	network  *transport.Network
	given    []string
	learned  atomic.Pointer[[]string]

	turn    chan struct{} // guards current, and lets a waiter give up
	current link
}

// link is a connection to one node.
type link struct {
	address  string // of its actors
	hostPort string
}

func (l link) reception() *actor.PID { return actor.NewPID(l.address, messages.Reception) }

func newDialer(identity *keys.Identity, given []string, log hclog.Logger) *dialer {
	d := &dialer{endpoint: &transport.Endpoint{Identity: identity}, given: given, turn: make(chan struct{}, 1)}
	d.network = transport.NewNetwork(d.endpoint, log)
	d.learn(nil)
	return d
}

func (d *dialer) learn(addresses []string) { d.learned.Store(&addresses) }

// connect returns the link, after one round of dialling if it is down.
func (d *dialer) connect(ctx context.Context) (link, error) {
	select {
	case d.turn <- struct{}{}:
		defer func() { <-d.turn }()
	case <-ctx.Done():
		return link{}, ctx.Err()
	}
	if d.network.Linked(d.current.address) {
		return d.current, nil
	}
	conn, hostPort, err := d.dialAny(ctx, d.candidates())
	if err != nil {
		return link{}, err
	}
	d.current = link{address: d.network.Adopt(conn), hostPort: hostPort}
	return d.current, nil
}

// reconnect is connect for as long as the grid would keep a session waiting.
func (d *dialer) reconnect(ctx context.Context) (link, error) {
	patience, cancel := context.WithTimeout(ctx, messages.ClientGrace)
	defer cancel()
	var cause error
	for {
		l, err := d.connect(patience)
		if err == nil {
			return l, nil
		}
		if cause == nil || patience.Err() == nil {
			cause = err
		}
		if !pause(patience) {
			return link{}, fmt.Errorf("no node has answered for %v: %w", messages.ClientGrace, cause)
		}
	}
}

// pause waits before a retry, and reports whether ctx still allows one.
func pause(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(retryPause):
		return true
	}
}

// candidates puts the program's own addresses first, since the learned ones
// may be unreachable from here, and the one that has just failed last.
func (d *dialer) candidates() []string {
	var addresses []string
	seen := map[string]bool{d.current.hostPort: true}
	for _, address := range slices.Concat(d.given, *d.learned.Load()) {
		if !seen[address] {
			seen[address] = true
			addresses = append(addresses, address)
		}
	}
	if d.current.hostPort != "" {
		addresses = append(addresses, d.current.hostPort)
	}
	return addresses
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
		conn, err := d.endpoint.Dial(ctx, address, transport.Actors)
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
