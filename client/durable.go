package client

import (
	"context"
	"errors"
	"iter"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/actors/hosting"
	"github.com/actorgrid/actorgrid/messages"
	"github.com/actorgrid/actorgrid/messages/codec"
)

var errNotDurable = errors.New("the session is not durable; open it with client.Durable")

// Attach finds a durable session by its name, and takes it from any other
// client. It has the options that it was opened with, and its tasks are numbered on.
func Attach[C, U, In, Out any](ctx context.Context, c *Client, s *actors.Service[C, U, In, Out], name string) (*Session[U, In, Out], error) {
	signature, codecs := hosting.Of(s).Signature(), hosting.Of(s).Codecs
	d, err := c.claim(signature, name, messages.Durability_ATTACH)
	if err != nil {
		return nil, err
	}
	return start(ctx, d, codecs)
}

func (c *Client) claim(service *messages.Signature, name string, access messages.Durability_Access) (*delegate, error) {
	if err := messages.CheckName("durable session", name); err != nil {
		return nil, err
	}
	d := c.newDelegate(&messages.Open{Service: service, Durable: &messages.Durability{Name: name, Access: access}})
	d.open.Session = ""
	return d, nil
}

// Detach leaves a durable session to the grid. It returns nil once all that was
// submitted is stored. Futures and loops that still wait end with ErrClosed.
func (s *Session[U, In, Out]) Detach(ctx context.Context) error {
	if s.delegate.durable == nil {
		return errNotDurable
	}
	return s.delegate.leave(ctx, messages.Close_KEEP)
}

// Flush returns once all that was submitted to a durable session is stored.
func (s *Session[U, In, Out]) Flush(ctx context.Context) error {
	if s.delegate.durable == nil {
		return errNotDurable
	}
	return s.delegate.awaitStored(ctx)
}

// Abort cancels the open tasks, and discards the session with its results.
func (s *Session[U, In, Out]) Abort(ctx context.Context) error {
	if s.delegate.durable == nil {
		return s.Close(ctx)
	}
	d := s.delegate
	err := d.leave(ctx, messages.Close_DISCARD)
	if err == nil || d.ctx.Err() == nil || errors.Is(context.Cause(d.ctx), ErrClosed) {
		return err
	}
	// The session has failed this client, for example since its service cannot be entered, but is still stored.
	if err := d.client.discard(ctx, d.durable.claim.Name, d.open.Session); !errors.Is(err, ErrNotFound) {
		return err
	}
	return nil
}

// discard aborts a durable session without attaching to it. The ID spares a successor of the same name.
func (c *Client) discard(ctx context.Context, name, id string) error {
	s, err := c.view(ctx, name, id)
	if err != nil {
		return err
	}
	defer s.delegate.end(errSessionClosed)
	return s.delegate.leave(ctx, messages.Close_DISCARD)
}

// Results yields a durable session's results that have not been collected, as they
// come, and ends when no task is open. A result is collected, and deleted, once the
// loop's body has returned from it; so it is by Map, Call and Future.Wait. If
// the program dies, the last few that it has seen may be yielded again.
func (s *Session[U, In, Out]) Results(ctx context.Context) iter.Seq2[Result[Out], error] {
	return s.delegate.storedResults(ctx, s.output, false)
}

// storedResults collects them, or with peek leaves them and goes by index.
func (d *delegate) storedResults[Out any](ctx context.Context, outputs *codec.Codec[Out], peek bool) iter.Seq2[Result[Out], error] {
	return func(yield func(Result[Out], error) bool) {
		if d.durable == nil {
			yield(Result[Out]{}, errNotDurable)
			return
		}
		if !d.durable.fetching.TryLock() {
			yield(Result[Out]{}, errors.New("another loop is reading the session's results"))
			return
		}
		defer d.durable.fetching.Unlock()
		output := outputs.Coder()
		defer output.Release()

		request, wanted := &messages.Fetch{InOrder: peek}, true
		var err error
		for wanted && err == nil {
			var answers []answer
			answers, err = d.fetch(ctx, request)
			if len(answers) == 0 {
				break
			}
			for _, a := range answers {
				for index, packed := a.span.First, a.span.Packed; index < a.span.End() && wanted && ctx.Err() == nil && d.ctx.Err() == nil; index++ {
					var result Result[Out]
					var failure error
					packed, failure = result.decode(output, index, a, packed)
					wanted = yield(result, failure)
					if peek {
						request.From = index + 1
					} else {
						d.collect(index, 1)
					}
				}
			}
		}
		if err == nil {
			err = d.awaitStored(ctx)
		}
		if err != nil && wanted {
			yield(Result[Out]{}, err)
		}
	}
}
