package element

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/actorgrid/actorgrid/actors/hosting"
	"github.com/actorgrid/actorgrid/messages"
	"github.com/actorgrid/actorgrid/messages/codec"
)

// listingBytes bounds one lane's list of dead letters.
const listingBytes = 16 << 20

var anyCodec, _ = codec.For[any]()

// read is the prototype's job: it answers for those of a type's shards that are here.
func (l *lane) read(m *messages.Read) {
	var here []*shard
	elsewhere := &messages.Reading{To: m.From, Id: m.Id, Refused: true}
	for _, id := range m.Shards {
		if s := l.serving(id); s != nil && messages.ShardType(id) == messages.ShardType(m.Shards[0]) {
			here = append(here, s)
		} else {
			elsewhere.Shards = append(elsewhere.Shards, id)
		}
	}
	if len(elsewhere.Shards) > 0 {
		l.out = append(l.out, elsewhere)
	}
	if len(here) == 0 {
		return
	}
	if m.Kind == messages.Read_FEED {
		here[0].subscribe(m, true)
		return
	}
	reading := &messages.Reading{}
	reading.Error = l.guard(identify(messages.ClientName(m.From), m.Id), func() error { return l.look(m, here, reading) })
	l.answer(m, here, reading)
}

// answer waits for the state that was read to commit, and for proof that the shards were still ours.
func (l *lane) answer(m *messages.Read, shards []*shard, reading *messages.Reading) {
	reading.To, reading.Id, reading.Node = m.From, m.Id, l.setup.Name
	for _, s := range shards {
		reading.Shards = append(reading.Shards, s.id)
	}
	deliver := func() {
		if slices.ContainsFunc(shards, func(s *shard) bool { return s.dropped }) {
			reading = &messages.Reading{To: m.From, Id: m.Id, Shards: reading.Shards, Refused: true}
		}
		l.out = append(l.out, reading)
	}
	if m.Kind == messages.Read_CONVERT { // it has read no state
		deliver()
	} else {
		l.release(shards[0].volatile, deliver)
	}
}

func (l *lane) look(m *messages.Read, shards []*shard, reading *messages.Reading) (err error) {
	k, now := shards[0].kind, l.now.UnixNano()
	switch {
	case m.Kind == messages.Read_SETTLED:
		client := messages.ClientName(m.From)
		for _, s := range shards {
			reading.Digest += identify(s.id, s.epoch)
			if o := s.origins[client]; o != nil {
				reading.Count += int64(o.open)
				reading.Digest += identify(s.id, s.epoch, o.stamp)
				if cause := s.heldUpFor(client); cause != nil {
					return cause.Err()
				}
			}
		}
	case m.Kind == messages.Read_CONVERT:
		reading.Value, err = l.convert(k, m)
		return err
	case m.Kind == messages.Read_LETTERS:
		listLetters(shards, reading)
	case k.behavior == nil:
		return messages.Errorf(messages.ErrNotFound, "%q is no PE type", k.Signature.Name)
	case m.Kind == messages.Read_PROTOTYPE:
		for _, s := range shards {
			reading.Count += s.population(now)
		}
		reading.Properties = l.properties(k, k.behavior.New(), nil, m.Properties)
	case m.Kind == messages.Read_ELEMENT:
		state, missing := shards[0].find(m.Name, now)
		if reading.Properties = l.properties(k, state, missing, m.Properties); !errors.Is(missing, messages.ErrNotFound) {
			reading.Count = 1
		}
	case m.Kind == messages.Read_QUERY:
		reading.Value, err = scan(k, shards, m, now)
		return cmp.Or(err, messages.CheckPayload("a query's result", len(reading.Value), l.setup.PayloadLimit))
	}
	return nil
}

func (s *shard) population(now int64) int64 {
	count := int64(len(s.entries))
	if s.kind.TTL > 0 {
		for _, e := range s.entries {
			if s.expired(e, now) {
				count--
			}
		}
	}
	return count
}

func (s *shard) find(key string, now int64) (hosting.State, error) {
	e := s.entries[key]
	if e == nil || s.expired(e, now) {
		return nil, messages.Errorf(messages.ErrNotFound, "there is no %s with key %q", s.kind.Signature.Name, key)
	}
	if stored, ok := e.state.(*unreadable); ok {
		return nil, stored.cause
	}
	return e.state, nil
}

func scan(k *kind, shards []*shard, m *messages.Read, now int64) ([]byte, error) {
	var incomplete error
	value, err := k.behavior.Scan(m.Name, m.Argument, func(yield func(string, hosting.State) bool) {
		for _, s := range shards {
			for key, e := range s.entries {
				if stored, ok := e.state.(*unreadable); ok {
					incomplete = stored.cause
				} else if !s.expired(e, now) && !yield(key, e.state) {
					return
				}
			}
		}
	})
	return value, cmp.Or(incomplete, err)
}

func (l *lane) properties(k *kind, state hosting.State, missing error, names []string) (answers []*messages.Property) {
	size := 0
	for _, name := range names {
		value, err := []byte(nil), missing
		if err == nil && int64(size) <= l.setup.PayloadLimit {
			value, err = property(k, state, name)
			size += len(value)
		}
		if tooLarge := messages.CheckPayload("an answer", size, l.setup.PayloadLimit); tooLarge != nil {
			value, err = nil, tooLarge
		}
		answers = append(answers, &messages.Property{Name: name, Value: value, Error: messages.ToError(err)})
	}
	return answers
}

// property keeps a value's type if an any can carry that, and otherwise gives it the shape of its JSON.
func property(k *kind, state hosting.State, name string) (payload []byte, err error) {
	defer recoverInto(&err)
	value, err := k.behavior.Property(state, name)
	if err != nil {
		return nil, err
	}
	values := anyCodec.Coder()
	defer values.Release()
	if payload, err = values.Encode(value); err != nil {
		var text json.RawMessage
		if text, err = json.Marshal(value); err == nil {
			payload, err = values.Encode(text)
		}
	}
	return values.Keep(payload), err
}

func (l *lane) convert(k *kind, m *messages.Read) ([]byte, error) {
	method, known := k.Methods[m.Name]
	switch how := m.Conversion; {
	case how == nil:
	case how.Kind == messages.Conversion_INPUT && known:
		return method.Input.FromJSON(m.Argument)
	case how.Kind == messages.Conversion_RESULT && known:
		return method.Result.ToJSON(m.Argument)
	case how.Kind == messages.Conversion_EVENTS:
		for _, input := range k.Inputs {
			if input.Stream == m.Name {
				return input.Address(l.table, m, l.setup.PayloadLimit), nil
			}
		}
	}
	return nil, fmt.Errorf("%w: PE type %q on this node has no stream or method %q", messages.ErrNotFound, k.Signature.Name, m.Name)
}

// listLetters counts all dead letters, and lists as many as fit, with their events as JSON.
func listLetters(shards []*shard, reading *messages.Reading) {
	size := 0
	for _, s := range shards {
		reading.Count += int64(len(s.letters))
		for _, letter := range s.letters {
			if size >= listingBytes {
				break
			}
			d, _, _ := messages.CutDelivery(letter.Delivery)
			listed := &messages.DeadLetter{
				Id: letter.Id, Shard: s.id, At: letter.At, Error: letter.Error,
				Delivery: messages.AppendDelivery(nil, d.Kind, d.Route, string(d.Key), nil),
			}
			if input, ok := s.kind.Inputs[d.Route]; ok && d.Kind != messages.Timer {
				listed.Stream = input.Stream
				listed.Json, _ = input.ToJSON(d.Payload) // one that JSON cannot show is listed without
			}
			reading.Letters, size = append(reading.Letters, listed), size+listed.SizeVT()
		}
	}
}
