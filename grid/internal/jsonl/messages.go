package jsonl

import (
	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/messages/codec"
)

type message struct {
	ID        string         `json:"id"`
	Procedure string         `json:"procedure"`
	From      actors.Address `json:"from"`
	To        actors.Address `json:"to"`
	Flags     actors.Flags   `json:"flags"`
	Attempts  int            `json:"attempts"`
}

// Messages writes a queue's messages as objects. The zero value is ready.
type Messages struct {
	writer codec.JSON[message]
	text   []byte
}

// Encode's text is valid until the next call.
func (w *Messages) Encode(m actors.Message) ([]byte, error) {
	argument, err := m.JSON()
	if err != nil {
		return nil, err
	}
	object, err := w.writer.Encode(message{m.ID, m.Procedure, m.From, m.To, m.Flags, m.Attempts})
	if err != nil {
		return nil, err
	}
	// The argument is compact JSON already, and the encoder would take long to find that out.
	w.text = append(append(w.text[:0], object[:len(object)-1]...), `,"argument":`...)
	w.text = append(append(w.text, argument...), '}')
	return w.text, nil
}
