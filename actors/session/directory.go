package session

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actorgrid/actorgrid/cluster/transport"
	"github.com/actorgrid/actorgrid/messages"
)

// surveyTime is how long a list of sessions waits for a node.
const surveyTime = 3 * time.Second

// Directory finds the session actors of a node. The zero value is empty.
type Directory struct {
	// Shards is how many shards of durable sessions have theirs listed.
	Shards atomic.Int32
	// Logbook outlasts the actors.
	Logbook Logbook

	mu     sync.Mutex
	actors map[string]listed // by ID
}

type listed struct {
	post func(message any)
	gone chan struct{}
}

// Inquiry asks an actor of the directory to describe its session, or to answer
// nil, and to end it if Abort is its ID. Answer has room.
type Inquiry struct {
	Abort  string
	Answer chan<- *messages.Sessions_Session
}

// Add lists the calling actor.
func (d *Directory) Add(ctx actor.Context) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.actors == nil {
		d.actors = map[string]listed{}
	}
	d.actors[ctx.Self().Id] = listed{transport.Poster(ctx), make(chan struct{})}
}

// Remove must be called by a listed actor when it stops.
func (d *Directory) Remove(ctx actor.Context) {
	d.mu.Lock()
	defer d.mu.Unlock()
	close(d.actors[ctx.Self().Id].gone)
	delete(d.actors, ctx.Self().Id)
}

// List asks each actor in turn.
func (d *Directory) List(ctx context.Context, abort string) *messages.Sessions {
	list := &messages.Sessions{Shards: uint32(d.Shards.Load())}
	d.mu.Lock()
	actors := make([]listed, 0, len(d.actors))
	for _, a := range d.actors {
		actors = append(actors, a)
	}
	d.mu.Unlock()
	for _, a := range actors {
		answer := make(chan *messages.Sessions_Session, 1)
		a.post(Inquiry{abort, answer})
		var entry *messages.Sessions_Session
		select {
		case entry = <-answer:
		case <-a.gone:
			if len(answer) > 0 {
				entry = <-answer
			}
		case <-ctx.Done():
		}
		if entry != nil {
			list.Sessions = append(list.Sessions, entry)
		}
	}
	return list
}

// Survey lists the sessions of this node, and of every other unless the request is local.
func (c *Config) Survey(request *messages.ListSessions) *messages.Sessions {
	ctx, cancel := context.WithTimeout(context.Background(), surveyTime)
	defer cancel()
	all := c.Directory.List(ctx, request.Abort)
	var asking sync.WaitGroup
	var mu sync.Mutex
	for _, m := range c.View().Alive {
		if request.Local || m.ID == c.Node {
			continue
		}
		asking.Go(func() {
			reception := actor.NewPID(c.Network.Connect(m.ID, m.Address), messages.Reception)
			theirs, err := transport.Ask[*messages.Sessions](ctx, c.Network, reception, &messages.ListSessions{Local: true, Abort: request.Abort})
			mu.Lock()
			defer mu.Unlock()
			all.Sessions, all.Shards = append(all.Sessions, theirs.GetSessions()...), all.Shards+theirs.GetShards()
			if err != nil {
				all.Silent = append(all.Silent, m.Name)
			}
		})
	}
	asking.Wait()
	return all
}

// Entry starts the description of a session on this node.
func (c *Config) Entry(open *messages.Open) *messages.Sessions_Session {
	return &messages.Sessions_Session{
		Id: open.Session, Name: open.Durable.GetName(), Service: open.Service.Name, Node: c.Name, Policy: open.Policy, Opened: open.Opened,
		ServiceVersion: open.Service.Version,
	}
}

// Describe adds what the session knows.
func (s *Session) Describe(entry *messages.Sessions_Session) {
	entry.Tally, entry.Version = s.tally.Copy(), s.history.Latest()
	entry.TaskNanos = int64(s.pace.PerTask(0))
	for _, h := range s.hosts {
		entry.Running += min(h.held, h.assigned.Count())
		if h.warm {
			entry.Warm = append(entry.Warm, h.Name)
		}
		if h.enterFailures > 0 {
			entry.Trouble = s.lastLoss.Error()
		}
	}
}
