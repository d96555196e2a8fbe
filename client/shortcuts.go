package client

import (
	"maps"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actorgrid/actorgrid/cluster/transport"
	"github.com/actorgrid/actorgrid/messages"
)

const (
	// A node is dialled once worthDialling has gone to it by way of another. A message weighs messageWeight more than its bytes.
	worthDialling = 1 << 20
	messageWeight = 1 << 10
	// maxShortcuts keeps a grid's connections from growing with clients times nodes.
	maxShortcuts = 8
	// redialAfter keeps a node that the client cannot reach, or only at times, from costing it much.
	redialAfter = time.Minute
)

// shortcut is a link to the node that owns some busy shards. It spares their traffic the hop through
// the sender's own node, which still gives the layout and takes whatever has no shortcut.
type shortcut struct {
	send   func(messages.Message)
	broken bool
}

// peer is a node that has shards.
type peer struct {
	node, address string
	shortcut      *shortcut // nil while there is none
	detoured      int       // by weight, since it was last dialled
	dialled       time.Time
}

// owners is the part of a sender that knows where shards are. The sender's lock guards it.
type owners struct {
	index    messages.Index
	byHost   map[uint64]*peer
	linked   map[string]*peer // those with shortcuts, by the addresses of these
	dialling int
}

// dialled is the outcome of dialling a shortcut.
type dialled struct {
	*peer
	conn *transport.Conn // nil if it has failed
}

func (o *owners) follow(table *messages.Table) {
	byNode := map[string]*peer{}
	for _, known := range slices.Concat(slices.Collect(maps.Values(o.byHost)), slices.Collect(maps.Values(o.linked))) {
		byNode[known.node] = known
	}
	o.index, o.byHost = table.Index(), map[uint64]*peer{}
	for _, h := range table.Hosts {
		if byNode[h.Node] == nil {
			byNode[h.Node] = &peer{node: h.Node, address: h.Address}
		}
		o.byHost[h.Id] = byNode[h.Node]
	}
}

func (o *owners) of(shard uint64) *peer { return o.byHost[o.index.Shard(shard).GetOwner()] }

// shortcutTo is nil if a shard is reached through the sender's own node.
func (o *owners) shortcutTo(shard uint64) *shortcut {
	if to := o.of(shard); to != nil {
		return to.shortcut
	}
	return nil
}

// noteDetour counts a message to or from a shard that has no shortcut, and dials one if that now pays.
func (s *sender) noteDetour(shard uint64, bytes int) {
	to := s.owners.of(shard)
	if to == nil || to.shortcut != nil || to.node == s.node {
		return
	}
	to.detoured += bytes + messageWeight
	if to.detoured < worthDialling || len(s.owners.linked)+s.owners.dialling >= maxShortcuts {
		return
	}
	if to.detoured = 0; time.Since(to.dialled) < redialAfter {
		return
	}
	to.dialled = time.Now()
	s.owners.dialling++
	go func() {
		conn, _ := s.dialer.endpoint.Dial(s.ctx, to.address, transport.Actors) // without one the detour goes on
		s.toActor(dialled{to, conn})
	}()
}

func (a *senderActor) openShortcut(ctx actor.Context, m dialled) {
	var router *actor.PID
	var opened *shortcut
	switch {
	case m.conn == nil:
	case m.conn.Peer.Node != m.node:
		_ = m.conn.Close()
	default:
		router = actor.NewPID(a.dialer.network.Adopt(m.conn), messages.Elements)
		opened = &shortcut{send: sendTo(ctx, router)}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.owners.dialling--
	if opened != nil {
		m.shortcut, a.owners.linked[router.Address] = opened, m.peer
	}
}

// closeShortcut reports whether a link that has broken was one.
func (s *sender) closeShortcut(router *actor.PID) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	to := s.owners.linked[router.Address]
	if to != nil {
		to.shortcut.broken = true
		to.shortcut, to.dialled = nil, time.Now()
		delete(s.owners.linked, router.Address)
	}
	return to != nil
}

// parcel is a message with its way: a shortcut, or with none the sender's own node.
type parcel struct {
	via     *shortcut
	message messages.Message
}

// from is where the answers to what goes some way are to be sent.
func (s *sender) from(via *shortcut) uint64 {
	if via != nil {
		return s.id | messages.Direct
	}
	return s.id
}

// queueRead takes a shortcut if the read is of one shard.
func (s *sender) queueRead(m *messages.Read) {
	var via *shortcut
	if len(m.Shards) == 1 {
		via = s.owners.shortcutTo(m.Shards[0])
		s.noteDetour(m.Shards[0], len(m.Argument))
	}
	m.From, s.outbox = s.from(via), append(s.outbox, parcel{via, m})
}
