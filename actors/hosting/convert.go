package hosting

import (
	"encoding/binary"
	"fmt"

	"github.com/actorgrid/actorgrid/messages"
	"github.com/actorgrid/actorgrid/messages/codec"
)

// Converter turns the payloads of one type into JSON and back, for clients that lack the type.
type Converter struct {
	// ToJSON's and FromJSON's results are the caller's own.
	ToJSON, FromJSON func([]byte) ([]byte, error)
}

// ConverterOf makes the converter of a codec's type.
func ConverterOf[T any](native *codec.Codec[T]) Converter {
	return Converter{
		ToJSON: func(payload []byte) ([]byte, error) {
			value, err := native.Decode(payload)
			if err != nil {
				return nil, err
			}
			return new(codec.JSON[T]).Encode(value)
		},
		FromJSON: func(text []byte) ([]byte, error) {
			value, err := new(codec.JSON[T]).Decode(text)
			if err != nil {
				return nil, err
			}
			coder := native.Coder()
			defer coder.Release()
			payload, err := coder.Encode(value)
			return coder.Keep(payload), err
		},
	}
}

// address turns fields of JSON into a field for each event: messages.Addressed and
// then each of its deliveries after its shard, or messages.Unaddressed and its error.
func (s *Stream[E]) address(table *messages.Table, request *messages.Read, limit int64) (addressed []byte) {
	how := request.Conversion
	var event []byte
	outlet := &Outlet{Sender: messages.ClientName(request.From), Limit: limit, foreign: how}
	if !how.Injected {
		outlet.turn = int(request.Id)
	}
	outlet.Deliver = func(shard uint64, kind messages.DeliveryKind, route uint32, key string, payload []byte) {
		event = messages.AppendDelivery(binary.BigEndian.AppendUint64(event, shard), kind, route, key, payload)
	}
	outlet.SetTable(table)
	reader := codec.JSON[E]{Lenient: how.Injected}
	route := func(text []byte) (err error) {
		defer func() {
			if reason := recover(); reason != nil {
				err, reader = fmt.Errorf("panic: %v", reason), codec.JSON[E]{Lenient: how.Injected}
			}
		}()
		e, err := reader.Decode(text)
		if err != nil {
			return err
		}
		return Route(outlet, s, e)
	}

	addressed = make([]byte, 0, len(request.Argument)*3/2)
	for text, rest, ok := messages.CutField(request.Argument); ok; text, rest, ok = messages.CutField(rest) {
		event = append(event[:0], messages.Addressed)
		if err := route(text); err != nil {
			failure, _ := messages.ToError(err).MarshalVT() // marshalling has no way to fail
			event = append(append(event[:0], messages.Unaddressed), failure...)
		}
		addressed = messages.AppendField(addressed, event)
	}
	return addressed
}
