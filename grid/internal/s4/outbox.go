package s4

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/actorgrid/actorgrid/messages"
)

const (
	// outboxBytes may wait for a client that is slow to read. Then it is disconnected, which it can notice; a gap it could not.
	outboxBytes = 64 << 20
	// partingTime is how long the last responses may take after a goodbye.
	partingTime = time.Second
)

// outbox writes a session's frames, each in one piece. Sending never blocks.
type outbox struct {
	conn          net.Conn
	added, closed chan struct{}

	mu             sync.Mutex
	frames         []byte
	ending, broken bool
	written        atomic.Int64 // when, in Unix nanoseconds
}

func newOutbox(conn net.Conn) *outbox {
	return &outbox{conn: conn, added: make(chan struct{}, 1), closed: make(chan struct{})}
}

// send reports false if the client is too far behind for the first time.
func (o *outbox) send(frame []byte) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case o.broken || o.ending:
	case len(o.frames) > outboxBytes:
		o.broken, o.frames = true, nil
		// Only this half, so that what it has sent still takes effect.
		_ = o.conn.SetWriteDeadline(time.Now())
		messages.Wake(o.added)
		return false
	default:
		o.frames = append(o.frames, frame...)
		messages.Wake(o.added)
	}
	return true
}

func (o *outbox) run() {
	defer close(o.closed)
	for last := false; !last; {
		<-o.added
		o.mu.Lock()
		frames := o.frames
		o.frames, last = nil, o.ending || o.broken
		o.mu.Unlock()
		if _, err := o.conn.Write(frames); err != nil {
			break
		}
		o.written.Store(time.Now().UnixNano())
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.broken, o.frames = true, nil
	if tcp, ok := o.conn.(*net.TCPConn); ok {
		_ = tcp.CloseWrite()
	}
}

// end has what is left written, and lets the client see the end.
func (o *outbox) end() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.ending = true
	messages.Wake(o.added)
}

// finish is end that waits for that, briefly.
func (o *outbox) finish(ctx context.Context) {
	o.end()
	select {
	case <-o.closed:
	case <-time.After(partingTime):
	case <-ctx.Done():
	}
}
