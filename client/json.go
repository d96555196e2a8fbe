package client

import (
	"context"
	"errors"
	"iter"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/actors/hosting"
	"github.com/actorgrid/actorgrid/messages"
)

// JSONSession is a session whose updates, inputs and results are the text of JSON values.
type JSONSession = Session[[]byte, []byte, []byte]

// OpenJSON is Open for a program that lacks the service's types: the nodes read
// and write the JSON. An input with a field that its type has not fails its
// task. Common may be empty for a service that has no common data.
func OpenJSON(ctx context.Context, c *Client, service string, common []byte, opts ...SessionOption) (*JSONSession, error) {
	return openRaw(ctx, c, &messages.Signature{Name: service}, messages.Format_JSON, common, opts)
}

var rawCodecs = func() hosting.Codecs[[]byte, []byte, []byte, []byte] {
	codecs := hosting.Of(actors.Declare[[]byte, []byte, []byte, []byte]("raw")).Codecs
	return codecs
}()

func openRaw(ctx context.Context, c *Client, service *messages.Signature, format messages.Format, common []byte, opts []SessionOption) (*JSONSession, error) {
	open := c.newOpen(service)
	open.Policy.Format = format
	return openWith(ctx, c, open, rawCodecs, common, opts)
}

// view connects to a durable session beside its attached client. The ID may be empty.
func (c *Client) view(ctx context.Context, name, id string) (*JSONSession, error) {
	d, err := c.claim(nil, name, messages.Durability_VIEW)
	if err != nil {
		return nil, err
	}
	d.open.Session = id
	return start(ctx, d, rawCodecs)
}

// ResultsJSON yields a durable session's uncollected results as JSON, in the order of
// their tasks, and ends when no task is open. It collects none, and leaves the session to its client.
func (c *Client) ResultsJSON(ctx context.Context, name string) iter.Seq2[Result[[]byte], error] {
	return func(yield func(Result[[]byte], error) bool) {
		s, err := c.view(ctx, name, "")
		if err != nil {
			yield(Result[[]byte]{}, err)
			return
		}
		defer s.delegate.end(errSessionClosed)
		s.delegate.mu.Lock()
		stored := s.delegate.stored
		s.delegate.mu.Unlock()
		if stored.Policy.Format == messages.Format_JSON {
			s.delegate.storedResults(ctx, s.output, true)(yield)
			return
		}
		// Only a node with the service knows the type of its results. It needs no more than a moment of a slot.
		stored.Service.Version = ""
		renderer, err := openRaw(ctx, c, stored.Service, messages.Format_RENDER, nil, []SessionOption{Priority(int(stored.Policy.Priority) + 1)})
		if err != nil {
			yield(Result[[]byte]{}, err)
			return
		}
		defer renderer.delegate.end(errSessionClosed)
		render(ctx, s, renderer, yield)
	}
}

// render yields the results of s with the values that the renderer makes of theirs.
func render(ctx context.Context, s, renderer *JSONSession, yield func(Result[[]byte], error) bool) {
	type outcome struct {
		Result[[]byte]
		err error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	originals := make(chan outcome, maxWindow)
	payloads := func(send func([]byte) bool) {
		for result, err := range s.delegate.storedResults(ctx, s.output, true) {
			select {
			case originals <- outcome{result, err}:
			case <-ctx.Done():
				return
			}
			if !send(result.Value) {
				return
			}
		}
	}
	for rendered, err := range renderer.Map(ctx, payloads) {
		failure, ofTask := errors.AsType[*TaskError](err)
		if err != nil && !ofTask {
			yield(Result[[]byte]{}, err)
			return
		}
		o := <-originals
		o.Value = nil
		if o.err == nil && ofTask {
			failure.Index, o.err = o.Index, failure
		} else if o.err == nil {
			o.Value = rendered.Value
		}
		if !yield(o.Result, o.err) {
			return
		}
	}
}
