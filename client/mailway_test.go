package client

import (
	"testing"

	"github.com/actorgrid/actorgrid/messages"
)

// movingQueue is a subscription whose mail comes down a shortcut. Nothing that it sends leaves the outbox.
type movingQueue struct {
	*subscription
	sender *sender
	old    *shortcut
	placed *messages.Shard
}

func newMovingQueue() movingQueue {
	s := &sender{subscriptions: map[uint64]*subscription{}}
	s.batcher.Drain = func(bool) bool { return true }
	q := movingQueue{newSubscription(&Listener{sender: s}, "queue", listenOptions{}), s, &shortcut{}, &messages.Shard{Owner: 1}}
	shards := make([]*messages.Shard, messages.KeyShards)
	shards[messages.ShardIndex(q.shard)] = q.placed
	s.owners.index, s.owners.byHost = messages.Index{messages.ShardType(q.shard): {Shards: shards}}, map[uint64]*peer{1: {shortcut: q.old}}
	q.joined = true
	q.takeShortcut()
	return q
}

// move takes the queue to a node that has no shortcut.
func (q movingQueue) move() { q.placed.Owner = 2 }

// wantPoll polls, checks the way that this takes, and returns the ID that its answers would have.
func (q movingQueue) wantPoll(t *testing.T, when string, via *shortcut) (id uint64) {
	t.Helper()
	q.poll(true)
	last := q.sender.outbox[len(q.sender.outbox)-1]
	read := last.message.(*messages.Read)
	if last.via != via || read.From != q.sender.from(via) {
		t.Fatalf("%s, a Poll goes by shortcut %p from %x, want %p", when, last.via, read.From, via)
	}
	return read.Id
}

func TestAListenerLeavesAShortcutOnlyBehindItsLastMail(t *testing.T) {
	q := newMovingQueue()
	before := q.wantPoll(t, "before the move", q.old)
	q.move()
	after := q.wantPoll(t, "after the move", q.old)

	q.sender.takeReading(&messages.Reading{Id: before, Refused: true})
	q.wantPoll(t, "after an earlier Poll's refusal", q.old)
	q.sender.takeReading(&messages.Reading{Id: after, Mail: &messages.Mail{Round: q.round, Number: 1}})
	if q.mails != 1 {
		t.Error("the old owner's last mail is dropped")
	}
	q.wantPoll(t, "while the old owner answers", q.old)

	q.sender.takeReading(&messages.Reading{Id: after, Refused: true})
	q.wantPoll(t, "once the old owner has refused", nil)
}

func TestAListenerLeavesAtOnceAShortcutThatMayNeverAnswer(t *testing.T) {
	for when, fail := range map[string]func(movingQueue){
		"once the link has broken": func(q movingQueue) { q.old.broken = true },
		"once the queue is seized": func(q movingQueue) { q.placed.Seized = true },
	} {
		q := newMovingQueue()
		q.move()
		fail(q)
		q.wantPoll(t, when, nil)
	}
}
