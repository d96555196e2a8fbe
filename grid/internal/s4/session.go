package s4

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/actorgrid/actorgrid/actors/hosting"
	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/grid/internal/jsonl"
)

const (
	retryTime   = 500 * time.Millisecond
	intakeBytes = 2 << 20
)

var errReadOnly = errors.New("its session has writeMode disabled")

// session is a driver's second connection. One goroutine reads it, one acts on what has been read, and one writes.
type session struct {
	adapter *Adapter
	conn    net.Conn
	socket  syscall.RawConn // beneath conn, if it has one
	terms
	out      *outbox
	finished chan struct{} // closed when all that it has sent has taken effect

	progress
	ousted bool                          // it has had to make room; under the adapter's lock
	client atomic.Pointer[client.Client] // borrowed for its first event

	begun   bool            // it has followed the others
	streams map[string]bool // of the grid, that it has sent to
}

func newSession(a *Adapter, conn net.Conn) *session {
	s := &session{adapter: a, conn: conn, out: newOutbox(conn), finished: make(chan struct{}), streams: map[string]bool{}}
	if tcp, is := conn.(*net.TCPConn); is {
		s.socket, _ = tcp.SyscallConn() // which fails only for a zero TCPConn
	}
	return s
}

func (s *session) serve(reader *bufio.Reader) {
	a := s.adapter
	a.mu.Lock()
	closing := a.conns == nil
	a.mu.Unlock()
	defer s.finish()
	if !closing && (s.readMode == "select" || s.readMode == "all") {
		a.subscribe(a.ctx, true) // before the client hears that it is connected
	}
	if a.running.Go(s.out.run); closing {
		return
	}

	intake := jsonl.NewIntake[envelope](intakeBytes)
	a.running.Go(func() { s.receive(reader, intake) })
	for batch := range intake.Batches(a.ctx) {
		s.handle(batch)
		s.handled.Add(int64(len(batch)))
	}
}

func (s *session) receive(reader *bufio.Reader, intake *jsonl.Intake[envelope]) {
	defer intake.Close()
	defer s.ended.Store(true)
	add := func(e envelope, size int) bool {
		s.received.Add(1)
		return intake.Add(s.adapter.ctx, e, size)
	}
	for {
		frame, err := readFrame(reader)
		if errors.Is(err, errFrameTooLong) {
			add(envelope{fault: err}, 0)
		}
		if err != nil || (len(frame) == 0 && s.writes) { // S4 does not hear the goodbye of one that cannot write
			return
		}
		if len(frame) == 0 {
			continue
		}
		e := parseEnvelope(frame)
		if !s.writes {
			e.fault = errReadOnly
		}
		if !errors.Is(e.fault, errBlank) && !add(e, len(frame)) {
			return
		}
	}
}

// finish closes the connection last, so that a client that waits for that knows that its events have taken effect.
func (s *session) finish() {
	a := s.adapter
	s.followItself()
	if c := s.client.Swap(nil); c != nil {
		s.insist(func() error { return c.Flush(a.ctx) })
		_ = a.clients.Return(a.ctx, c) // insist has said why it cannot flush
	}
	a.mu.Lock()
	a.setSessions(slices.DeleteFunc(slices.Clone(a.sessions), func(other *session) bool { return other == s }))
	a.mu.Unlock()
	s.out.finish(a.ctx)
	_ = s.conn.Close()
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

// handle keeps requests in their place among the events. The first event for a
// stream waits for those before it too, which may be on their way to the same PEs by another path.
func (s *session) handle(batch []envelope) {
	var catalog client.Catalog
	s.insist(func() (err error) {
		catalog, err = s.adapter.types(s.adapter.ctx, false)
		return err
	})
	from := 0
	for i, e := range batch {
		if _, read := catalog.Streams[e.stream]; e.fault != nil || (!e.isRequest() && (!read || s.streams[e.stream])) {
			continue
		}
		s.inject(batch[from:i], catalog)
		if from = i; !s.begun {
			s.begun = true
			s.followOthers()
		}
		if s.followItself(); !e.isRequest() {
			s.streams[strings.Clone(e.stream)] = true // the name is a part of its frame
		} else if batch[i].fault = s.answer(e, catalog); batch[i].fault == nil {
			from++
		}
	}
	s.inject(batch[from:], catalog)
}

func (s *session) inject(envelopes []envelope, catalog client.Catalog) {
	a := s.adapter
	if len(envelopes) == 0 || !s.insist(s.borrow) {
		return
	}
	defer s.injected.Add(int64(len(envelopes)))
	a.Events.Add(int64(len(envelopes)))

	events, sources := make([]hosting.Injected, 0, len(envelopes)), make([]*envelope, 0, len(envelopes))
	for i := range envelopes {
		e := &envelopes[i]
		if class := catalog.Streams[e.stream].Class; e.fault == nil && class != "" && !sameClass(class, e.class) {
			e.fault = fmt.Errorf("its class is %.200q, and that of the stream is %q", e.class, class)
		}
		if e.fault != nil {
			s.reject(e, e.fault)
			continue
		}
		events, sources = append(events, hosting.Injected{Stream: e.stream, JSON: []byte(e.object), Keyless: e.keyless}), append(sources, e)
	}
	s.insist(func() error {
		done, err := hosting.Of(s.client.Load()).Inject(a.ctx, events, func(i int, cause error) { s.reject(sources[i], cause) })
		events, sources = events[done:], sources[done:]
		return err
	})
}

func (s *session) borrow() error {
	if s.client.Load() != nil {
		return nil
	}
	c, err := s.adapter.clients.Borrow(s.adapter.ctx)
	s.client.Store(c)
	return err
}

func (s *session) reject(e *envelope, cause error) {
	a := s.adapter
	a.Rejected.Add(1)
	a.warn("what an S4 client has sent goes to the dead letters", "stream", e.stream, "error", cause, "so_far", a.Rejected.Load())
	s.insist(func() error {
		return hosting.Of(s.client.Load()).Reject(a.ctx, hosting.Injected{Stream: e.stream, JSON: []byte(e.object)}, cause)
	})
}
