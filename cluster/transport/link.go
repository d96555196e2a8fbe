package transport

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/actorgrid/actorgrid/messages"
)

const (
	// inlineLimit is the most that a sender encodes and writes itself. More
	// goes to another goroutine, since the sender may have more urgent work.
	inlineLimit = 64 << 10
	// keptBuffer is the largest encoding buffer that an idle link holds on to.
	keptBuffer = 4 << 20
	readBuffer = 16 << 10

	heartbeatInterval = time.Second
	// patience is how many silent intervals break a link. Counting intervals
	// rather than time keeps a pause of this process from blaming the peer.
	patience = 6
	// writePatience is that for a peer which speaks but does not read, while what it is sent piles up.
	writePatience = 30
)

// Link carries frames in order and without gaps until it breaks. Send never
// blocks; the credits of those who send bound its queue.
type Link struct {
	ctx     context.Context
	fail    context.CancelCauseFunc
	batcher messages.Batcher
	reader  *bufio.Reader

	mu    sync.Mutex
	conn  *Conn // nil until Serve
	queue []messages.Frame

	// These belong to drain.
	taken   []messages.Frame
	encoded []byte
}

// NewLink makes a link that queues frames until Serve gives it a connection.
func NewLink() *Link {
	l := &Link{}
	l.ctx, l.fail = context.WithCancelCause(context.Background())
	l.batcher.Drain = l.drain
	return l
}

// Send queues a frame, whose body must not change afterwards. On an idle link
// the caller does the write itself.
func (l *Link) Send(frame messages.Frame) {
	if l.ctx.Err() != nil {
		return
	}
	l.mu.Lock()
	l.queue = append(l.queue, frame)
	l.mu.Unlock()
	l.batcher.Now()
}

// Close breaks the link; what is still queued is lost. The first cause is kept.
func (l *Link) Close(cause error) { l.fail(cause) }

// Serve calls handle for each frame that arrives, and returns why the link broke.
func (l *Link) Serve(conn *Conn, handle func(messages.Frame) error) error {
	conn.CloseWith(l.ctx)
	l.mu.Lock()
	l.conn, l.reader = conn, bufio.NewReaderSize(conn, readBuffer)
	l.mu.Unlock()
	l.batcher.Now()
	return l.Continue(handle)
}

// ErrRelieved from a handler ends its own reading, and leaves the link to the goroutine that has called Continue.
var ErrRelieved = errors.New("another goroutine reads the link")

// Continue reads in place of a goroutine that is held up in its handler, or has ended there.
func (l *Link) Continue(handle func(messages.Frame) error) error {
	for {
		frame, err := messages.ReadFrame(l.reader, messages.MaxFrame)
		if _, heartbeat := frame.Body.(*messages.Heartbeat); err == nil && !heartbeat {
			if err = handle(frame); errors.Is(err, ErrRelieved) {
				return err
			}
		}
		if err != nil {
			l.fail(err)
			return context.Cause(l.ctx)
		}
	}
}

// keepAlive breaks the link when the peer freezes or the network drops everything.
func (l *Link) keepAlive(conn *Conn) {
	ticker := time.NewTicker(heartbeatInterval)
	defer ticker.Stop()
	var waits uint64
	for silent, stuck := 0, 0; silent < patience; silent++ {
		select {
		case <-l.ctx.Done():
			return
		case <-ticker.C:
		}
		l.Send(messages.Frame{Body: &messages.Heartbeat{}})
		if conn.socket.heard.Swap(false) {
			silent = -1
		}
		if now := conn.socket.waits.Load(); now != waits || now%2 == 0 {
			waits, stuck = now, 0
		} else if stuck++; stuck == writePatience {
			l.fail(fmt.Errorf("the peer has read nothing for %v", writePatience*heartbeatInterval))
		}
	}
	l.fail(fmt.Errorf("the peer was silent for %v", patience*heartbeatInterval))
}

// largeBuffers has those that links have let go of, for the next large frame.
var largeBuffers = sync.Pool{New: func() any { return new([]byte) }}

func (l *Link) drain(borrowed bool) (done bool) {
	l.mu.Lock()
	conn := l.conn
	if conn == nil || (borrowed && exceeds(l.queue, inlineLimit)) {
		l.mu.Unlock()
		return conn == nil
	}
	l.taken, l.queue = l.queue, l.taken[:0]
	l.mu.Unlock()

	if cap(l.encoded) == 0 && exceeds(l.taken, keptBuffer) {
		l.encoded = *largeBuffers.Get().(*[]byte)
	}
	done, err := l.write(conn, !borrowed)
	clear(l.taken)
	if cap(l.encoded) > keptBuffer {
		largeBuffers.Put(new(l.encoded))
		l.encoded = nil
	}
	if err != nil {
		l.fail(err)
	}
	return done || err != nil
}

func (l *Link) write(conn *Conn, wait bool) (done bool, err error) {
	l.encoded = l.encoded[:0]
	for _, frame := range l.taken {
		l.encoded = frame.Append(l.encoded)
		if wait && len(l.encoded) >= writePiece {
			if _, err := conn.Write(l.encoded); err != nil {
				return false, err
			}
			l.encoded = l.encoded[:0]
		}
	}
	return conn.send(l.encoded, wait)
}

func exceeds(frames []messages.Frame, limit int) bool {
	for i := 0; i < len(frames) && limit >= 0; i++ {
		limit -= frames[i].Body.SizeVT()
	}
	return limit < 0
}
