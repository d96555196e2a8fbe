package element

import (
	"fmt"
	"slices"

	"github.com/actorgrid/actorgrid/messages"
)

// Dead letters are never dropped. When a type has too many on a node, its shards there refuse
// events instead. Those stay with their senders, and the clients that cause them are told why they wait.

// letterOverhead is about what a dead letter costs in memory beside its encoding.
const letterOverhead = 256

func (s *shard) weighLetter(letter *messages.DeadLetter, sign int64) {
	if letter != nil {
		s.kind.letterBytes.Add(sign * int64(letter.SizeVT()+letterOverhead))
	}
}

func (s *shard) weighLetters(sign int64) {
	for _, letter := range s.letters {
		s.weighLetter(letter, sign)
	}
}

func (s *shard) addLetter(letter *messages.DeadLetter) {
	s.weighLetter(s.letters[letter.Id], -1) // a timer's replaces its last
	s.weighLetter(letter, 1)
	s.letters[letter.Id], s.changes.Letters = letter, append(s.changes.Letters, letter)
}

func (s *shard) takeLetter(id uint64) *messages.DeadLetter {
	letter := s.letters[id]
	if letter != nil {
		s.weighLetter(letter, -1)
		delete(s.letters, id)
		s.changes.Letters = append(s.changes.Letters, &messages.DeadLetter{Id: id})
	}
	return letter
}

// holdsUp says why a part must wait, or is nil. Asks, replays and discards add no letter, so they go on.
func (s *shard) holdsUp(part *messages.Part) *messages.Error {
	setup := s.lane.setup
	if setup.LetterLimit == 0 || s.kind.letterBytes.Load() < setup.LetterLimit ||
		!part.Any(func(d messages.Delivery) bool { return d.Kind <= messages.Unkeyed }) {
		return nil
	}
	return messages.LettersFull(fmt.Sprintf("PE type %q on node %s", s.kind.Signature.Name, setup.Name), setup.LetterLimit)
}

// heldUpFor says why events that a client has caused cannot leave the shard, or is nil.
func (s *shard) heldUpFor(client uint64) *messages.Error {
	for _, o := range s.outboxes {
		if o.cause != nil && slices.ContainsFunc(o.Parts, func(part *messages.Part) bool { return part.Origin == client }) {
			return o.cause
		}
	}
	return nil
}
