package client

import (
	"context"
	"sync/atomic"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/actors/hosting"
	"github.com/actorgrid/actorgrid/cluster/blobs"
	"github.com/actorgrid/actorgrid/messages"
	"github.com/actorgrid/actorgrid/messages/codec"
)

// Session runs tasks of one service against one set of common data. All its
// methods are safe for concurrent use, and a value that is passed to one may
// be changed as soon as the method returns.
type Session[U, In, Out any] struct {
	delegate *delegate
	update   *codec.Codec[U]
	input    *codec.Codec[In]
	output   *codec.Codec[Out]
}

// Open starts a session of service s with its common data. The session lasts
// until it or the client is closed; ctx bounds only the opening.
func Open[C, U, In, Out any](ctx context.Context, c *Client, s *actors.Service[C, U, In, Out], common C, opts ...SessionOption) (*Session[U, In, Out], error) {
	signature, codecs := hosting.Of(s).Signature(), hosting.Of(s).Codecs
	return openWith(ctx, c, c.newOpen(signature), codecs, common, opts)
}

func openWith[C, U, In, Out any](
	ctx context.Context, c *Client, open *messages.Open, codecs hosting.Codecs[C, U, In, Out], common C, opts []SessionOption,
) (*Session[U, In, Out], error) {
	if err := configure(open, opts); err != nil {
		return nil, err
	}
	payload, err := c.encodeData(ctx, codecs.Common, common)
	if err != nil {
		return nil, err
	}
	open.Common = blobs.Describe(payload)
	d := c.newDelegate(open)
	d.keep(0, open.Common, payload)
	return start(ctx, d, codecs)
}

func start[C, U, In, Out any](ctx context.Context, d *delegate, codecs hosting.Codecs[C, U, In, Out]) (*Session[U, In, Out], error) {
	if err := d.connect(ctx); err != nil {
		return nil, err
	}
	return &Session[U, In, Out]{delegate: d, update: codecs.Update, input: codecs.Input, output: codecs.Output}, nil
}

// encodeData makes the client's own copy of common data or an update, unless it is past the limit.
func (c *Client) encodeData[T any](ctx context.Context, data *codec.Codec[T], value T) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	coder := data.Coder()
	defer coder.Release()
	payload, err := coder.Encode(value)
	if err == nil {
		err = messages.CheckCommonData(int64(len(payload)), c.limits.CommonData)
	}
	if err != nil {
		return nil, err
	}
	return coder.Keep(payload), nil
}

// Result is a task's value and where it came from.
type Result[Out any] struct {
	Index    int64 // position in Map's input; otherwise in the session. Set on failure too
	Value    Out
	Node     string
	Version  uint64 // of the common data that the task saw; 0 is the initial data
	Attempts int    // 1, plus each retry and each crash of a worker that was running it
}

// decode fills in the result of the task of an answer that packed starts with, and returns the rest.
func (r *Result[Out]) decode(output *codec.Coder[Out], index int64, a answer, packed []byte) (rest []byte, err error) {
	r.Index, r.Node, r.Version, r.Attempts = index, a.node, a.span.Version, int(a.span.Attempts)
	if a.span.Error != nil {
		return nil, taskError(index, a, a.span.Error.Err())
	}
	payload, rest := messages.Unpack(packed)
	if r.Value, err = output.Decode(payload); err != nil {
		return rest, taskError(index, a, err)
	}
	return rest, nil
}

// Call runs one task and waits for it. If ctx ends first, the task is cancelled.
func (s *Session[U, In, Out]) Call(ctx context.Context, in In) (Out, error) {
	f, err := s.Submit(ctx, in)
	if err != nil {
		var none Out
		return none, err
	}
	result, err := f.Wait(ctx)
	if err != nil {
		f.Cancel()
	}
	return result.Value, err
}

// Submit queues one task. It waits only while the client holds too much
// unanswered work; ctx bounds that wait, not the task.
func (s *Session[U, In, Out]) Submit(ctx context.Context, in In) (*Future[Out], error) {
	input := s.input.Coder()
	defer input.Release()
	payload, err := s.encode(input, in)
	if err != nil {
		return nil, err
	}
	f := &Future[Out]{delegate: s.delegate, output: s.output}
	if err := s.delegate.submit(ctx, payload, owner{future: &f.future}); err != nil {
		return nil, err
	}
	return f, nil
}

func (s *Session[U, In, Out]) encode(input *codec.Coder[In], in In) ([]byte, error) {
	payload, err := input.Encode(in)
	if err != nil {
		return nil, err
	}
	return payload, messages.CheckPayload("a task's input", len(payload), s.delegate.client.limits.Payload)
}

// Update adds u to the common data, and returns the new version once the grid
// has logged it. Tasks that have not started see it too, unless the session is
// Pinned. If ctx ends during that wait, the version is returned with the error
// and the update still takes effect.
func (s *Session[U, In, Out]) Update(ctx context.Context, u U) (version uint64, err error) {
	return s.change(ctx, u, false)
}

// Replace is Update that first discards all earlier updates: tasks then see
// the initial data, u, and later updates.
func (s *Session[U, In, Out]) Replace(ctx context.Context, u U) (version uint64, err error) {
	return s.change(ctx, u, true)
}

func (s *Session[U, In, Out]) change(ctx context.Context, u U, replace bool) (uint64, error) {
	payload, err := s.delegate.client.encodeData(ctx, s.update, u)
	if err != nil {
		return 0, err
	}
	return s.delegate.update(ctx, payload, replace)
}

// Progress counts a session's tasks. Those that are in none of the last three are waiting.
type Progress struct {
	Submitted int64 `json:"submitted"`
	Running   int64 `json:"running"` // by the slots that the session holds
	Done      int64 `json:"done"`
	Failed    int64 `json:"failed"` // or cancelled
}

// Progress returns the counts so far.
func (s *Session[U, In, Out]) Progress() Progress { return s.delegate.progress() }

// Close cancels the open tasks, which fail with ErrClosed, and frees the
// session's instances and data. It does so even when ctx is already done; ctx
// bounds only the wait for the grid to confirm.
//
// A durable session that has open tasks or uncollected results is kept, as by Detach.
func (s *Session[U, In, Out]) Close(ctx context.Context) error {
	if s.delegate.durable != nil {
		return s.delegate.leave(ctx, messages.Close_KEEP_UNLESS_EMPTY)
	}
	s.delegate.end(errSessionClosed)
	s.delegate.awaitStop(ctx)
	return nil
}

// Future is a submitted task.
type Future[Out any] struct {
	future
	output *codec.Codec[Out]
}

// future is the part of a Future that the delegate fills in. It is small, since a program may hold millions.
type future struct {
	delegate *delegate
	index    int64
	answer   atomic.Pointer[answer]
	offset   int // of its payload in the answer
	changed  signal
}

func (f *future) answered() bool { return f.answer.Load() != nil }

// Wait returns the task's result, as often as it is called; large byte slices in
// it are then the same ones. If ctx ends first, the task goes on.
func (f *Future[Out]) Wait(ctx context.Context) (result Result[Out], err error) {
	if err := f.delegate.await(ctx, &f.changed, f.answered); err != nil {
		return Result[Out]{Index: f.index}, err
	}
	f.delegate.collect(f.index, 1)
	a := f.answer.Load()
	output := f.output.Coder()
	defer output.Release()
	_, err = result.decode(output, f.index, *a, a.span.Packed[f.offset:])
	return result, err
}

// Cancel withdraws the task, or cancels its context if it is running. Unless
// it has finished already, Wait then returns an error that is context.Canceled.
func (f *Future[Out]) Cancel() {
	f.delegate.withdraw(func() []*messages.Range { return []*messages.Range{{First: f.index, Count: 1}} })
}
