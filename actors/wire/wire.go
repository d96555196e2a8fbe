// Package wire makes the values of package actors that only the grid's own packages need. Programs need nothing in it.
package wire

import (
	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/actors/hosting"
	"github.com/actorgrid/actorgrid/messages"
)

// Receive makes m the Message of an envelope. It keeps head, which must not change.
func Receive(m *actors.Message, queue string, head *messages.Head, argument []byte) {
	*m = actors.Message{
		Procedure: head.Procedure, Flags: actors.Flags(head.Flags), Attempts: 1,
		From: actors.Address{Queue: head.FromQueue, Instance: head.FromInstance}, To: actors.Address{Queue: queue, Instance: head.Instance},
	}
	*hosting.Of(m) = hosting.Argument{Head: head, Payload: argument}
}

// JSONProcedure is a procedure whose argument is the text of a JSON value. A handler reads that as its own type.
func JSONProcedure(name string) (*actors.Procedure[[]byte], error) {
	if err := messages.CheckName("procedure", name); err != nil {
		return nil, err
	}
	p := actors.NewProcedure[[]byte](name)
	hosting.Of(p).Encoding = messages.JSON
	return p, nil
}

// Notice is the envelope of a session's notice.
func Notice(p *actors.Procedure[actors.Notice], queue string, notice actors.Notice, flags ...actors.Flags) []byte {
	// It is within every limit.
	envelope, _ := hosting.Envelope(nil, hosting.Of(p), hosting.Address{}, hosting.Address{Queue: queue}, notice, flags, messages.DefaultPayloadLimit)
	return envelope
}
