package element

import (
	"slices"

	"github.com/actorgrid/actorgrid/actors/process"
	"github.com/actorgrid/actorgrid/messages"
)

// touch finds a PE, and saves it if this is the batch's first use of it.
func (b *batch) touch(key []byte) (slot int, err error) {
	e := b.shard.entries[string(key)]
	if e != nil && e.touch > 0 {
		return int(e.touch - 1), nil
	}
	if e == nil {
		e = &entry{key: string(key)}
		b.shard.entries[e.key] = e
	} else if b.shard.expired(e, b.now) {
		e.state = nil
	} else if stored, ok := e.state.(*unreadable); ok {
		return 0, stored.cause
	}
	slot = len(b.touches)
	b.touches = append(b.touches, touch{entry: e})
	if err := b.save(slot); err != nil {
		b.touches = b.touches[:slot]
		return 0, err
	}
	e.touch = int32(slot + 1)
	return slot, nil
}

func (b *batch) save(slot int) (err error) {
	t := &b.touches[slot]
	if t.state != nil {
		defer recoverInto(&err)
		if err := b.shard.kind.behavior.Save(slot, t.state); err != nil {
			return err
		}
	}
	t.absent, t.last, t.events, t.lastStep = t.state == nil, t.entry.last, t.entry.events, -1
	return nil
}

func recoverInto(err *error) {
	if reason := recover(); reason != nil {
		*err = process.Panicked(reason).Err()
	}
}

func (b *batch) restore(slot int) {
	t := &b.touches[slot]
	t.state, t.entry.last, t.entry.events, t.lastStep = nil, t.last, t.events, -1
	if !t.absent {
		t.state = b.shard.kind.behavior.Restore(slot)
	}
}

// chain lists the steps that have succeeded on a PE since it was saved.
func (b *batch) chain(t *touch) (steps []int32) {
	for i := t.lastStep; i >= 0; i = b.steps[i].previous {
		steps = append(steps, i)
	}
	slices.Reverse(steps)
	return steps
}

// redo restores a PE, runs the steps again, and saves it, so that none runs a
// third time. If the state that they leave cannot be stored, halving finds the one to blame.
func (b *batch) redo(slot int, steps []int32) {
	b.restore(slot)
	if len(steps) == 0 {
		return
	}
	t := &b.touches[slot]
	for n, i := range steps {
		b.current = b.delivery(i)
		if !b.attempt(t, i) {
			b.redo(slot, steps[:n])
			b.redo(slot, steps[n+1:])
			return
		}
	}
	_, err := b.encode(t.entry)
	if err == nil {
		err = b.save(slot)
	}
	switch {
	case err != nil && len(steps) == 1:
		b.fail(steps[0], messages.ToError(err))
		b.restore(slot)
	case err != nil:
		b.redo(slot, steps[:len(steps)/2])
		b.redo(slot, steps[len(steps)/2:])
	}
}
