package jsonl

import (
	"context"
	"io"

	"github.com/actorgrid/actorgrid/client"
)

// emitBytes is large because workers idle at the end of each batch.
const emitBytes = 6 << 20

// Emit sends an event for each line, and returns how many it has. It does not flush.
func Emit(ctx context.Context, c *client.Client, stream string, input io.Reader) (emitted int, err error) {
	if _, err := c.EmitJSON(ctx, stream); err != nil { // a wrong name should not wait for input
		return 0, err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	intake := NewIntake[Line](emitBytes)
	go func() {
		defer intake.Close()
		for l := range Lines(input) {
			l.Text = intake.Keep(l.Text)
			if !intake.Add(ctx, l, len(l.Text)) {
				return
			}
		}
	}()

	const done = "events before it are emitted"
	var texts [][]byte
	for lines := range intake.Batches(ctx) {
		texts = texts[:0]
		for _, l := range lines {
			if l.Err == nil {
				texts = append(texts, l.Text)
			}
		}
		count, err := c.EmitJSON(ctx, stream, texts...)
		emitted += count
		if count < len(lines) && err == nil {
			err = lines[count].Err
		}
		if err != nil && count < len(lines) {
			return emitted, &LineError{Line: lines[count].Number, Before: emitted, Done: done, Err: err}
		}
		if err != nil {
			return emitted, err
		}
	}
	return emitted, ctx.Err()
}
