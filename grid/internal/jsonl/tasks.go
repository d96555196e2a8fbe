package jsonl

import (
	"errors"
	"io"
	"sort"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/messages/codec"
)

// Tasks is the input of a Map. It remembers which line each task was on.
type Tasks struct {
	Input io.Reader
	count atomic.Int64

	mu     sync.Mutex
	shifts []shift // one after each run of blank lines
	err    error
}

type shift struct{ task, line int64 }

// All yields each task's text.
func (t *Tasks) All(yield func([]byte) bool) {
	expected := int64(0)
	for l := range Lines(t.Input) {
		if number := int64(l.Number); l.Err != nil || number != expected {
			t.mu.Lock()
			t.shifts = append(t.shifts, shift{t.count.Load(), number})
			if l.Err != nil {
				t.err = &LineError{Line: l.Number, Before: int(t.count.Load()), Done: "tasks before it have run", Err: l.Err}
			}
			t.mu.Unlock()
		}
		expected = int64(l.Number) + 1
		if l.Err != nil || !yield(l.Text) {
			return
		}
		t.count.Add(1)
	}
}

// Count is how many have been read.
func (t *Tasks) Count() int64 { return t.count.Load() }

// Err is what has ended the input early, if anything has.
func (t *Tasks) Err() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.err
}

// LineOf finds a task that has been read.
func (t *Tasks) LineOf(task int64) int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	last := t.shifts[sort.Search(len(t.shifts), func(i int) bool { return t.shifts[i].task > task })-1]
	return last.line + task - last.task
}

// Results writes results as objects with their index, their node, and their value or error. The zero value is ready.
type Results struct {
	// Tasks, if set, gives a failure its line.
	Tasks *Tasks

	text       []byte
	strings    codec.JSON[string]
	node       string
	quotedNode []byte
}

// Encode returns the error if that is not of one task. Its text is valid until the next call.
func (w *Results) Encode(r client.Result[[]byte], err error) ([]byte, error) {
	failure, ofTask := errors.AsType[*client.TaskError](err)
	if err != nil && !ofTask {
		return nil, err
	}
	// By hand, since the value is JSON already and an encoder would check it again.
	w.text = strconv.AppendInt(append(w.text[:0], `{"index":`...), r.Index, 10)
	if ofTask && w.Tasks != nil {
		w.text = strconv.AppendInt(append(w.text, `,"line":`...), w.Tasks.LineOf(r.Index), 10)
	}
	if ofTask {
		w.text = w.quote(append(w.text, `,"error":`...), failure.Err.Error())
	} else {
		w.text = append(append(w.text, `,"value":`...), r.Value...)
	}
	if w.quotedNode == nil || r.Node != w.node {
		w.node, w.quotedNode = r.Node, w.quote(nil, r.Node)
	}
	w.text = append(append(append(w.text, `,"node":`...), w.quotedNode...), '}')
	return w.text, nil
}

func (w *Results) quote(text []byte, s string) []byte {
	quoted, _ := w.strings.Encode(s) // a string always encodes
	return append(text, quoted...)
}
