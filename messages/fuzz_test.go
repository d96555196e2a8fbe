package messages_test

import (
	"bytes"
	"errors"
	"io"
	"math"
	"testing"

	"github.com/actorgrid/actorgrid/messages"
	"github.com/actorgrid/actorgrid/messages/testkit"
)

func TestAFrameGetsItsMemoryAsItsBytesCome(t *testing.T) {
	claim := []byte{0, 0, 0x40, 0, 0, 0} // 1 GiB
	testkit.Frugal(t, claim, func() {
		if _, err := messages.ReadFrame(bytes.NewReader(claim), messages.MaxFrame); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("a frame that is cut short gives %v", err)
		}
	})
	sent := &messages.Vet{Json: bytes.Repeat([]byte("0123456"), 1<<20)}
	frame, err := messages.ReadFrame(bytes.NewReader(messages.Frame{Body: sent}.Append(nil)), messages.MaxFrame)
	if err != nil || !bytes.Equal(frame.Body.(*messages.Vet).Json, sent.Json) {
		t.Errorf("a large frame has changed: %v", err)
	}
}

func FuzzEnvelope(f *testing.F) {
	f.Add(messages.AppendEnvelope(nil, &messages.Head{Flags: 3, Lifetime: 9, Procedure: "p", FromQueue: "q", Outline: `"any"`}, []byte("argument")))
	f.Fuzz(func(t *testing.T, packed []byte) {
		envelope, ok := messages.OpenEnvelope(packed)
		if !ok {
			return
		}
		head := envelope.Head()
		again, ok := messages.OpenEnvelope(messages.AppendEnvelope(nil, &head, envelope.Argument))
		if !ok || again.Head() != head || !bytes.Equal(again.Argument, envelope.Argument) {
			t.Errorf("%+v came back as %+v", envelope, again)
		}
	})
}

func FuzzDelivery(f *testing.F) {
	f.Add(messages.AppendDelivery(nil, messages.Ask, 7, "key", []byte("payload")))
	f.Fuzz(func(t *testing.T, packed []byte) {
		d, rest, ok := messages.CutDelivery(packed)
		if !ok {
			return
		}
		again, _, ok := messages.CutDelivery(messages.AppendDelivery(nil, d.Kind, d.Route, string(d.Key), d.Payload))
		if !ok || len(rest) >= len(packed) || again.Kind != d.Kind || again.Route != d.Route ||
			!bytes.Equal(again.Key, d.Key) || !bytes.Equal(again.Payload, d.Payload) {
			t.Errorf("%+v came back as %+v", d, again)
		}
	})
}

// What has passed Validate is unpacked without checks, and cut by ranges that a client names.
func FuzzSpanInLanes(f *testing.F) {
	f.Add(int64(5), int64(3), []byte("\x01a\x00\x02bc"), int64(6), int64(1))
	f.Add(int64(0), int64(1), []byte("\x81\x00a"), int64(math.MinInt64), int64(math.MaxInt64))
	f.Fuzz(func(t *testing.T, first, count int64, packed []byte, from, many int64) {
		span := &messages.Span{First: first, Count: count, Packed: packed}
		if span.Validate(1<<10) != nil {
			return
		}
		var lanes messages.Lanes
		lanes.Insert(span)
		lanes.Restore(lanes.Remove(&messages.Range{First: from, Count: many}))
		var joined []byte
		for _, part := range lanes.Spans() {
			if err := part.Validate(1 << 10); err != nil {
				t.Error(err)
			}
			joined = append(joined, part.Packed...)
		}
		if !bytes.Equal(joined, packed) {
			t.Errorf("%q has become %q", packed, joined)
		}
	})
}
