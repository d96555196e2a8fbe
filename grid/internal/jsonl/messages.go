package jsonl

import (
	"encoding/json"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/messages/codec"
)

type message struct {
	ID        string          `json:"id"`
	Procedure string          `json:"procedure"`
	From      actors.Address  `json:"from"`
	To        actors.Address  `json:"to"`
	Flags     actors.Flags    `json:"flags"`
	Attempts  int             `json:"attempts"`
	Argument  json.RawMessage `json:"argument"`
}

// Messages writes a queue's messages as objects. The zero value is ready.
type Messages struct{ writer codec.JSON[message] }

// Encode's text is valid until the next call.
func (w *Messages) Encode(m actors.Message) ([]byte, error) {
	argument, err := m.JSON()
	if err != nil {
		return nil, err
	}
	return w.writer.Encode(message{m.ID, m.Procedure, m.From, m.To, m.Flags, m.Attempts, argument})
}
