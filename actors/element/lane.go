package element

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/actorgrid/actorgrid/actors/hosting"
	"github.com/actorgrid/actorgrid/messages"
)

// Lease is how long a volatile shard may answer after a commit that showed it
// to be ours began. Whoever seizes the shard waits longer than this.
const Lease = 600 * time.Millisecond

// lane runs some of a node's shards, one part at a time.
type lane struct {
	note func(running uint64)
	// alone is shared by a worker's lanes. What has crashed the worker before runs with it locked.
	alone *sync.RWMutex
	setup *messages.Setup
	kinds map[uint32]*kind
	clock func() time.Time
	now   time.Time

	table   *messages.Table
	index   messages.Index
	shards  map[uint64]*shard
	loading map[uint64]*loader
	batch   batch
	bases   bases
	turns
	rounds
	sending
	schedule

	acks []*messages.Acks
	out  []messages.Message
}

// kind is a PE type as one lane runs it.
type kind struct {
	*hosting.PE
	behavior hosting.Behavior // nil for a feed
	// Until then its timers wait, because what they have emitted is piling up.
	heldUntil   time.Time
	letterBytes *atomic.Int64 // in all the worker's lanes
	handled     int64         // deliveries, since the lane started
}

// rounds is a lane's exchange with the journal: one Commit at a time, while the next gathers.
type rounds struct {
	fragments  []*messages.Fragment
	wantRound  bool
	next, held []func()  // to do once the next round, or the one under way, has committed
	began      time.Time // of the round under way; zero if there is none
	leaseEnd   time.Time
}

func newLane(ctx context.Context, registry *hosting.Registry, note func(uint64), alone *sync.RWMutex) *lane {
	l := &lane{note: note, alone: alone, kinds: map[uint32]*kind{}, shards: map[uint64]*shard{}, loading: map[uint64]*loader{}}
	for id, hosted := range registry.Elements {
		l.kinds[id] = &kind{letterBytes: new(atomic.Int64), PE: hosted}
		if hosted.NewBehavior != nil {
			l.kinds[id].behavior = hosted.NewBehavior()
		}
	}
	l.owed, l.senders = map[uint64]int{}, map[uint64]*shard{}
	l.bases.of = map[*entry]base{}
	l.batch.init(ctx, l)
	return l
}

// step takes a message, if any, and returns what to send and when to be called again at the latest.
func (l *lane) step(message messages.Message, clock func() time.Time) (out []messages.Message, wakeAt time.Time) {
	l.alone.RLock()
	defer l.alone.RUnlock()
	l.clock, l.now = clock, clock()
	l.sliceEnd = l.now.Add(slice)
	switch m := message.(type) {
	case nil:
		l.takeTurns()
	case *messages.Events:
		for _, part := range m.Parts {
			l.receive(m.From, part)
		}
	case *messages.Acks:
		for _, ack := range m.Acks {
			l.acknowledged(ack)
		}
	case *messages.Committed:
		l.committed()
	case *messages.Read:
		l.read(m)
	case *messages.Inspect:
		l.out = append(l.out, l.census())
	case *messages.Setup:
		l.setup, l.batch.outlet.Limit = m, m.PayloadLimit
	case *messages.Table:
		l.follow(m)
	case *messages.Load:
		l.load(m)
	case *messages.Resend:
		l.resendSoon(true)
	case *messages.Throttle:
		for _, origin := range m.Origins {
			if k := l.kinds[uint32(origin)]; k != nil && origin&messages.Transient == 0 {
				k.heldUntil = l.now.Add(ThrottleTime)
			}
		}
	}
	if l.now = clock(); !l.now.Before(l.wakeAt) {
		l.tick()
	}
	l.flush()
	out, l.out = l.out, l.out[:0]
	if len(l.waiting) > 0 {
		return out, l.now.Add(sliceGap)
	}
	return out, l.wakeAt
}

func (l *lane) serving(id uint64) *shard {
	if s := l.shards[id]; s != nil && !s.handedOver {
		return s
	}
	return nil
}

func (l *lane) owns(id, epoch uint64) bool {
	placed := l.index.Shard(id)
	return placed.GetOwner() == l.setup.Host && placed.GetEpoch() == epoch
}

// follow drops the shards that the table has taken away, with all that they had not committed.
func (l *lane) follow(table *messages.Table) {
	l.table, l.index = table, table.Index()
	l.batch.outlet.SetTable(table)
	for id, s := range l.shards {
		if !l.owns(id, s.epoch) {
			s.drop()
			delete(l.shards, id)
		} else if l.index.Shard(id).Next != 0 {
			s.handOver()
		}
	}
	for id, loading := range l.loading {
		if !l.owns(id, loading.shard.epoch) {
			delete(l.loading, id)
		}
	}
	l.resendSoon(true)
}

// release does something once all that has been written so far is committed and
// the shard is known to be ours. For a volatile shard the lease shows that.
func (l *lane) release(volatile bool, do func()) {
	if volatile {
		left := l.leaseEnd.Sub(l.clock()) // now, since the handlers may have been slow or paused
		if l.wantRound = l.wantRound || (left < Lease/2 && l.began.IsZero()); left > 0 {
			do()
			return
		}
	}
	l.wantRound, l.next = true, append(l.next, do)
}

func (l *lane) committed() {
	l.leaseEnd, l.began = l.began.Add(Lease), time.Time{}
	for _, do := range l.held {
		do()
	}
	clear(l.held)
	l.held = l.held[:0]
}

func (l *lane) acknowledge(to uint64, ack *messages.Ack) {
	if last := len(l.acks) - 1; last < 0 || l.acks[last].To != to || ack.SizeVT() > messages.PartBytes {
		l.acks = append(l.acks, &messages.Acks{To: to})
	}
	acks := l.acks[len(l.acks)-1]
	acks.Acks = append(acks.Acks, ack)
}

func (l *lane) flush() {
	if l.began.IsZero() && (l.wantRound || len(l.fragments) > 0) {
		l.out = append(l.out, &messages.Commit{Fragments: l.fragments})
		l.began, l.fragments, l.wantRound = l.now, nil, false
		l.next, l.held = l.held, l.next
	}
	for _, acks := range l.acks {
		l.out = append(l.out, acks)
	}
	clear(l.acks)
	l.acks = l.acks[:0]
	l.flushParts()
}
