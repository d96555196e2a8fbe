package client

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/actorgrid/actorgrid/messages"
)

// read is a question to some shards of one type. It takes one answer a shard,
// whoever owns the shard by then, so no PE counts twice.
type read struct {
	request  *messages.Read
	missing  map[uint64]bool
	again    []uint64 // missing shards to ask again soon
	readings []*messages.Reading
	changed  signal
	ticks    int
}

// elementType finds a type that some node defines.
func (s *sender) elementType(ctx context.Context, name string, fresh bool, check func(*messages.ElementSignature) error) (*messages.ElementType, error) {
	s.mu.Lock()
	table := s.table
	s.mu.Unlock()
	t, err := findType(table, name, check)
	if fresh || err != nil {
		if table, err = s.refresh(ctx); err == nil {
			t, err = findType(table, name, check)
		}
	}
	return t, err
}

func findType(table *messages.Table, name string, check func(*messages.ElementSignature) error) (*messages.ElementType, error) {
	if t := table.Type(name); len(t.GetStores()) > 0 && !t.Signature.Native {
		if check != nil {
			return t, check(t.Signature)
		}
		return t, nil
	}
	var known []string
	for _, t := range table.GetTypes() {
		if t.Defined() {
			known = append(known, t.Signature.Name)
		}
	}
	slices.Sort(known)
	return nil, messages.Errorf(messages.ErrNotFound, "PE type %q is on no node (the grid has: %s)", name, strings.Join(known, ", "))
}

// read asks the shards of request, or all of the type's if it names none. With
// an error it still returns what has come, and the error names what has not.
func (s *sender) read(ctx context.Context, t *messages.ElementType, request *messages.Read) ([]*messages.Reading, error) {
	if len(request.Shards) == 0 {
		for id := range t.All() {
			request.Shards = append(request.Shards, id)
		}
	}
	r := &read{request: request, missing: map[uint64]bool{}}
	for _, id := range request.Shards {
		r.missing[id] = true
	}
	s.mu.Lock()
	s.lastRead++
	request.Id, s.reads[s.lastRead] = s.lastRead, r
	s.queueRead(request)
	s.mu.Unlock()
	s.batcher.Now()

	var hostless time.Time
	err := s.await(ctx, &r.changed, s.locked(func() bool {
		if s.table.Type(t.Signature.Name).GetShards()[0].Owner != 0 {
			hostless = time.Time{}
		} else if hostless.IsZero() {
			hostless = time.Now()
		}
		return len(r.missing) == 0 || (!hostless.IsZero() && time.Since(hostless) > patience)
	}))
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.reads, request.Id)
	if len(r.missing) > 0 {
		return r.readings, s.incomplete(t, r, cmp.Or(err, messages.Errorf(messages.ErrNotFound, "no living node hosts the type")))
	}
	for _, reading := range r.readings {
		if reading.Error != nil {
			return r.readings, elementError(t.Signature.Name, "", reading.Node, reading.Error)
		}
	}
	return r.readings, nil
}

func (s *sender) incomplete(t *messages.ElementType, r *read, cause error) error {
	failure := &IncompleteError{PE: t.Signature.Name, Err: cause}
	index, nodes := s.table.Index(), map[string]bool{}
	for id := range r.missing {
		failure.Shards = append(failure.Shards, messages.ShardIndex(id))
		if owner := s.table.Host(index.Shard(id).GetOwner()); owner != nil {
			nodes[owner.Name] = true
		}
	}
	slices.Sort(failure.Shards)
	failure.Nodes = slices.Sorted(maps.Keys(nodes))
	return failure
}

// takeReading reports whether some shards must be asked again.
func (s *sender) takeReading(reading *messages.Reading) (again bool) {
	s.mu.Lock()
	if sub := s.subscriptions[reading.Id&^parting]; sub != nil {
		if reading.Id&parting != 0 && reading.Mail == nil {
			sub.parted.Store(true)
		}
		if len(reading.Mail.GetSpans()) > 0 {
			s.noteDetour(sub.shard, reading.Mail.SizeVT())
		}
		s.mu.Unlock()
		sub.refused.Store(reading.Mail == nil)
		if reading.Mail != nil {
			sub.take(reading.Mail)
		}
		return reading.Mail == nil
	}
	defer s.mu.Unlock()
	r := s.reads[reading.Id]
	if r == nil {
		return false
	}
	defer r.changed.notify()
	// An answer cannot be taken apart, so one that overlaps an earlier one is of no use.
	if reading.Refused || slices.ContainsFunc(reading.Shards, func(id uint64) bool { return !r.missing[id] }) {
		r.again = append(r.again, reading.Shards...)
		return true
	}
	for _, id := range reading.Shards {
		delete(r.missing, id)
	}
	r.readings = append(r.readings, reading)
	return false
}

func (s *sender) reissue(r *read, all bool) {
	shards := slices.DeleteFunc(r.again, func(id uint64) bool { return !r.missing[id] })
	r.again = nil
	if all {
		shards = slices.Collect(maps.Keys(r.missing))
	}
	slices.Sort(shards)
	if m := r.request; len(shards) > 0 {
		s.queueRead(&messages.Read{
			Id: m.Id, Kind: m.Kind, Shards: slices.Compact(shards), Name: m.Name, Argument: m.Argument, Properties: m.Properties, Conversion: m.Conversion,
		})
	}
}

// IncompleteError says which shards have not answered a read.
type IncompleteError struct {
	PE     string
	Shards []int
	Nodes  []string // that own them, as far as the client knows
	Err    error
}

func (e *IncompleteError) Error() string {
	return fmt.Sprintf("no answer from %d of the shards of PE type %q, on nodes %v: %v", len(e.Shards), e.PE, e.Nodes, e.Err)
}

// Unwrap returns the cause.
func (e *IncompleteError) Unwrap() error { return e.Err }
