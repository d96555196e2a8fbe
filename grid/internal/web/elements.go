package web

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"

	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/grid/internal/jsonl"
)

// borrowing gives use a client of its own, and returns once what that has sent has taken effect.
func (s *Server) borrowing(ctx context.Context, use func(*client.Client) error) error {
	c, err := s.config.Clients.Borrow(ctx)
	if err != nil {
		return err
	}
	failure := use(c)
	if err := s.config.Clients.Return(ctx, c); err != nil {
		return err // and not the failure, which would say that the lines before it are safe
	}
	return failure
}

func (s *Server) emit(x *exchange) error {
	settle, err := x.flag("settle")
	if err = cmp.Or(x.parameters("settle"), err); err != nil {
		return err
	}
	var reply struct {
		Emitted int `json:"emitted"`
	}
	err = s.borrowing(x.ctx, func(c *client.Client) (err error) {
		if reply.Emitted, err = jsonl.Emit(x.ctx, c, x.request.PathValue("stream"), s.linesOf(x)); err == nil && settle {
			err = c.Settle(x.ctx)
		}
		return err
	})
	return x.reply(reply, err)
}

func (s *Server) subscribe(x *exchange) error {
	events, err := s.config.Clients.Shared.SubscribeJSON(x.ctx, x.request.PathValue("stream"))
	if err = cmp.Or(x.parameters(), err); err != nil {
		return err
	}
	x.stream()
	x.flush(false) // so that the client knows that it has subscribed
	for event, err := range events {
		if err == nil {
			err = x.line(event)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Server) query(x *exchange) error {
	if err := x.parameters("key", "property"); err != nil {
		return err
	}
	if !x.query.Has("property") {
		return errors.New("name at least one property, as in ?property=count")
	}
	var key *string
	if x.query.Has("key") {
		key = new(x.query.Get("key"))
	}
	return x.reply(jsonl.Query(x.ctx, s.config.Clients.Shared, x.request.PathValue("pe"), key, x.query["property"]))
}

func (s *Server) ask(x *exchange) error {
	input, err := x.document(s.payload())
	if errors.Is(err, jsonl.ErrEmpty) {
		input, err = []byte("null"), nil
	}
	if err = cmp.Or(x.parameters("key"), err); err != nil {
		return err
	}
	if !x.query.Has("key") {
		return errors.New("name the PE, as in ?key=alice")
	}
	r := x.request
	output, err := s.config.Clients.Shared.AskJSON(x.ctx, r.PathValue("pe"), r.PathValue("method"), x.query.Get("key"), input,
		client.IdempotencyKey(r.Header.Get("Idempotency-Key")))
	return x.reply(json.RawMessage(output), err)
}
