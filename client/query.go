package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/actors/hosting"
	"github.com/actorgrid/actorgrid/messages"
	"github.com/actorgrid/actorgrid/messages/codec"
)

// Gather asks a query of all PEs of a type, each once, and merges the answers.
// If some shards do not answer, it returns what the others gave with an *IncompleteError.
func Gather[In, Out any](ctx context.Context, c *Client, q *actors.Query[In, Out], in In) (merged Out, err error) {
	s, err := c.sender()
	if err != nil {
		return merged, err
	}
	wire := hosting.Of(q)
	input := wire.Input.Coder()
	defer input.Release()
	argument, err := input.Encode(in)
	if err = cmp.Or(err, messages.CheckPayload("a query's input", len(argument), c.limits.Payload)); err != nil {
		return merged, err
	}
	t, err := s.elementType(ctx, wire.PE, false, func(e *messages.ElementSignature) error { return agree("query", e, wire.Signature, e.Queries) })
	if err != nil {
		return merged, err
	}

	readings, failure := s.read(ctx, t, &messages.Read{Kind: messages.Read_QUERY, Name: wire.Signature.Name, Argument: input.Keep(argument)})
	readings = slices.DeleteFunc(readings, func(r *messages.Reading) bool { return r.Error != nil })
	slices.SortFunc(readings, func(a, b *messages.Reading) int { return cmp.Compare(a.Shards[0], b.Shards[0]) })
	for i, reading := range readings {
		out, err := wire.Output.Decode(reading.Value)
		if err != nil {
			return merged, err
		}
		if i > 0 {
			out = wire.Merge(in, merged, out)
		}
		merged = out
	}
	return merged, failure
}

// Answer has a value or an error for each property that was asked for. Numbers,
// strings, times and the like keep their types; other values have the shape of their JSON.
type Answer struct {
	Node   string
	Values map[string]any
	Errors map[string]error
	// Missing says that QueryPE has found no such PE.
	Missing bool
}

// QueryPrototypes asks each node that has shards of a PE type. The property
// "count" is the number of PEs there; any other is the prototype's own. If some
// shards do not answer, it returns the others' answers with an *IncompleteError.
func (c *Client) QueryPrototypes(ctx context.Context, pe string, properties ...string) ([]Answer, error) {
	readings, err := c.query(ctx, pe, &messages.Read{Kind: messages.Read_PROTOTYPE, Properties: properties})
	byNode, counts := map[string]Answer{}, map[string]int64{}
	for _, reading := range readings {
		answer := answerOf(reading)
		counts[answer.Node] += reading.Count
		for _, name := range properties {
			if strings.EqualFold(name, "count") {
				answer.Values[name] = counts[answer.Node]
				delete(answer.Errors, name)
			}
		}
		byNode[answer.Node] = answer
	}
	return slices.SortedFunc(maps.Values(byNode), func(a, b Answer) int { return cmp.Compare(a.Node, b.Node) }), err
}

// QueryPE reads properties of one PE: its exported fields, and those added with
// Property. If there is no such PE, each property's error is ErrNotFound and none is made.
func (c *Client) QueryPE(ctx context.Context, pe, key string, properties ...string) (Answer, error) {
	if err := messages.CheckKey(key); err != nil {
		return Answer{}, err
	}
	readings, err := c.query(ctx, pe, &messages.Read{Kind: messages.Read_ELEMENT, Name: key, Properties: properties})
	if err != nil {
		return Answer{}, err
	}
	answer := answerOf(readings[0])
	answer.Missing = readings[0].Count == 0
	return answer, nil
}

func (c *Client) query(ctx context.Context, pe string, request *messages.Read) ([]*messages.Reading, error) {
	s, err := c.sender()
	if err != nil {
		return nil, err
	}
	// One answer a node should include a node that has just joined.
	t, err := s.elementType(ctx, pe, request.Kind == messages.Read_PROTOTYPE, nil)
	if err != nil {
		return nil, err
	}
	if t.Signature.Feed {
		return nil, messages.Errorf(messages.ErrNotFound, "%q is no PE type", pe)
	}
	request.Properties = slices.Clone(request.Properties)
	if request.Kind == messages.Read_ELEMENT {
		request.Shards = []uint64{t.ShardOf(request.Name)}
	}
	return s.read(ctx, t, request)
}

var anyCodec, _ = codec.For[any]()

func answerOf(reading *messages.Reading) Answer {
	answer := Answer{Node: reading.Node, Values: map[string]any{}, Errors: map[string]error{}}
	for _, p := range reading.Properties {
		value, err := anyCodec.Decode(p.Value)
		if text, ok := value.(json.RawMessage); ok {
			value, err = fromJSON(text)
		}
		if err = cmp.Or(p.Error.Err(), err); err != nil {
			answer.Errors[p.Name] = err
		} else {
			answer.Values[p.Name] = value
		}
	}
	return answer
}

// fromJSON gives numbers as json.Number, which loses no digit.
func fromJSON(text []byte) (value any, err error) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	err = decoder.Decode(&value)
	return value, err
}
