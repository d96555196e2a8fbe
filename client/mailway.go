package client

import (
	"sync/atomic"

	"github.com/actorgrid/actorgrid/messages"
)

// parting marks the reads that go down a shortcut after their queue has moved away from its end.
const parting = 1 << 63

// mailWay is the way that a subscription's Polls take, and so its mail. It changes only when no
// mail is under way, since live messages are handled as they come and must not overtake each other.
type mailWay struct {
	via *shortcut
	// pausedBy is the first of the Polls that want nothing until it can take a shortcut.
	pausedBy uint64
	// parted is set once a parting read has been refused, behind the last mail of the queue's old owner.
	parted atomic.Bool
}

// chooseWay is called with the sender's lock held too.
func (sub *subscription) chooseWay(read *messages.Read) {
	s, m := sub.listener.sender, read.Poll
	best, parted := s.owners.shortcutTo(sub.shard), sub.parted.Swap(false)
	switch {
	case sub.via == nil || sub.via == best:
	case parted || sub.via.broken || s.owners.index.Shard(sub.shard).GetSeized():
		sub.via = nil
	default:
		read.Id |= parting
	}
	if sub.via == nil && best != nil && sub.pausedBy == 0 && sub.joined && !sub.leaving {
		sub.pausedBy, m.Asks = m.Number, true
	}
	if sub.pausedBy > 0 {
		m.Wants = nil
	}
	read.From = s.from(sub.via)
}

// takeShortcut is called once the Poll that has paused the mail is answered.
func (sub *subscription) takeShortcut() {
	s := sub.listener.sender
	s.mu.Lock()
	sub.via = s.owners.shortcutTo(sub.shard)
	s.mu.Unlock()
	sub.newRound()
}
