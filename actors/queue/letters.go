package queue

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/actorgrid/actorgrid/actors/shelf"
	"github.com/actorgrid/actorgrid/messages"
)

// listBytes of dead letters are listed by a node.
const listBytes = 16 << 20

// addLetter keeps a message that a copy's listener has failed to handle, or with copy 0 that found no room.
func (s *shard) addLetter(queue string, copyID int64, envelope []byte, cause *messages.Error) {
	letter := &messages.DeadLetter{
		Id: uint64(s.number(1)), Shard: s.id, Error: cause, At: s.now.UnixNano(),
		Delivery: messages.AppendDelivery(nil, messages.Post, 0, queue, append(binary.BigEndian.AppendUint64(nil, uint64(copyID)), envelope...)),
	}
	s.weighLetter(s.letters.Add(&messages.Span{First: int64(letter.Id), Count: 1, Packed: shelf.Put(nil, letter).Value}, queue), 1)
}

// removeLetter reports whether it was there.
func (s *shard) removeLetter(id int64) bool {
	box := s.letters.Find(id)
	if box != nil {
		s.letters.Remove(box.All)
		s.weighLetter(box, -1)
	}
	return box != nil
}

func (s *shard) weighLetter(box *shelf.Box, sign int64) {
	if s.letterBytes[box.Node] += sign * box.Weight(); s.letterBytes[box.Node] == 0 {
		delete(s.letterBytes, box.Node)
	}
}

// lettersFull says why a queue takes nothing that could become a dead letter, or is nil.
func (s *shard) lettersFull(queue []byte) *messages.Error {
	if s.letterLimit == 0 || s.letterBytes[string(queue)] < s.letterLimit {
		return nil
	}
	return messages.LettersFull(fmt.Sprintf("queue %q", queue), s.letterLimit)
}

// holdsUp says why a part must wait, or is nil. A PE's post and a rejected event have no caller who could keep them.
func (s *shard) holdsUp(part *messages.Part) (cause *messages.Error) {
	if s.letters.Bytes() >= s.letterLimit {
		part.Any(func(d messages.Delivery) bool {
			if d.Kind == messages.Reject || (d.Kind == messages.Post && d.Route == 0) {
				cause = s.lettersFull(d.Key)
			}
			return cause != nil
		})
	}
	return cause
}

// replay posts a dead letter, which its client has sent back, to the copy that it failed in, or else to all.
func (s *shard) replay(queue string, letter []byte) {
	if len(letter) < 8 || queue == "" {
		return
	}
	copyID, packed := int64(binary.BigEndian.Uint64(letter)), letter[8:]
	envelope, ok := messages.OpenEnvelope(packed)
	if !ok {
		return
	}
	q := s.queue(queue)
	if err := q.admit(len(packed)); err != nil {
		s.addLetter(queue, copyID, packed, messages.ToError(err))
		return
	}
	var only *copyOf
	if at := slices.IndexFunc(q.copies, func(c *copyOf) bool { return c.id == copyID }); at >= 0 {
		only = q.copies[at]
	}
	q.post(&messages.Span{First: s.number(1), Count: 1, Version: envelope.Flags, Packed: messages.AppendField(nil, packed)}, envelope.Lifetime, only)
}

// listLetters answers with the count of the shard's dead letters, and as many as room allows. It returns what room is left.
func (s *shard) listLetters(answer *messages.Reading, room int64) int64 {
	var boxes []*shelf.Box
	for box := range s.letters.From(0) {
		if room <= 0 {
			break
		}
		boxes, room = append(boxes, box), room-box.Weight()
	}
	answer.Count = s.letters.Count()
	s.letters.Read(s.store, boxes, s.later, func(spans []*messages.Span, err error) {
		for _, span := range spans {
			if letter := (&messages.DeadLetter{}); span != nil && err == nil {
				err = letter.UnmarshalVTUnsafe(bytes.Clone(span.Packed))
				answer.Letters = append(answer.Letters, letter)
			}
		}
		answer.Error = messages.ToError(err)
		s.out = append(s.out, answer)
	})
	return room
}
