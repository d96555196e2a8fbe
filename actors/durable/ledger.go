// Package durable runs sessions that outlive their clients. Each lives in the
// shard that its name hashes to, keeps its tasks and results in that shard's
// cells, and gives a window of its tasks to the same core as any other session.
//
// A keeper on each node starts the actors of the sessions in the node's shards.
// A relay joins one of those to a client on any node.
package durable

import (
	"errors"
	"fmt"

	"github.com/actorgrid/actorgrid/actors/shelf"
	"github.com/actorgrid/actorgrid/messages"
)

// The kinds of key. They are part of the stored format.
const (
	nameKey    = 'n' // a session's Open, by its name
	draftKey   = 'd' // a session whose common data is still being stored, by its ID
	sessionKey = 's' // all else of a session, by its ID, and then one of:
	stateKey   = 's'
	updateKey  = 'u'
	chunkKey   = 'c'
	tasksKey   = 't'
	resultsKey = 'r'
)

// ledger is what is stored of one session, and what is about to be. It does no I/O after loading.
type ledger struct {
	open    *messages.Open
	prefix  []byte
	state   *messages.SessionState
	history messages.History
	// Each task is on at most one of these.
	tasks, results *shelf.Shelf

	changes shelf.Changes
	dirty   bool
}

func prefixOf(id string) []byte { return messages.AppendField([]byte{sessionKey}, id) }

func newLedger(open *messages.Open) *ledger {
	prefix := prefixOf(open.Session)
	return &ledger{
		open: open, prefix: prefix, state: &messages.SessionState{Tally: &messages.Tally{}},
		tasks: shelf.New(shelf.Key(prefix, tasksKey)), results: shelf.New(shelf.Key(prefix, resultsKey)),
	}
}

// loadAll reads a shard's sessions, and returns the cells that remove what never became one.
func loadAll(store shelf.Store) (ledgers []*ledger, litter []*messages.Cell, err error) {
	err = errors.Join(
		store.Scan([]byte{nameKey}, func(_, value []byte) error {
			open := &messages.Open{}
			err := open.UnmarshalVTUnsafe(value)
			ledgers = append(ledgers, newLedger(open))
			return err
		}),
		store.Scan([]byte{draftKey}, func(key, _ []byte) error {
			litter = append(litter, removal(string(key[1:]))...)
			return nil
		}))
	for _, l := range ledgers {
		if err == nil {
			err = l.load(store)
		}
	}
	return ledgers, litter, err
}

func (l *ledger) load(store shelf.Store) error {
	err := errors.Join(
		store.Scan(shelf.Key(l.prefix, stateKey), func(_, value []byte) error { return l.state.UnmarshalVTUnsafe(value) }),
		store.Scan(shelf.Key(l.prefix, updateKey), func(_, value []byte) error {
			update := &messages.Update{}
			return errors.Join(update.UnmarshalVTUnsafe(value), l.history.Add(update))
		}),
		l.tasks.Load(store), l.results.Load(store))
	l.advance()
	return err
}

func draft(id string) *messages.Cell { return &messages.Cell{Key: append([]byte{draftKey}, id...)} }

func removal(id string) []*messages.Cell {
	return []*messages.Cell{{Key: prefixOf(id), Change: messages.Cell_DELETE_PREFIX}, {Key: draft(id).Key, Change: messages.Cell_DELETE}}
}

func (l *ledger) nameKey() []byte { return append([]byte{nameKey}, l.open.Durable.Name...) }

func (l *ledger) chunkKey(version uint64, chunk ...int64) []byte {
	return shelf.Key(l.prefix, chunkKey, append([]int64{int64(version)}, chunk...)...)
}

func (l *ledger) change(cells ...*messages.Cell) {
	l.changes.Atomic, l.dirty = append(l.changes.Atomic, cells...), true
}

// create follows the chunks of the common data.
func (l *ledger) create() {
	l.change(shelf.Put(l.nameKey(), l.open), &messages.Cell{Key: draft(l.open.Session).Key, Change: messages.Cell_DELETE})
}

// erasure is the cells that remove the session.
func (l *ledger) erasure() []*messages.Cell {
	return append(removal(l.open.Session), &messages.Cell{Key: l.nameKey(), Change: messages.Cell_DELETE})
}

func (l *ledger) setHolder(holder string) {
	l.state.Holder = holder
	l.change()
}

// submit ignores what a client that has reconnected sends again.
func (l *ledger) submit(spans []*messages.Span, payloadLimit int64) error {
	for _, span := range spans {
		if err := span.Validate(payloadLimit); err != nil {
			return err
		}
		switch tally := l.state.Tally; {
		case span.End() <= tally.Submitted:
		case span.First != tally.Submitted || span.Version != l.history.Latest():
			return fmt.Errorf("%w: task %d at version %d is out of order", messages.ErrMalformed, span.First, span.Version)
		default:
			tally.Submitted = span.End()
			l.tasks.Add(span, "")
			l.change()
		}
	}
	return nil
}

// update follows the chunks of its data.
func (l *ledger) update(update *messages.Update) error {
	if err := l.history.Add(update); err != nil {
		return err
	}
	l.change(shelf.Put(shelf.Key(l.prefix, updateKey, int64(update.Version)), update))
	l.advance()
	return nil
}

// advance deletes the updates that have been replaced and that no open task needs.
func (l *ledger) advance() {
	version := l.history.Latest()
	if first := l.tasks.Front(); l.open.Pinned && first != nil {
		version = first.Version
	}
	_, freed := l.history.Advance(version)
	for _, update := range freed {
		l.change(&messages.Cell{Key: shelf.Key(l.prefix, updateKey, int64(update.Version)), Change: messages.Cell_DELETE})
		if update.Data.GetBlob() != nil {
			l.change(&messages.Cell{Key: l.chunkKey(update.Version), Change: messages.Cell_DELETE_PREFIX})
		}
	}
}

// answer takes the outcomes of open tasks.
func (l *ledger) answer(node string, results []*messages.Span) {
	for _, result := range results {
		l.state.Tally.Count(result, l.tasks.Remove(result.Range()))
		l.results.Add(result, node)
		l.change()
	}
	l.advance()
}

// forget cancels those of the tasks that are open, and deletes the results of the others.
func (l *ledger) forget(ranges []*messages.Range) {
	for _, tasks := range ranges {
		l.state.Tally.Failed += l.tasks.Remove(tasks)
		l.results.Remove(tasks)
	}
	l.change()
	l.advance()
}

func (l *ledger) empty() bool { return l.tasks.Count()+l.results.Count() == 0 }

// flush returns what to write, and the boxes that are new in it.
func (l *ledger) flush() (changes shelf.Changes, tasks, results []*shelf.Box) {
	l.change(shelf.Put(shelf.Key(l.prefix, stateKey), l.state))
	tasks, results = l.tasks.Flush(&l.changes), l.results.Flush(&l.changes)
	changes, l.changes, l.dirty = l.changes, shelf.Changes{}, false
	return changes, tasks, results
}
