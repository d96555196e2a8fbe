package web

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/actors/wire"
	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/grid/internal/jsonl"
)

const (
	// listenerLife is how long a listener lasts without a request. What it has not confirmed then goes to another.
	listenerLife = time.Minute
	batchBytes   = 4 << 20
)

func (s *Server) listQueues(x *exchange) error {
	queues, err := s.config.Clients.Shared.Queues(x.ctx)
	return x.reply(queues, cmp.Or(x.parameters(), err))
}

func (x *exchange) messageFlags() (set actors.Flags, err error) {
	if text := x.query.Get("flags"); text != "" {
		number, err := strconv.ParseUint(text, 10, 64)
		if set = actors.Flags(number); err != nil {
			return 0, fmt.Errorf("parameter flags is %q and must be a number", text)
		}
	}
	for name, flag := range map[string]actors.Flags{"live": actors.Live, "priority": actors.Priority} {
		on, flagErr := x.flag(name)
		if err = cmp.Or(err, flagErr); on {
			set |= flag
		}
	}
	return set, err
}

func (s *Server) post(x *exchange) error {
	var expiry duration
	flags, flagsErr := x.messageFlags()
	procedure, err := wire.JSONProcedure(x.query.Get("procedure"))
	if err = cmp.Or(x.parameters("procedure", "instance", "from", "expiry", "live", "priority", "flags"), flagsErr, err); err == nil && x.query.Has("expiry") {
		err = expiry.UnmarshalText([]byte(x.query.Get("expiry")))
	}
	if err != nil {
		return err
	}
	if expiry > 0 {
		procedure = procedure.Expiring(time.Duration(expiry))
	}
	ctx := client.PostingAs(x.ctx, actors.Address{Queue: x.query.Get("from")})
	to := actors.Address{Queue: x.request.PathValue("queue"), Instance: x.query.Get("instance")}
	var reply struct {
		Posted int `json:"posted"`
	}
	err = s.borrowing(ctx, func(c *client.Client) (err error) {
		reply.Posted, err = jsonl.Each(s.linesOf(x), "messages before it are posted", func(text []byte) error {
			return client.Send(ctx, c, to, procedure, text, flags)
		})
		return err
	})
	if err == nil && reply.Posted == 0 {
		err = errors.New("the body has no line; a message without an argument is null")
	}
	return x.reply(reply, err)
}

// listener hands out messages in batches. A batch counts as handled when the next request confirms it, since a response may be lost.
type listener struct {
	*client.Listener
	// endWait ends the wait of the request that has the turn, if any.
	endWait atomic.Pointer[context.CancelFunc]
	// closers are the requests that wait for the turn to close it. No other may wait for messages meanwhile.
	closers atomic.Int32
	turn    chan struct{} // guards the rest

	writer jsonl.Messages
	number uint64
	batch  [][]byte
	bytes  int
	room   int
}

func (l *listener) close() error { return l.Close() }

func (l *listener) stopWaiting() {
	if endWait := l.endWait.Load(); endWait != nil {
		(*endWait)()
	}
}

func (l *listener) take(_ context.Context, m actors.Message) error {
	text, err := l.writer.Encode(m)
	if err != nil {
		return err
	}
	if l.batch, l.bytes = append(l.batch, bytes.Clone(text)), l.bytes+len(text); len(l.batch) >= l.room || l.bytes >= batchBytes {
		l.stopWaiting()
	}
	return nil
}

type listenerRequest struct {
	Queue     string `json:"queue"`
	Group     string `json:"group"`
	Exclusive bool   `json:"exclusive"`
}

func (s *Server) openListener(x *exchange) error {
	request, err := x.decode[listenerRequest](noValue)
	if err = cmp.Or(x.parameters(), err); err != nil {
		return err
	}
	options := []client.ListenOption{client.Confirming()}
	if request.Group != "" {
		options = append(options, client.Group(request.Group))
	}
	if request.Exclusive {
		options = append(options, client.Exclusive())
	}
	l := &listener{turn: make(chan struct{}, 1)}
	l.Listener = s.config.Clients.Shared.Listener(actors.Fallback(l.take))
	if err := l.Listen(x.ctx, request.Queue, options...); err != nil {
		_ = l.close() // it has handled nothing
		return err
	}
	id, err := s.listeners.add(l)
	return x.reply(opened{id}, err)
}

// confirmation is the part of a request that names the last batch that the client has dealt with.
type confirmation struct {
	Handled uint64 `json:"handled"`
}

type receiveRequest struct {
	confirmation
	Max  int      `json:"max"`
	Wait duration `json:"wait"`
}

// withListener gives use a listener to itself, after confirming its last batch if the client has.
func (s *Server) withListener(x *exchange, confirmed confirmation, use func(*listener) error) error {
	l, done, err := s.listeners.use(x.request.PathValue("listener"))
	if err != nil {
		return err
	}
	defer done()
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-x.ctx.Done():
		return x.ctx.Err()
	}
	if confirmed.Handled > l.number {
		return fmt.Errorf("batch %d cannot be handled, since the last is %d", confirmed.Handled, l.number)
	}
	if confirmed.Handled == l.number {
		l.Confirm()
		l.batch, l.bytes = nil, 0
	}
	return use(l)
}

func (s *Server) receive(x *exchange) error {
	request, err := x.decode[receiveRequest](noValue)
	if err = cmp.Or(x.parameters(), err); err != nil {
		return err
	}
	if request.Max < 0 {
		return fmt.Errorf("max is %d and must be positive", request.Max)
	}
	return s.withListener(x, request.confirmation, func(l *listener) error {
		if len(l.batch) == 0 {
			if err := l.fill(x.ctx, request); err != nil {
				return err
			}
		}
		text := fmt.Appendf(nil, `{"batch":%d,"messages":[`, l.number)
		writeText(x.w, http.StatusOK, append(append(text, bytes.Join(l.batch, []byte(","))...), "]}\n"...))
		return nil
	})
}

func (l *listener) fill(ctx context.Context, request receiveRequest) error {
	filling, full := context.WithCancel(ctx)
	defer full()
	l.room = cmp.Or(request.Max, 1000)
	if l.endWait.Store(&full); l.closers.Load() > 0 {
		full()
	}
	_, err := l.Wait(filling, client.Filter{}, time.Duration(request.Wait))
	if len(l.batch) > 0 {
		l.number++
		return nil
	}
	if filling.Err() != nil {
		return ctx.Err()
	}
	return err
}

func (s *Server) closeListener(x *exchange) error {
	request, err := x.decode[confirmation](noValue)
	if err = cmp.Or(x.parameters(), err); err != nil {
		return err
	}
	id := x.request.PathValue("listener")
	if l, done, err := s.listeners.use(id); err == nil {
		l.closers.Add(1)
		defer l.closers.Add(-1)
		l.stopWaiting()
		done()
	}
	return x.reply(struct{}{}, s.withListener(x, request, func(*listener) error { return s.listeners.remove(id) }))
}
