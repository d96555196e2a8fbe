package s4

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/messages"
)

// subscribeTime is how long a handshake waits for its public streams.
const subscribeTime = 5 * time.Second

// feed is the adapter's one subscription to a public stream.
type feed struct {
	stop  context.CancelFunc
	ready chan struct{} // closed once it has subscribed, or failed to
}

// followCatalog finds the streams that become public later, and those whose subscriptions have broken.
func (a *Adapter) followCatalog() {
	for messages.Sleep(a.ctx, catalogLife) {
		a.subscribe(a.ctx, false)
	}
}

// current lists the sessions whose UUIDs no newer one has taken. The list is never changed.
func (a *Adapter) current() []*session {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.addressees
}

// setSessions is called with the lock held.
func (a *Adapter) setSessions(sessions []*session) {
	a.sessions, a.addressees = sessions, nil
	seen := map[string]bool{}
	for _, s := range slices.Backward(sessions) {
		if !seen[s.uuid] && s.readMode != "none" {
			seen[s.uuid], a.addressees = true, append(a.addressees, s)
		}
	}
}

// subscribe has a feed for each public stream that some session reads, and for no other.
func (a *Adapter) subscribe(ctx context.Context, fresh bool) {
	ctx, cancel := context.WithTimeout(ctx, subscribeTime)
	defer cancel()
	a.mu.Lock()
	wanted := len(a.feeds) > 0 || slices.ContainsFunc(a.sessions, func(s *session) bool { return s.readMode == "select" || s.readMode == "all" })
	a.mu.Unlock()
	if !wanted {
		return
	}
	catalog, err := a.types(ctx, fresh)
	if err != nil {
		a.warn("S4 clients wait for their public streams", "error", err)
	}
	for name, stream := range catalog.Streams {
		if f := a.adjustFeed(name, stream); f != nil {
			select {
			case <-f.ready:
			case <-ctx.Done():
			}
		}
	}
}

func (a *Adapter) adjustFeed(name string, stream client.StreamType) *feed {
	a.mu.Lock()
	defer a.mu.Unlock()
	f, wanted := a.feeds[name], stream.Public && slices.ContainsFunc(a.sessions, func(s *session) bool { return s.reads(name) })
	switch {
	case f != nil && !wanted:
		f.stop()
		delete(a.feeds, name)
	case f == nil && wanted:
		ctx, stop := context.WithCancel(a.ctx)
		f = &feed{stop: stop, ready: make(chan struct{})}
		a.feeds[name] = f
		a.running.Go(func() { a.runFeed(ctx, f, name, cmp.Or(stream.Class, stream.Type, "java.lang.Object")) })
	}
	return f
}

func (a *Adapter) runFeed(ctx context.Context, f *feed, stream, class string) {
	defer f.stop()
	events, err := a.clients.Shared.SubscribeJSON(ctx, stream)
	close(f.ready)
	if err == nil {
		for event, failure := range events {
			err = failure
			if err == nil {
				a.broadcast(stream, outbound(stream, class, event))
			}
		}
	}
	a.mu.Lock()
	if a.feeds[stream] == f { // first, so that a reader who comes now starts a new one
		delete(a.feeds, stream)
	}
	a.mu.Unlock()
	if ctx.Err() == nil {
		a.log.Warn("the S4 clients that read a stream are sent nothing more, since they may have missed events", "stream", stream, "error", err)
		for _, s := range a.current() {
			if s.reads(stream) {
				s.out.end()
			}
		}
	}
}

func (a *Adapter) broadcast(stream string, frame []byte) {
	for _, s := range a.current() {
		if s.reads(stream) {
			s.send(frame)
		}
	}
}

func (s *session) send(frame []byte) {
	if !s.out.send(frame) {
		s.adapter.warn("an S4 client is 64 MiB behind, and is sent nothing more", "address", s.conn.RemoteAddr())
	}
}
