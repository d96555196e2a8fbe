package element

import (
	"encoding/binary"
	"maps"
	"slices"
	"time"

	"github.com/actorgrid/actorgrid/messages"
)

const (
	// feedBytes of a public stream's latest events are kept for its subscribers.
	feedBytes = 16 << 20
	// attentive is how recently a subscriber must have asked for more, for senders to wait for it.
	attentive = 2 * time.Second
)

// feed is the state of the one shard that serves a public stream's subscribers.
// Each subscriber keeps its own position.
type feed struct {
	first   int64 // the position of chunks[0]
	chunks  [][]byte
	bytes   int
	waiting []*messages.Read
	readers map[string]reader // by subscription
}

type reader struct {
	position int64
	asked    time.Time
}

// full reports whether more events would push out some that an attentive subscriber has yet to get.
func (f *feed) full(now time.Time) bool {
	if f.bytes < feedBytes/2 {
		return false
	}
	for _, r := range f.readers {
		if now.Sub(r.asked) <= attentive && r.position >= f.first && f.bytesFrom(r.position) > feedBytes/2 {
			return true
		}
	}
	return false
}

func (f *feed) bytesFrom(position int64) (bytes int) {
	for _, chunk := range f.chunks[position-f.first:] {
		bytes += len(chunk) + partOverhead
	}
	return bytes
}

func (s *shard) publish(packed []byte) {
	var chunk []byte
	for d, rest, ok := messages.CutDelivery(packed); ok; d, rest, ok = messages.CutDelivery(rest) {
		chunk = messages.AppendField(chunk, d.Payload)
	}
	s.feed.add(chunk)
	s.answerSubscribers()
}

func (f *feed) add(chunk []byte) {
	for f.bytes > feedBytes {
		f.bytes -= len(f.chunks[0]) + partOverhead
		f.chunks[0], f.chunks = nil, f.chunks[1:]
		f.first++
	}
	f.chunks, f.bytes = append(f.chunks, chunk), f.bytes+len(chunk)+partOverhead
}

func (f *feed) note(subscription string, position int64, now time.Time) {
	if f.readers == nil {
		f.readers = map[string]reader{}
	}
	f.readers[subscription] = reader{position, now}
}

func (f *feed) pack() []byte {
	packed := binary.BigEndian.AppendUint64(nil, uint64(f.first))
	for _, chunk := range f.chunks {
		packed = messages.AppendField(packed, chunk)
	}
	return packed
}

func (f *feed) unpack(packed []byte) (whole bool) {
	if len(packed) < 8 {
		return false
	}
	f.first = int64(binary.BigEndian.Uint64(packed))
	for chunk, rest, ok := messages.CutField(packed[8:]); ok; chunk, rest, ok = messages.CutField(rest) {
		f.add(slices.Clone(chunk))
	}
	return true
}

// subscribe answers with the events after a cursor, once there are any. The
// cursor is the feed's sender name and a position; with none it starts from now.
func (s *shard) subscribe(read *messages.Read, wait bool) {
	f := &s.feed
	end := f.first + int64(len(f.chunks))
	reading := &messages.Reading{Digest: s.sender, Count: end}
	if len(read.Argument) == 16 {
		switch position := int64(binary.BigEndian.Uint64(read.Argument[8:])); {
		case binary.BigEndian.Uint64(read.Argument) != s.sender || position > end:
			reading.Error = &messages.Error{Message: "the node that served the subscription has crashed, and events may have been missed"}
		case position < f.first:
			reading.Error = messages.ToError(messages.Errorf(messages.ErrLimit, "the subscriber has missed events: it fell behind by over the fixed limit, 16 MiB"))
		case position == end && wait:
			f.waiting = append(f.waiting, read)
			return
		default:
			f.note(read.Name, position, s.lane.now)
			for reading.Count = position; reading.Count < end && len(reading.Value) < eventsBytes; reading.Count++ {
				reading.Value = append(reading.Value, f.chunks[reading.Count-f.first]...)
			}
		}
	}
	if len(read.Argument) == 0 {
		f.note(read.Name, end, s.lane.now)
	}
	if read.Conversion != nil && len(reading.Value) > 0 {
		reading.Error = s.lane.guard(identify(messages.ClientName(read.From), read.Id), func() error { return s.render(reading) })
	}
	s.lane.answer(read, []*shard{s}, reading)
}

// render turns a reading's events into JSON.
func (s *shard) render(reading *messages.Reading) error {
	events := reading.Value
	reading.Value = nil
	for payload, rest, ok := messages.CutField(events); ok; payload, rest, ok = messages.CutField(rest) {
		text, err := s.kind.Inputs[0].ToJSON(payload)
		if err != nil {
			return err
		}
		reading.Value = messages.AppendField(reading.Value, text)
	}
	return nil
}

func (s *shard) answerSubscribers() {
	maps.DeleteFunc(s.feed.readers, func(_ string, r reader) bool { return s.lane.now.Sub(r.asked) > attentive })
	waiting := s.feed.waiting
	s.feed.waiting = nil
	for _, read := range waiting {
		s.subscribe(read, false)
	}
}
