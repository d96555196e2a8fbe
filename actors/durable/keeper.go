package durable

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/hashicorp/go-hclog"

	"github.com/actorgrid/actorgrid/actors/session"
	"github.com/actorgrid/actorgrid/cluster/journal"
	"github.com/actorgrid/actorgrid/cluster/transport"
	"github.com/actorgrid/actorgrid/messages"
)

// ID is the keeper's name on every node. Clients cannot address it.
const ID = "durable"

const tickInterval = 250 * time.Millisecond

// Config is what durable sessions need from their node.
type Config struct {
	*session.Config
	Journal *journal.Journal
	Log     hclog.Logger
	// Running counts the keeper's goroutines, so that a node can wait for them to end.
	Running *sync.WaitGroup
}

// Signature is the native type that a node declares to the journal.
func Signature() *messages.ElementSignature {
	return &messages.ElementSignature{Name: messages.DurableSessions, Native: true}
}

// Props describes the keeper.
func Props(config *Config) *actor.Props {
	return transport.Props(func() actor.Actor {
		return &keeper{config: config, shards: map[uint64]*shard{}, residents: map[string]*resident{}}
	})
}

type keeper struct {
	config    *Config
	custody   *journal.Custody
	post      func(message any)
	stop      context.CancelFunc
	shards    map[uint64]*shard    // those that are loaded
	residents map[string]*resident // by their actors' IDs
}

type shard struct {
	tenure *journal.Tenure
	byName map[string]*resident
}

// resident is a session's actor as its keeper knows it.
type resident struct {
	pid     *actor.PID
	shard   *shard
	name    string
	session string // its ID
	// busy keeps the shard here, since a move would restart the running tasks.
	busy atomic.Bool
}

// Messages that the keeper gets from its own node.
type (
	tick   struct{}
	loaded struct {
		tenure  *journal.Tenure
		ledgers []*ledger
	}
	retired struct{ *resident }
)

func (k *keeper) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *messages.Open:
		k.open(ctx, m)
	case tick:
		k.follow(ctx)
	case loaded:
		k.admit(ctx, m)
	case retired:
		k.evict(ctx, m.resident)
	case *actor.Terminated:
		if r := k.residents[m.Who.Id]; r != nil { // it has failed, so its shard starts again from the journal
			k.evict(ctx, r)
			r.shard.tenure.HandOver()
		}
	case *actor.Started:
		k.start(ctx)
	case *actor.Stopping:
		k.stop()
		k.custody.Close()
		k.config.Directory.Shards.Store(0)
	}
}

func (k *keeper) start(ctx actor.Context) {
	k.post, k.custody = transport.Poster(ctx), k.config.Journal.Custody(messages.DurableSessions, k.config.Node)
	var ticking context.Context
	ticking, k.stop = context.WithCancel(context.Background())
	k.config.Running.Go(func() { k.config.Journal.Watch(ticking, tickInterval, func() { k.post(tick{}) }) })
}

func (k *keeper) follow(ctx actor.Context) {
	lost, gained := k.custody.Follow()
	for _, tenure := range lost {
		if s := k.shards[tenure.Shard]; s != nil {
			for _, r := range s.byName {
				k.evict(ctx, r)
			}
			delete(k.shards, tenure.Shard)
		}
	}
	k.config.Directory.Shards.Store(int32(len(k.shards)))
	if len(gained) > 0 {
		k.config.Running.Go(func() { k.load(gained) })
	}
	for _, s := range k.shards {
		if s.tenure.Wanted() && !s.busy() {
			s.tenure.HandOver()
		}
	}
}

func (s *shard) has(session string) bool {
	for _, r := range s.byName {
		if r.session == session {
			return true
		}
	}
	return false
}

func (s *shard) busy() bool {
	for _, r := range s.byName {
		if r.busy.Load() {
			return true
		}
	}
	return false
}

func (k *keeper) load(tenures []*journal.Tenure) {
	for _, tenure := range tenures {
		ledgers, litter, err := loadAll(tenure)
		if err != nil {
			if tenure.Context.Err() == nil {
				k.config.Log.Error("cannot load a shard of durable sessions", "error", err)
				time.AfterFunc(time.Second, tenure.HandOver)
			}
			continue
		}
		if len(litter) > 0 {
			tenure.Write(nil, litter, func() {})
		}
		k.post(loaded{tenure, ledgers})
	}
}

func (k *keeper) admit(ctx actor.Context, m loaded) {
	if m.tenure.Context.Err() != nil {
		return
	}
	s := &shard{tenure: m.tenure, byName: map[string]*resident{}}
	k.shards[m.tenure.Shard] = s
	for _, l := range m.ledgers {
		k.spawn(ctx, s, l, true)
	}
	k.config.Directory.Shards.Store(int32(len(k.shards)))
}

func (k *keeper) spawn(ctx actor.Context, s *shard, l *ledger, stored bool) {
	r := &resident{shard: s, name: l.open.Durable.Name, session: l.open.Session}
	a := &sessionActor{config: k.config, tenure: s.tenure, ledger: l, created: stored, known: stored, busy: &r.busy, retire: func() { k.post(retired{r}) }}
	r.pid = ctx.Spawn(transport.Props(func() actor.Actor { return a }))
	s.byName[r.name], k.residents[r.pid.Id] = r, r
}

func (k *keeper) evict(ctx actor.Context, r *resident) {
	if k.residents[r.pid.Id] == r {
		delete(r.shard.byName, r.name)
		delete(k.residents, r.pid.Id)
		ctx.Stop(r.pid)
	}
}

// open passes a relay's request on to its session, which it starts if that is new.
func (k *keeper) open(ctx actor.Context, m *messages.Open) {
	k.follow(ctx)
	name := m.Durable.Name
	id, _, _ := k.config.Journal.Locate(messages.DurableSessions, name)
	s := k.shards[id]
	if s == nil {
		ctx.Request(ctx.Sender(), &messages.Resend{})
		return
	}
	if s.byName[name] == nil && m.Durable.Access == messages.Durability_CREATE {
		if s.has(m.Session) { // the two would share their cells
			refuse(ctx, s.tenure, fmt.Errorf("%w: another durable session has its ID", messages.ErrMalformed))
			return
		}
		k.spawn(ctx, s, newLedger(&messages.Open{
			Session: m.Session, Service: m.Service, Common: m.Common, Pinned: m.Pinned, Policy: m.Policy, Opened: m.Opened,
			Durable: &messages.Durability{Name: name},
		}), false)
	}
	if r := s.byName[name]; r != nil {
		ctx.RequestWithCustomSender(r.pid, m, ctx.Sender())
		return
	}
	refuse(ctx, s.tenure, notFound(name))
}

func notFound(name string) error {
	return fmt.Errorf("durable session %q: %w", name, messages.ErrNotFound)
}

// refuse answers an Open once the shard is known to be still ours, or the answer could be out of date.
func refuse(ctx actor.Context, tenure *journal.Tenure, cause error) {
	root, relay := ctx.ActorSystem().Root, ctx.Sender()
	tenure.Write(nil, nil, func() { root.Send(relay, &messages.Ended{Error: messages.ToError(cause)}) })
}
