// Package router is a node's side of PEs and queues. It passes parts and
// reads to the lanes that own their shards, or for a queue to the office, here or
// on other nodes, and answers back the way they came. It also runs the node's element worker, and joins that
// to the journal.
//
// It keeps nothing that must survive and decodes no event. When anything may
// have been lost, it tells the senders, who still have it.
package router

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/hashicorp/go-hclog"

	"github.com/actorgrid/actorgrid/actors/element"
	"github.com/actorgrid/actorgrid/actors/process"
	"github.com/actorgrid/actorgrid/actors/queue"
	"github.com/actorgrid/actorgrid/cluster/gossip"
	"github.com/actorgrid/actorgrid/cluster/journal"
	"github.com/actorgrid/actorgrid/cluster/transport"
	"github.com/actorgrid/actorgrid/messages"
)

const (
	tickInterval = 250 * time.Millisecond
	// pathLife is far longer than a sender waits before it sends again.
	pathLife = 5 * time.Minute
)

// Config is what the router needs from its node.
type Config struct {
	Node, Name, Address string
	Network             *transport.Network
	Journal             *journal.Journal
	View                func() *gossip.View
	Worker              process.Config
	LetterLimit         int64
	PayloadLimit        int64
	Log                 hclog.Logger
	// Running counts the router's goroutines, so that a node can wait for them to end.
	Running *sync.WaitGroup
}

// Props describes the router, whose ID is messages.Elements.
func Props(config Config) *actor.Props {
	return transport.Props(func() actor.Actor {
		return &router{
			config: config, table: &messages.Table{}, suspects: map[uint64]*messages.Suspect{},
			peers: map[string]*actor.PID{}, paths: map[uint64]path{}, throttled: map[uint64]throttling{},
			clients: map[string]*actor.PID{},
		}
	})
}

type router struct {
	config Config
	post   func(message any)
	ctx    context.Context
	stop   context.CancelFunc

	table *messages.Table
	index messages.Index
	hosts map[uint64]*messages.Host

	life      *life
	suspects  map[uint64]*messages.Suspect
	crashedAt time.Time

	peers     map[string]*actor.PID // by node ID
	paths     map[uint64]path       // back to each client, and each lane of another node
	throttled map[uint64]throttling // by client
	audience
}

type throttling struct {
	until time.Time
	cause *messages.Error
}

type path struct {
	pid    *actor.PID
	client bool
	used   time.Time
}

// hop is where a message goes next: to a host, and if that is ours to a lane.
type hop struct {
	host *messages.Host
	lane int
}

// officeLane stands for this node's queues.
const officeLane = -1

var queueType = messages.NameHash(messages.QueueShards)

type tick struct{}

func (r *router) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case fromLane:
		if m.life == r.life {
			r.fromLane(ctx, m.lane, m.message)
		}
	case committed:
		r.follow(ctx) // first, so that lanes drop the shards whose records were fenced off
		for _, lane := range m.lanes {
			m.life.worker.Send(lane, &messages.Committed{})
		}
	case *messages.Events:
		r.fromLink(ctx, m.From, func(client bool) {
			if client {
				r.admit(ctx, m)
			}
			r.routeEvents(ctx, m, client && m.From&messages.Direct == 0)
		})
	case *messages.Read:
		r.fromLink(ctx, m.From, func(client bool) { r.routeRead(ctx, m, client && m.From&messages.Direct == 0) })
	case *messages.Acks:
		r.passBack(ctx, m.To, m)
	case *messages.Reading:
		r.passBack(ctx, m.To, m)
	case *messages.Throttle:
		r.throttle(m)
	case *messages.GetLayout:
		r.subscribe(ctx, m)
	case Inquiry:
		r.life.takeCensus(m)
	case tick:
		r.life.census.hurry()
		r.follow(ctx)
		r.tellClients(ctx, false)
		maps.DeleteFunc(r.paths, func(_ uint64, p path) bool { return time.Since(p.used) > pathLife })
		maps.DeleteFunc(r.throttled, func(_ uint64, t throttling) bool { return time.Now().After(t.until) })
	case *actor.Terminated:
		r.lose(ctx, m.Who)
	case *process.Exit:
		r.crashed(m)
	case *actor.Started:
		r.start(ctx)
	case *actor.Stopping:
		r.stop()
		r.life.end()
	}
}

func (r *router) start(ctx actor.Context) {
	r.post = transport.Poster(ctx)
	r.ctx, r.stop = context.WithCancel(context.Background())
	r.beginLife()
	r.config.Running.Go(func() { r.config.Journal.Watch(r.ctx, tickInterval, func() { r.post(tick{}) }) })
}

// fromLink notes the way back to a sender. Only a client's messages go on to
// other nodes; another node's have had their one hop.
func (r *router) fromLink(ctx actor.Context, from uint64, handle func(client bool)) {
	client := r.config.Network.IsClient(ctx.Sender().Address)
	if client && from&messages.Transient == 0 {
		return
	}
	// A node that was paused may pass on an old message long after its client has left for another.
	if earlier, known := r.paths[from]; known && earlier.pid.Address != ctx.Sender().Address {
		ctx.Request(earlier.pid, &messages.Acks{To: from, Astray: true})
	}
	r.paths[from] = path{ctx.Sender(), client, time.Now()}
	handle(client)
}

// admit keeps a client to its own name, and refuses it while its events pile up between shards.
func (r *router) admit(ctx actor.Context, m *messages.Events) {
	name := messages.ClientName(m.From)
	for _, part := range m.Parts {
		part.Sender, part.Origin = name, name
	}
	if t, ok := r.throttled[name]; ok && time.Now().Before(t.until) {
		r.refuse(ctx, m, t.cause)
		m.Parts = nil
	}
}

func (r *router) refuse(ctx actor.Context, m *messages.Events, cause *messages.Error) {
	acks := &messages.Acks{To: m.From}
	for _, part := range m.Parts {
		acks.Acks = append(acks.Acks, messages.Refusal(part).Because(cause))
	}
	r.reply(ctx, m.From, acks)
}

// split groups items by their shards' next hops. The zero hop has those that cannot go on.
func (r *router) split[T any](items []T, shardOf func(T) uint64, forward bool) map[hop][]T {
	groups := map[hop][]T{}
	for _, item := range items {
		id := shardOf(item)
		next := hop{host: r.hosts[r.index.Shard(id).GetOwner()]}
		switch {
		case messages.ShardType(id) == queueType && next.host.GetNode() == r.config.Node:
			next.lane = officeLane
		case messages.ShardType(id) != queueType && r.index[messages.ShardType(id)].GetSignature().GetNative():
			next.host = nil
		case next.host.GetId() == r.life.host:
			next.lane = r.laneOf(id)
		case !forward || next.host.GetNode() == r.config.Node:
			next.host = nil
		}
		groups[next] = append(groups[next], item)
	}
	return groups
}

func (r *router) laneOf(shard uint64) int { return messages.ShardIndex(shard) % r.config.Worker.Lanes }

func (r *router) routeEvents(ctx actor.Context, m *messages.Events, forward bool) {
	for next, parts := range r.split(m.Parts, (*messages.Part).GetShard, forward) {
		if events := (&messages.Events{From: m.From, Parts: parts}); next.host == nil {
			r.refuse(ctx, events, nil)
		} else {
			r.pass(ctx, next, events)
		}
	}
}

func (r *router) routeRead(ctx actor.Context, m *messages.Read, forward bool) {
	slices.Sort(m.Shards) // each is read once, however often it is named
	for next, shards := range r.split(slices.Compact(m.Shards), func(id uint64) uint64 { return id }, forward) {
		if next.host == nil {
			r.reply(ctx, m.From, &messages.Reading{To: m.From, Id: m.Id, Shards: shards, Refused: true})
			continue
		}
		r.pass(ctx, next, &messages.Read{
			From: m.From, Id: m.Id, Kind: m.Kind, Shards: shards, Name: m.Name, Argument: m.Argument, Properties: m.Properties, Poll: m.Poll, Conversion: m.Conversion,
		})
	}
}

func (r *router) pass(ctx actor.Context, next hop, m messages.Message) {
	if next.lane == officeLane {
		ctx.Send(ctx.ActorSystem().NewLocalPID(queue.ID), m)
		return
	}
	if next.host.Id == r.life.host {
		r.life.worker.Send(next.lane, m)
		return
	}
	peer := r.peers[next.host.Node]
	if peer == nil {
		peer = actor.NewPID(r.config.Network.Connect(next.host.Node, next.host.Address), messages.Elements)
		r.peers[next.host.Node] = peer
		ctx.Watch(peer)
	}
	ctx.Request(peer, m)
}

// passBack gives another node's answer no second hop, or it could go round two stale paths for ever.
func (r *router) passBack(ctx actor.Context, to uint64, m messages.Message) {
	if p, known := r.paths[to]; !known || p.client || ctx.Sender() == nil {
		r.reply(ctx, to, m)
	}
}

// reply sends to a lane of ours, whose name is our host's plus its number, or else back along a path.
func (r *router) reply(ctx actor.Context, to uint64, m messages.Message) {
	if lane := to - r.life.host; lane < uint64(r.config.Worker.Lanes) {
		r.life.worker.Send(int(lane), m)
	} else if p, ok := r.paths[to]; ok {
		ctx.Request(p.pid, m)
	}
}

func (r *router) fromLane(ctx actor.Context, lane int, message messages.Message) {
	switch m := message.(type) {
	case *messages.Acks:
		r.reply(ctx, m.To, m)
	case *messages.Reading:
		r.reply(ctx, m.To, m)
	case *messages.Census:
		r.life.census.take(lane, m)
	case *messages.Events:
		m.From = r.life.host + uint64(lane)
		r.routeEvents(ctx, m, true)
	case *messages.Throttle:
		r.throttle(m)
		for _, h := range r.table.Hosts {
			if h.Node != r.config.Node {
				r.pass(ctx, hop{host: h}, m)
			}
		}
	}
}

func (r *router) throttle(m *messages.Throttle) {
	for _, origin := range m.Origins {
		r.throttled[origin] = throttling{time.Now().Add(element.ThrottleTime), m.Cause}
	}
	r.life.broadcast(m) // for the origins that are timers
}

func (r *router) lose(ctx actor.Context, who *actor.PID) {
	delete(r.clients, who.Address)
	for node, peer := range r.peers {
		if peer.Equal(who) {
			delete(r.peers, node)
			r.life.broadcast(&messages.Resend{})
			for _, client := range r.clients {
				ctx.Request(client, &messages.Resend{})
			}
		}
	}
}

// follow takes up the journal's latest table.
func (r *router) follow(ctx actor.Context) {
	table, _ := r.config.Journal.Table()
	if table.Version == r.table.Version {
		return
	}
	earlier := r.index
	r.table, r.index, r.hosts = table, table.Index(), map[uint64]*messages.Host{}
	for _, h := range table.Hosts {
		r.hosts[h.Id] = h
	}
	for id, t := range r.index {
		if was := earlier[id]; was != nil && t.Lost > was.Lost && !t.Signature.Feed && r.hosts[r.life.host] != nil {
			r.config.Log.Warn("volatile PEs have lost their state in a crash", "type", t.Signature.Name, "shards", t.Lost-was.Lost)
		}
	}
	r.loadShards()
	r.tellClients(ctx, true)
}
