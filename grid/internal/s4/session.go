package s4

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/grid/internal/jsonl"
)

const (
	// precedence is how long a session waits for what came before it to settle.
	precedence = 2 * time.Second
	// quiet is how long a connection must have had nothing to read for all that it sent earlier to have come.
	quiet     = 2 * time.Millisecond
	retryTime = 500 * time.Millisecond
)

// session is a driver's second connection. One goroutine reads it, one acts on what has been read, and one writes.
type session struct {
	adapter *Adapter
	conn    net.Conn
	terms
	out      *outbox
	finished chan struct{} // closed when all that it has sent has taken effect

	waitingSince atomic.Int64 // for bytes, in Unix nanoseconds; 0 while it is not
	unhandled    atomic.Int64 // envelopes

	// Its client is borrowed for its first event. Others lock it to wait for those.
	mu        sync.RWMutex
	client    *client.Client
	unsettled atomic.Bool

	streams map[string]bool // that it has sent to
}

func newSession(a *Adapter, conn net.Conn) *session {
	return &session{adapter: a, conn: conn, out: newOutbox(conn), finished: make(chan struct{}), streams: map[string]bool{}}
}

func (s *session) Read(p []byte) (int, error) {
	s.waitingSince.Store(time.Now().UnixNano())
	defer s.waitingSince.Store(0)
	return s.conn.Read(p)
}

func (s *session) serve(reader *bufio.Reader) {
	a := s.adapter
	_ = s.conn.SetDeadline(time.Time{})
	s.out.send(appendFrame(nil, accepted))
	a.mu.Lock()
	closing := a.conns == nil
	a.setSessions(append(slices.Clone(a.sessions), s))
	a.mu.Unlock()
	defer s.finish()
	if closing {
		return
	}
	if s.readMode == "select" || s.readMode == "all" {
		a.subscribe(a.ctx, true) // before the client hears that it is connected
	}
	a.running.Go(s.out.run)
	if !s.writes { // S4 reads no more, so it does not hear a goodbye either
		_, _ = io.Copy(io.Discard, reader)
		return
	}

	intake := jsonl.NewIntake[envelope]()
	a.running.Go(func() {
		defer intake.Close()
		for {
			frame, err := readFrame(reader)
			if errors.Is(err, errFrameTooLong) {
				a.warn("closing an S4 client's connection", "error", err)
			}
			if err != nil || len(frame) == 0 {
				return
			}
			if s.unhandled.Add(1); !intake.Add(a.ctx, parseEnvelope(frame), len(frame)) {
				return
			}
		}
	})
	for batch := range intake.Batches(a.ctx) {
		s.handle(batch)
		s.unhandled.Add(-int64(len(batch)))
	}
}

func (s *session) finish() {
	a := s.adapter
	s.out.finish(a.ctx)
	s.settle(a.ctx)
	s.mu.Lock()
	if s.client != nil {
		s.insist(func() error { return s.client.Flush(a.ctx) })
		_ = a.clients.Return(a.ctx, s.client) // insist has said why it cannot flush
		s.client = nil
	}
	s.mu.Unlock()
	_ = s.conn.Close()
	a.mu.Lock()
	a.setSessions(slices.DeleteFunc(slices.Clone(a.sessions), func(other *session) bool { return other == s }))
	a.mu.Unlock()
	close(s.finished)
}

// insist tries until the adapter stops, since the protocol has no way to tell a client of a failure.
func (s *session) insist(try func() error) bool {
	for ctx := s.adapter.ctx; ctx.Err() == nil; {
		err := try()
		if err == nil {
			return true
		}
		s.adapter.warn("an S4 client's events wait for the grid", "error", err)
		select {
		case <-time.After(retryTime):
		case <-ctx.Done():
		}
	}
	return false
}

// settle waits, for a while, for all that the session's events have caused.
func (s *session) settle(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, precedence)
	defer cancel()
	if !s.mu.TryRLock() { // it is finishing, and has settled
		return
	}
	defer s.mu.RUnlock()
	if s.client != nil && s.unsettled.Load() {
		_ = s.client.Settle(ctx) // what is late only comes out of order, as it could in S4
	}
}

// followOthers lets what earlier sessions have sent take effect. Injectors exit
// without waiting, and the next one expects to come after them.
func (s *session) followOthers() {
	a := s.adapter
	ctx, cancel := context.WithTimeout(a.ctx, precedence)
	defer cancel()
	a.mu.Lock()
	earlier := a.sessions[:slices.Index(a.sessions, s)]
	a.mu.Unlock()
	for _, other := range earlier {
		for other.writes && !other.caughtUp() && ctx.Err() == nil {
			time.Sleep(quiet)
		}
		other.settle(ctx)
	}
}

func (s *session) caughtUp() bool {
	select {
	case <-s.finished:
		return true
	default:
		since := s.waitingSince.Load()
		return since != 0 && time.Since(time.Unix(0, since)) >= quiet && s.unhandled.Load() == 0
	}
}

// handle keeps requests in their place among the events. The first event for a
// stream waits for those before it too, which may be on their way to the same PEs by another path.
func (s *session) handle(batch []envelope) {
	from := 0
	for i, e := range batch {
		if s.streams[e.stream] && !e.isRequest() {
			continue
		}
		s.inject(batch[from:i])
		if from = i; len(s.streams) == 0 {
			s.followOthers()
		}
		if e.isRequest() || len(s.streams) < maxStreams {
			s.settle(s.adapter.ctx)
			s.unsettled.Store(false)
		}
		if len(s.streams) < maxStreams {
			s.streams[e.stream] = true
		}
		if e.isRequest() && e.fault == nil {
			if batch[i].fault = s.answer(e); batch[i].fault == nil {
				from++
			}
		}
	}
	s.inject(batch[from:])
}

// maxStreams bounds what a session remembers of them.
const maxStreams = 256

func (s *session) inject(envelopes []envelope) {
	a := s.adapter
	if len(envelopes) == 0 || !s.insist(s.borrow) {
		return
	}
	s.unsettled.Store(true)
	a.Events.Add(int64(len(envelopes)))
	var catalog client.Catalog
	s.insist(func() (err error) {
		catalog, err = a.types(a.ctx, false)
		return err
	})

	events, sources := make([]client.Injected, 0, len(envelopes)), make([]*envelope, 0, len(envelopes))
	for i := range envelopes {
		e := &envelopes[i]
		if class := catalog.Streams[e.stream].Class; e.fault == nil && class != "" && !sameClass(class, e.class) {
			e.fault = fmt.Errorf("its class is %q, and that of the stream is %q", e.class, class)
		}
		if e.fault != nil {
			s.reject(e, e.fault)
			continue
		}
		events, sources = append(events, client.Injected{Stream: e.stream, JSON: []byte(e.object), Keyless: e.keyless}), append(sources, e)
	}
	s.insist(func() error {
		done, err := s.client.Inject(a.ctx, events, func(i int, cause error) { s.reject(sources[i], cause) })
		events, sources = events[done:], sources[done:]
		return err
	})
}

func (s *session) borrow() error {
	if s.client != nil {
		return nil
	}
	c, err := s.adapter.clients.Borrow(s.adapter.ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.client = c
	return err
}

func (s *session) reject(e *envelope, cause error) {
	a := s.adapter
	a.Rejected.Add(1)
	a.warn("what an S4 client has sent goes to the dead letters", "stream", e.stream, "error", cause, "so_far", a.Rejected.Load())
	s.insist(func() error {
		return s.client.Reject(a.ctx, client.Injected{Stream: e.stream, JSON: []byte(e.object)}, cause)
	})
}
