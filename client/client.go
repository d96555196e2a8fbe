// Package client connects a program to a grid and runs sessions and
// processing elements on it.
//
// A client dials out to one node and listens on nothing. It keeps every
// unanswered task, so when that node dies it rebuilds its sessions on another,
// and the program sees only a pause.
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

	"github.com/hashicorp/go-hclog"

	"github.com/actorgrid/actorgrid/actors/hosting"
	"github.com/actorgrid/actorgrid/cluster/keys"
	"github.com/actorgrid/actorgrid/cluster/transport"
	"github.com/actorgrid/actorgrid/messages"
)

// closeWait is how long Close waits for the grid to confirm that the sessions have ended.
const closeWait = 2 * time.Second

const defaultMaxUnanswered = 256 << 20

// Client is a connection to a grid. It is safe for concurrent use.
type Client struct {
	hidden
	dialer   *dialer
	limits   *messages.Limits
	budget   budget
	log      hclog.Logger
	closing  sync.Once
	closeErr error
	broken   error                  // why it has never worked
	tag      uint32                 // marks its posts that nobody waits for
	home     atomic.Pointer[string] // the queue that its posts are from
	pacer    atomic.Pointer[pacer]

	// These are set for a task's client, whose connections are those of its worker's.
	task   hosting.Running
	worker *Client

	elements atomic.Pointer[sender] // nil until it is needed

	mu        sync.Mutex
	sessions  map[*delegate]bool // nil once closed
	listeners []*Listener
}

type hidden = hosting.Hidden[hosting.Client]

// DialOption changes how Dial connects.
type DialOption func(*dialOptions)

type dialOptions struct {
	keys          string
	maxUnanswered int64
	log           hclog.Logger
}

// Keys names the folder with the grid's client.key. The default is
// $ACTORGRID_KEYS, else the folder where a node on this host writes its keys.
func Keys(dir string) DialOption { return func(o *dialOptions) { o.keys = dir } }

// MaxUnanswered is how many bytes of unanswered tasks the client holds before
// Submit, Call and Map wait. The default is 256 MiB. Events have as much again, up to 16 MiB.
func MaxUnanswered(bytes int64) DialOption { return func(o *dialOptions) { o.maxUnanswered = bytes } }

// Logger is told of lost connections and rebuilt sessions. By default nothing is logged.
func Logger(log hclog.Logger) DialOption { return func(o *dialOptions) { o.log = log } }

// Dial connects to the first node that answers of addrs, a list such as
// "host1,host2:7500". The client learns of the grid's other nodes from it.
func Dial(ctx context.Context, addrs string, opts ...DialOption) (*Client, error) {
	options := dialOptions{maxUnanswered: defaultMaxUnanswered, log: hclog.NewNullLogger()}
	for _, apply := range opts {
		apply(&options)
	}
	c, err := newClient(addrs, options)
	if err != nil {
		return nil, err
	}
	status, err := c.status(ctx)
	if err != nil {
		c.dialer.network.Close()
		return nil, err
	}
	c.limits = status.Limits
	*hosting.Of(c) = hosting.Client{Inject: c.inject, Reject: c.reject}
	return c, nil
}

func newClient(addrs string, options dialOptions) (*Client, error) {
	if options.maxUnanswered <= 0 {
		return nil, fmt.Errorf("MaxUnanswered is %d and must be positive", options.maxUnanswered)
	}
	addresses, err := transport.ParseAddresses(addrs)
	if err != nil {
		return nil, err
	}
	if len(addresses) == 0 {
		return nil, errors.New("no address of a node to dial")
	}
	dir, err := keys.Folder(options.keys)
	if err != nil {
		return nil, err
	}
	identity, err := keys.LoadClient(dir)
	if err != nil {
		return nil, err
	}

	c := &Client{dialer: newDialer(identity, addresses, options.log), log: options.log, tag: newTag(), sessions: map[*delegate]bool{}}
	c.budget.limit = options.maxUnanswered
	return c, nil
}

// Close flushes the client's events and messages, closes its sessions and listeners, and hangs up. An error
// means that events or messages may not have taken effect, or that durable tasks may not be stored.
func (c *Client) Close() error {
	c.closing.Do(func() {
		c.mu.Lock()
		sessions, listeners := c.sessions, slices.Clone(c.listeners)
		c.sessions = nil
		c.mu.Unlock()

		for d := range sessions {
			if d.durable == nil {
				d.end(errClientClosed)
			}
		}
		for d := range sessions {
			if d.durable != nil {
				c.closeErr = errors.Join(c.closeErr, d.part())
			}
		}
		for _, l := range listeners {
			c.closeErr = errors.Join(c.closeErr, l.close())
		}
		if s := c.elements.Load(); s != nil {
			c.closeErr = errors.Join(c.closeErr, c.finishSending(s))
		}
		if c.task == nil {
			c.hangUp(sessions)
		}
	})
	return c.closeErr
}

func (c *Client) finishSending(s *sender) (err error) {
	if p := c.pacer.Load(); p != nil {
		p.setGap(0)
		ctx, cancel := context.WithTimeout(context.Background(), 2*patience)
		defer cancel()
		err = p.flush(ctx)
	}
	finish := s.close
	if c.task != nil {
		finish = s.flushWhileItMoves
	}
	return errors.Join(err, finish(), s.takeRefusals(c.tag))
}

func (c *Client) hangUp(sessions map[*delegate]bool) {
	ctx, cancel := context.WithTimeout(context.Background(), closeWait)
	defer cancel()
	for d := range sessions {
		d.awaitStop(ctx)
	}
	c.dialer.network.Close()
	if last := hosting.Of(c).OnClose; last != nil {
		last()
	}
}

// refusal says why the client takes no more calls, or is nil. The caller holds the lock.
func (c *Client) refusal() error {
	if c.sessions == nil {
		return cmp.Or(c.broken, errClientClosed)
	}
	return nil
}

func (c *Client) track(d *delegate) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.refusal(); err != nil {
		return err
	}
	c.sessions[d] = true
	return nil
}

func (c *Client) untrack(d *delegate) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.sessions, d)
}
