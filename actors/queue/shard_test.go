package queue

import (
	"encoding/binary"
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/actorgrid/actorgrid/actors/shelf"
	"github.com/actorgrid/actorgrid/messages"
	"github.com/actorgrid/actorgrid/messages/testkit"
)

type failer interface{ Fatalf(string, ...any) }

// world is a shard with one queue, one sender whose messages count from 0, and some listeners.
type world struct {
	failer
	cells   testkit.Cells
	shard   *shard
	epoch   uint64
	changes shelf.Changes
	done    func() // of the write that is under way
	reads   chan func()

	posted   int
	parts    []*messages.Part // unacknowledged
	acked    uint64
	refusals []*messages.Reply
	peers    []*peer
}

// peer is a listener's side of the protocol.
type peer struct {
	id                  uint64
	group               string
	round, polls, mails uint64
	count               int64
	inbox               []*messages.Mail
	buffer              map[int64]int // by number
	outcomes            []*messages.Range
	unconfirmed         []*messages.Poll
	missed              int64

	joined, dead, leaving, left bool
	from                        int // the first message that was posted after it had joined
	handled                     []int
}

func newWorld(t failer) *world {
	w := &world{failer: t, cells: testkit.Cells{}, reads: make(chan func(), 1)}
	w.load(time.Unix(1e9, 0))
	return w
}

func (w *world) load(now time.Time) {
	w.epoch++
	s := newShard(&surroundings{now: now, limit: 1 << 30}, 1, w.epoch, w.cells)
	s.later = func(do func()) { w.reads <- do }
	s.fail = func(err error) { w.Fatalf("the shard fails: %v", err) }
	s.write = func(changes shelf.Changes, done func()) { w.changes, w.done = changes, done }
	w.shard, w.done = s, nil
	if s.load(now) != nil {
		w.Fatalf("the shard does not load")
	}
	w.settle()
}

// settle also finishes the reads from the cells, and takes what the shard has to say.
func (w *world) settle() {
	s := w.shard
	for s.settle(); slices.ContainsFunc(slices.Collect(maps.Values(s.listeners)), func(l *listener) bool { return l.reading }); s.settle() {
		(<-w.reads)()
	}
	for _, m := range s.out {
		switch m := m.(type) {
		case *messages.Reading:
			w.peers[m.To].inbox = append(w.peers[m.To].inbox, m.Mail)
		case *messages.Acks:
			for _, ack := range m.Acks {
				if !ack.Refused {
					w.acked, w.refusals = max(w.acked, ack.Number), ack.Replies
				}
			}
		}
	}
	s.out, w.parts = nil, slices.DeleteFunc(w.parts, func(part *messages.Part) bool { return part.Number <= w.acked })
}

func (w *world) commit() {
	if done := w.done; done != nil {
		w.cells.Apply(slices.Concat(w.changes.Bulk, w.changes.Atomic)...)
		w.done = nil
		done()
		w.settle()
	}
}

func (w *world) post(count int, head messages.Head) {
	part := &messages.Part{Sender: 7, Number: w.acked + uint64(len(w.parts)) + 1}
	for range count {
		envelope := messages.AppendEnvelope(nil, &head, binary.AppendUvarint(nil, uint64(w.posted)))
		part.Packed, w.posted = messages.AppendDelivery(part.Packed, messages.Post, 2, "q", envelope), w.posted+1
	}
	w.parts = append(w.parts, part)
	w.resend()
}

func (w *world) resend() {
	for _, part := range w.parts {
		part.Acked = w.acked
		w.shard.receive(part.Sender, part)
	}
	w.settle()
}

func (w *world) add(group string) *peer {
	p := &peer{id: uint64(len(w.peers)), group: group, buffer: map[int64]int{}}
	w.peers = append(w.peers, p)
	w.newRound(p, false)
	return p
}

const window = 3

func (w *world) poll(p *peer, m *messages.Poll, lost bool) {
	p.polls++
	m.Queue, m.Listener, m.Round, m.Number, m.Asks, m.Leaves = "q", p.id, p.round, p.polls, true, p.leaving
	m.Wants, m.Count, m.Bytes = []*messages.Want{{}}, p.count+window-int64(len(p.buffer)), 1<<30
	m.Handled, p.outcomes = p.outcomes, nil
	p.unconfirmed = append(p.unconfirmed, &messages.Poll{Number: m.Number, Handled: slices.Clone(m.Handled)})
	if !lost {
		w.shard.poll(&messages.Read{From: p.id, Poll: m})
		w.settle()
	}
}

func (w *world) newRound(p *peer, lost bool) {
	m := &messages.Poll{Group: p.group, Joined: p.joined}
	for _, number := range slices.Sorted(maps.Keys(p.buffer)) {
		m.Held = messages.AppendRange(m.Held, number, 1)
	}
	for _, earlier := range p.unconfirmed {
		p.outcomes = append(p.outcomes, earlier.Handled...)
	}
	p.round, p.polls, p.mails, p.count, p.unconfirmed = p.round+1, 0, 0, 0, nil
	w.poll(p, m, lost)
}

func (w *world) read(p *peer) {
	m := p.inbox[0]
	switch p.inbox = p.inbox[1:]; {
	case m.Error != nil:
		p.left = true
	case m.Round != p.round:
	case m.Number != p.mails+1:
		w.newRound(p, false)
	default:
		p.mails, p.count, p.missed = m.Number, m.Count, p.missed+m.Missed
		if m.Stored > 0 && !p.joined {
			p.joined, p.from = true, w.posted
		}
		p.unconfirmed = slices.DeleteFunc(p.unconfirmed, func(poll *messages.Poll) bool { return poll.Number <= m.Stored })
		for _, span := range m.Spans {
			for number, packed := span.First, span.Packed; number < span.End(); number++ {
				var wire []byte
				wire, packed = messages.Unpack(packed)
				envelope, _ := messages.OpenEnvelope(wire)
				value, _ := binary.Uvarint(envelope.Argument)
				p.buffer[number] = int(value)
			}
		}
	}
}

func (p *peer) handle() {
	if len(p.buffer) > 0 && !p.leaving {
		number := slices.Min(slices.Collect(maps.Keys(p.buffer)))
		p.handled, p.outcomes = append(p.handled, p.buffer[number]), append(p.outcomes, &messages.Range{First: number, Count: 1})
		delete(p.buffer, number)
	}
}

func (w *world) living() []*peer {
	return slices.DeleteFunc(slices.Clone(w.peers), func(p *peer) bool { return p.dead || p.left })
}

// pass lets time pass in which nothing is lost.
func (w *world) pass(d time.Duration, handling bool) {
	const step = time.Second
	for ; d > 0; d -= step {
		w.resend()
		for _, p := range w.living() {
			for handling && len(p.buffer) > 0 && !p.leaving {
				p.handle()
			}
			w.poll(p, &messages.Poll{}, false)
			for w.commit(); len(p.inbox) > 0 && !p.left; w.commit() {
				w.read(p)
			}
		}
		w.commit()
		w.shard.now = w.shard.now.Add(step)
		w.shard.tick()
		w.settle()
	}
}

func (w *world) step(t *rapid.T) {
	living := w.living()
	action := rapid.IntRange(0, 21).Draw(t, "action")
	switch {
	case action < 3:
		w.post(rapid.IntRange(1, 4).Draw(t, "posts"), messages.Head{})
	case action < 6:
		w.commit()
	case action == 6:
		if w.done != nil && rapid.Bool().Draw(t, "its last write has committed") {
			w.cells.Apply(slices.Concat(w.changes.Bulk, w.changes.Atomic)...)
		}
		w.load(w.shard.now)
	case action == 7:
		w.pass(time.Duration(rapid.SampledFrom([]int{1, 4, 9}).Draw(t, "seconds"))*time.Second, false)
	case action == 8 || len(living) == 0:
		w.add(rapid.SampledFrom([]string{"", "group"}).Draw(t, "group"))
	default:
		w.stepPeer(living[rapid.IntRange(0, len(living)-1).Draw(t, "listener")], action)
	}
}

func (w *world) stepPeer(p *peer, action int) {
	switch {
	case action < 12:
		w.poll(p, &messages.Poll{}, action == 9)
	case action < 15:
		p.handle()
	case action == 15:
		p.dead = true
	case action == 16:
		p.leaving = true
	case action == 17:
		w.newRound(p, p.round%3 == 0)
	case len(p.inbox) > 0 && action == 18:
		p.inbox = p.inbox[1:]
	case len(p.inbox) > 0:
		w.read(p)
	}
}

func (w *world) check() {
	anyone, group, survivors := map[int]bool{}, map[int]bool{}, map[int]bool{}
	groupFrom := w.posted
	for _, p := range w.peers {
		if len(slices.Compact(slices.Sorted(slices.Values(p.handled)))) != len(p.handled) {
			w.Fatalf("listener %d has had one twice: %v", p.id, p.handled)
		}
		for _, value := range p.handled {
			anyone[value] = true
			if p.group == "" {
				continue
			}
			group[value] = true
			if !p.dead && survivors[value] {
				w.Fatalf("two members of the group that did not die have had %d", value)
			}
			survivors[value] = survivors[value] || !p.dead
		}
		if p.group != "" && p.joined {
			groupFrom = min(groupFrom, p.from)
		}
		if p.group != "" || !p.joined {
			continue
		}
		own := slices.DeleteFunc(slices.Clone(p.handled), func(value int) bool { return value < p.from })
		for i, value := range own {
			if value != p.from+i {
				w.Fatalf("listener %d, which joined before %d, has had %v", p.id, p.from, p.handled)
			}
		}
		if !p.dead && !p.leaving && len(own) != w.posted-p.from {
			w.Fatalf("listener %d has had %v of those from %d to %d", p.id, p.handled, p.from, w.posted)
		}
	}
	for value := range w.posted {
		if !anyone[value] || (value >= groupFrom && !group[value]) {
			w.Fatalf("message %d is lost; anyone has had it: %v", value, anyone[value])
		}
	}
}

func TestNoMessageIsLostRepeatedOrReorderedWhateverIsLostOrDies(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t)
		for range rapid.IntRange(20, 150).Draw(t, "steps") {
			w.step(t)
		}
		w.add("group")
		w.pass(2*deadAfter+time.Duration(w.posted)*time.Second, true)
		w.check()

		for _, p := range w.living() {
			p.leaving = true
		}
		w.pass(messages.ClientGrace+deadAfter, false)
		w.shard.command(messages.Delivery{Kind: messages.Purge, Key: []byte("q")})
		w.pass(3*time.Second, false)
		maps.DeleteFunc(w.cells, func(key string, _ []byte) bool { return key[0] == rowKey })
		if s := w.shard; len(w.cells)+len(s.queues)+len(s.listeners)+len(s.lively) > 0 {
			t.Fatalf("left: cells %q, queues %v, listeners %v", slices.Collect(maps.Keys(w.cells)), s.queues, s.listeners)
		}
	})
}

func TestAShardThatMovesSendsItsLiveMessagesOrCountsThemAsMissed(t *testing.T) {
	w := newWorld(t)
	p := w.add("")
	w.pass(time.Second, false)
	live := messages.Head{Flags: messages.FlagLive}
	w.post(10, live)
	w.post(1, messages.Head{})
	w.post(5, live) // these would overtake the stored one
	w.pass(time.Second, false)
	w.shard.queues["q"].release()
	for w.settle(); len(p.inbox) > 0; {
		w.read(p)
	}
	if len(p.buffer) != 10 || p.missed != 5 {
		t.Errorf("it has %v, and has missed %d", p.buffer, p.missed)
	}
}

func TestAGroupWaitsAsLongForASilentMemberAfterAMove(t *testing.T) {
	w := newWorld(t)
	silent := w.add("g")
	w.post(1, messages.Head{})
	w.pass(time.Second, false)
	other := w.add("g")
	w.pass(time.Second, false)
	if len(silent.buffer) != 1 || !other.joined {
		t.Fatalf("the first member has %v, and the second has joined: %v", silent.buffer, other.joined)
	}

	silent.dead = true
	w.load(w.shard.now)
	w.newRound(other, false)
	if w.pass(deadAfter-time.Second, false); len(other.buffer) > 0 {
		t.Errorf("the other has %v too soon", other.buffer)
	}
	if w.pass(3*time.Second, false); len(other.buffer) != 1 {
		t.Errorf("in the end the other has %v", other.buffer)
	}
}

func TestManyPostsToAFullQueueCostOneRefusal(t *testing.T) {
	w := newWorld(t)
	w.shard.limit = 1
	w.post(1, messages.Head{})
	w.post(1000, messages.Head{})
	w.pass(2*time.Second, false)
	if len(w.refusals) != 1 {
		t.Fatalf("%d replies", len(w.refusals))
	}
	if _, count := w.refusals[0].Refused(); count != 1000 {
		t.Errorf("it refuses %d", count)
	}
}

func TestAnOwnerThatCannotCommitConfirmsNothing(t *testing.T) {
	w := newWorld(t)
	listening := w.add("")
	w.pass(time.Second, false)
	w.post(1, messages.Head{})
	stranger := &peer{id: 1, leaving: true}
	w.peers = append(w.peers, stranger)
	w.newRound(stranger, false)
	if w.acked != 0 || len(listening.inbox)+len(stranger.inbox) > 0 {
		t.Errorf("acknowledged %d; mail %v and %v", w.acked, listening.inbox, stranger.inbox)
	}
}

func TestAnExpiredMessageLeavesNoCellAfterAReload(t *testing.T) {
	w := newWorld(t)
	w.post(3, messages.Head{Lifetime: 5 * time.Second})
	w.pass(time.Second, false)
	w.load(w.shard.now)
	w.pass(6*time.Second, false)
	if status := w.shard.queues["q"].status(); status.Expired != 3 || len(w.cells) != 1 { // the sender's row
		t.Errorf("status %v, and %d cells", status, len(w.cells))
	}
}
