package jsonl

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/actorgrid/actorgrid/client"
)

// Answer is a client.Answer with each value as JSON. A property is in one of its maps.
type Answer struct {
	Node   string                     `json:"node"`
	Values map[string]json.RawMessage `json:"values"`
	Errors map[string]string          `json:"errors"`
	// Missing says that there is no such PE, as its errors do too.
	Missing bool `json:"-"`
}

// Query asks one PE, or without a key the prototypes. With an error it still returns the answers that have come.
func Query(ctx context.Context, c *client.Client, pe string, key *string, properties []string) ([]Answer, error) {
	if key == nil {
		answers, err := c.QueryPrototypes(ctx, pe, properties...)
		return encodeAnswers(answers, properties), err
	}
	answer, err := c.QueryPE(ctx, pe, *key, properties...)
	if err != nil {
		return nil, err
	}
	return encodeAnswers([]client.Answer{answer}, properties), nil
}

func encodeAnswers(answers []client.Answer, properties []string) (encoded []Answer) {
	for _, answer := range answers {
		entry := Answer{Node: answer.Node, Missing: answer.Missing, Values: map[string]json.RawMessage{}, Errors: map[string]string{}}
		for _, name := range properties {
			value, err := json.Marshal(answer.Values[name])
			if err = errors.Join(answer.Errors[name], err); err != nil {
				entry.Errors[name] = err.Error()
			} else {
				entry.Values[name] = value
			}
		}
		encoded = append(encoded, entry)
	}
	return encoded
}
