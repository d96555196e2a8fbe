package hosting

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/actorgrid/actorgrid/messages"
	"github.com/actorgrid/actorgrid/messages/codec"
)

// Outlet turns one sender's events into deliveries to shards. Clients and
// shards use it alike, on one goroutine at a time.
type Outlet struct {
	// Sender picks the shard that computes keys for it. All of a sender's go by one, to keep their order.
	Sender uint64
	Limit  int64
	// Deliver takes a delivery. The payload is valid only during the call.
	Deliver func(shard uint64, kind messages.DeliveryKind, route uint32, key string, payload []byte)
	// Admit, if set, can stop an event for a type before any of it is delivered.
	Admit func(typeID uint32, relayed bool) error
	// Tap, if set, takes every event in place of the grid.
	Tap func(stream string, payload []byte)
	// Envelope is a buffer for the message that a PE posts.
	Envelope []byte

	table *messages.Table
	bound map[any]any // a *binding[E] for each *Stream[E]
	// The last of them, since most senders stay with one stream.
	lastStream  any
	lastBinding any
	keys        []string
	turn        int
	foreign     *messages.Conversion // set while it addresses JSON
}

// SetTable tells the outlet who reads what.
func (o *Outlet) SetTable(table *messages.Table) {
	o.table, o.bound, o.lastStream = table, map[any]any{}, nil
}

// binding is a stream's readers in one table.
type binding[E any] struct {
	events  *codec.Coder[E]
	readers []reader[E]
}

type reader[E any] struct {
	Keyer[E]
	elements *messages.ElementType
	typeID   uint32
	route    uint32
	// homes are the shards that take keyless events.
	homes []int
	keys  int // where its keys end, for the event in hand
}

// Route delivers an event to all that read its stream, or with an error to none.
func Route[E any](o *Outlet, s *Stream[E], e E) error {
	if o.lastStream != any(s) {
		if o.bound[s] == nil {
			b, err := o.bind(s)
			if err != nil {
				return err
			}
			o.bound[s] = b
		}
		o.lastStream, o.lastBinding = s, o.bound[s]
	}
	b := o.lastBinding.(*binding[E])
	payload, err := b.events.Encode(e)
	if err != nil {
		return err
	}
	if err := messages.CheckPayload("an event", len(payload), o.Limit); err != nil {
		return err
	}
	if o.Tap != nil {
		o.Tap(s.Name, payload)
	}

	o.keys = o.keys[:0]
	for i := range b.readers {
		r := &b.readers[i]
		if o.Admit != nil && len(r.homes) == 0 {
			if err := o.Admit(r.typeID, r.relayed()); err != nil {
				return err
			}
		}
		if r.One != nil || r.Each != nil {
			o.keys = r.AppendKeys(o.keys, e)
		}
		r.keys = len(o.keys)
	}
	for _, key := range o.keys {
		if err := messages.CheckKey(key); err != nil {
			return err
		}
	}
	start := 0
	for i := range b.readers {
		r := &b.readers[i]
		r.deliver(o, o.keys[start:r.keys], payload)
		start = r.keys
	}
	return nil
}

func (r *reader[E]) deliver(o *Outlet, keys []string, payload []byte) {
	switch shards := r.elements.Shards; {
	case len(r.homes) > 0:
		if !o.foreign.GetInjected() { // those keep their order, as they would in S4 on one node
			o.turn++
		}
		home := r.homes[(uint(o.turn)+uint(o.Sender))%uint(len(r.homes))]
		o.Deliver(messages.ShardID(r.typeID, home), messages.Event, r.route, shards[home].Home, payload)
	case r.relayed():
		o.Deliver(messages.ShardID(r.typeID, int(o.Sender%messages.KeyShards)), messages.Unkeyed, r.route, "", payload)
	default:
		for _, key := range keys {
			o.Deliver(messages.KeyShard(r.typeID, key), messages.Event, r.route, key, payload)
		}
	}
}

// relayed reports whether the grid must compute the keys.
func (r *reader[E]) relayed() bool { return len(r.homes) == 0 && r.One == nil && r.Each == nil }

func (o *Outlet) bind[E any](s *Stream[E]) (*binding[E], error) {
	b := &binding[E]{events: s.Codec.Coder()}
	for t, in := range o.readers(s.Name) {
		if err := codec.Compatible(&messages.Signature{Input: s.Codec.Shape()}, &messages.Signature{Input: in.Shape}); err != nil {
			return nil, fmt.Errorf("type mismatch with PE type %q on stream %q: %w", t.Signature.Name, s.Name, err)
		}
		if (o.foreign.GetInjected() && t.Signature.Feed) || (o.foreign.GetKeyless() && !in.Keyless) {
			continue
		}
		r := reader[E]{elements: t, typeID: t.ID(), route: in.Route}
		if in.Keyless || t.Signature.Feed {
			r.homes = homesOf(o.table, t)
		} else {
			r.Keyer = s.keyer(t.Signature.Name, in.Route)
		}
		b.readers = append(b.readers, r)
	}
	if _, err := o.Reader(s.Name); err != nil && o.Tap == nil {
		return nil, err
	}
	switch {
	case len(b.readers) == 0 && o.foreign.GetKeyless():
		return nil, fmt.Errorf("it has no keys, and no PE type reads stream %q with OnAny", s.Name)
	case len(b.readers) == 0 && o.foreign.GetInjected():
		return nil, fmt.Errorf("no PE type reads stream %q", s.Name)
	}
	return b, nil
}

// readers yields the inputs that read a stream, or any stream if its name is empty.
func (o *Outlet) readers(stream string) iter.Seq2[*messages.ElementType, *messages.ElementSignature_Input] {
	return func(yield func(*messages.ElementType, *messages.ElementSignature_Input) bool) {
		for _, t := range o.table.GetTypes() {
			for _, in := range t.Signature.Inputs {
				if len(t.Stores) > 0 && (stream == "" || in.Stream == stream) && !yield(t, in) {
					return
				}
			}
		}
	}
}

// Reader finds some type that reads a stream.
func (o *Outlet) Reader(stream string) (*messages.ElementType, error) {
	for t := range o.readers(stream) {
		return t, nil
	}
	var others []string
	for _, in := range o.readers("") {
		others = append(others, in.Stream)
	}
	slices.Sort(others)
	return nil, messages.Errorf(messages.ErrNotFound, "nothing reads stream %q (the grid reads: %s)", stream, strings.Join(slices.Compact(others), ", "))
}

// homesOf lists the keyless shards whose nodes are alive, or else all of them.
func homesOf(table *messages.Table, t *messages.ElementType) []int {
	if t.Signature.Feed {
		return []int{0}
	}
	var all, alive []int
	for index := messages.KeyShards; index < len(t.Shards); index++ {
		all = append(all, index)
		if slices.ContainsFunc(table.Hosts, func(h *messages.Host) bool { return h.Name == t.Shards[index].Home }) {
			alive = append(alive, index)
		}
	}
	if len(alive) == 0 {
		return all
	}
	return alive
}
