package transport

import (
	"fmt"
	"strings"
	"sync"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actorgrid/actorgrid/cluster/keys"
	"github.com/actorgrid/actorgrid/messages"
)

// route is the actor.Process of every actor behind one link.
type route struct {
	system  *actor.ActorSystem
	address string
	peer    Peer
	link    *Link

	mu sync.Mutex
	// Both are nil once the link has broken.
	ourWatches   map[watch]bool // a local actor watches a remote one
	theirWatches map[watch]bool
}

type watch struct{ local, remote string }

func newRoute(system *actor.ActorSystem, address string, peer Peer) *route {
	return &route{
		system: system, address: address, peer: peer, link: NewLink(),
		ourWatches: map[watch]bool{}, theirWatches: map[watch]bool{},
	}
}

func (r *route) SendUserMessage(pid *actor.PID, message any) {
	_, body, sender := actor.UnwrapEnvelope(message)
	if _, bounced := body.(*actor.DeadLetterResponse); bounced { // Proto.Actor's word to a sender, who watches instead
		return
	}
	r.link.Send(messages.Frame{Target: pid.Id, Sender: sender.GetId(), Body: body.(messages.Message)})
}

func (r *route) SendSystemMessage(pid *actor.PID, message any) {
	switch m := message.(type) {
	case *actor.Watch:
		w := watch{m.Watcher.Id, pid.Id}
		if _, up := r.note(&r.ourWatches, w, true); !up {
			r.tellTerminated(w)
		}
		r.link.Send(messages.Frame{Target: w.remote, Sender: w.local, Body: &messages.Watch{}})
	case *actor.Unwatch:
		r.note(&r.ourWatches, watch{m.Watcher.Id, pid.Id}, false)
		r.link.Send(messages.Frame{Target: pid.Id, Sender: m.Watcher.Id, Body: &messages.Unwatch{}})
	case *actor.Terminated:
		r.note(&r.theirWatches, watch{m.Who.Id, pid.Id}, false)
		r.link.Send(messages.Frame{Target: pid.Id, Sender: m.Who.Id, Body: &messages.Terminated{}})
	}
}

// Stop does nothing: an actor is stopped only by its own process.
func (r *route) Stop(*actor.PID) {}

// note adds or removes a watch. It reports whether it was there, and whether the link is up.
func (r *route) note(watches *map[watch]bool, w watch, add bool) (was, up bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	was, up = (*watches)[w], *watches != nil
	if add && up {
		(*watches)[w] = true
	} else {
		delete(*watches, w)
	}
	return was, up
}

// deliver hands a frame to its actor, which if idle runs on this goroutine.
func (r *route) deliver(frame messages.Frame) error {
	if r.peer.Role == keys.Client && !clientMayDeliver(r.peer.Key, frame) {
		return fmt.Errorf("%w: a client may not send %T to %q", ErrRefused, frame.Body, frame.Target)
	}
	sender := actor.NewPID(r.address, frame.Sender)
	switch frame.Body.(type) {
	case *messages.Watch:
		w := watch{strings.Clone(frame.Target), frame.Sender}
		r.note(&r.theirWatches, w, true)
		r.tell(w.local, &actor.Watch{Watcher: sender})
	case *messages.Unwatch:
		r.note(&r.theirWatches, watch{frame.Target, frame.Sender}, false)
		r.tell(frame.Target, &actor.Unwatch{Watcher: sender})
	case *messages.Terminated:
		w := watch{frame.Target, frame.Sender}
		if was, _ := r.note(&r.ourWatches, w, false); was {
			r.tellTerminated(w)
		}
	default:
		if process, ok := r.system.ProcessRegistry.GetLocal(frame.Target); ok {
			process.SendUserMessage(nil, &actor.MessageEnvelope{Message: frame.Body, Sender: sender})
		}
	}
	return nil
}

// clientMayDeliver confines a client to the router of events, the reception,
// and its children, the session actors, each of which listens only to the link that opened it.
func clientMayDeliver(key keys.Credential, frame messages.Frame) bool {
	if open, is := frame.Body.(*messages.Open); is && open.Resident && !key.OfNodeKey() { // it would outstay a drain
		return false
	}
	top, _, _ := strings.Cut(frame.Target, "/")
	return (top == messages.Reception || top == messages.Elements) && messages.ClientMaySend(frame.Body)
}

// tell sends a system message to a local actor. Proto.Actor answers a Watch on one that is gone.
func (r *route) tell(id string, message actor.SystemMessage) {
	process, _ := r.system.ProcessRegistry.GetLocal(id)
	process.SendSystemMessage(r.system.NewLocalPID(id), message)
}

func (r *route) tellTerminated(w watch) {
	r.tell(w.local, &actor.Terminated{Who: actor.NewPID(r.address, w.remote), Why: actor.TerminatedReason_AddressTerminated})
}

// terminate ends every watch across a link that has broken.
func (r *route) terminate() {
	r.mu.Lock()
	ours, theirs := r.ourWatches, r.theirWatches
	r.ourWatches, r.theirWatches = nil, nil
	r.mu.Unlock()
	for w := range theirs {
		r.tell(w.local, &actor.Unwatch{Watcher: actor.NewPID(r.address, w.remote)})
	}
	for w := range ours {
		r.tellTerminated(w)
	}
}
