package element

import (
	"encoding/binary"
	"slices"

	"github.com/actorgrid/actorgrid/messages"
)

// feedBytes of a public stream's latest events are kept for its subscribers.
const feedBytes = 16 << 20

// feed is the state of the one shard that serves a public stream's subscribers.
// Each subscriber keeps its own position, so a slow one costs nobody else.
type feed struct {
	first   int64 // the position of chunks[0]
	chunks  [][]byte
	bytes   int
	waiting []*messages.Read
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

func (f *feed) pack() []byte {
	packed := binary.BigEndian.AppendUint64(nil, uint64(f.first))
	for _, chunk := range f.chunks {
		packed = messages.AppendField(packed, chunk)
	}
	return packed
}

func (f *feed) unpack(packed []byte) {
	f.first = int64(binary.BigEndian.Uint64(packed))
	for chunk, rest, ok := messages.CutField(packed[8:]); ok; chunk, rest, ok = messages.CutField(rest) {
		f.add(slices.Clone(chunk))
	}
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
			reading.Error = messages.ToError(messages.Errorf(messages.ErrLimit, "the subscriber fell over 16 MiB behind the stream, and has missed events"))
		case position == end && wait:
			f.waiting = append(f.waiting, read)
			return
		default:
			for reading.Count = position; reading.Count < end && len(reading.Value) < eventsBytes; reading.Count++ {
				reading.Value = append(reading.Value, f.chunks[reading.Count-f.first]...)
			}
		}
	}
	s.lane.answer(read, []*shard{s}, reading)
}

func (s *shard) answerSubscribers() {
	waiting := s.feed.waiting
	s.feed.waiting = nil
	for _, read := range waiting {
		s.subscribe(read, false)
	}
}
