package worker

import (
	"sync"

	"github.com/actorgrid/actorgrid/cluster/transport"
	"github.com/actorgrid/actorgrid/messages"
)

// slot has a socket of its own, and runs tasks on the goroutine that reads it.
// Handing them to another would wake a second thread for every call.
type slot struct {
	worker *worker
	number uint32
	link   *transport.Link

	mu    sync.Mutex
	run   *run            // the latest
	early []*messages.Cut // for a run that has yet to arrive
}

// read takes over from a goroutine that a task keeps, or has ended.
func (s *slot) read() { _ = s.link.Continue(s.handle) }

func (s *slot) handle(frame messages.Frame) error {
	m := frame.Body.(*messages.Run)
	i := s.worker.occupy(m.Instance)
	if i == nil {
		s.link.Send(messages.Frame{Body: &messages.Ran{Number: m.Number}})
		return nil
	}
	defer i.busy.Done()
	i.mu.RLock()
	defer i.mu.RUnlock()

	r := newRun(s, i, m)
	s.mu.Lock()
	s.run = r
	for _, cut := range s.early {
		if cut.Number == m.Number {
			r.cutShort(cut)
		}
	}
	s.early = nil
	s.mu.Unlock()
	r.execute()
	if r.relieved { // nothing sets that once the run has finished
		return transport.ErrRelieved
	}
	return nil
}

// cut reports whether the run is the slot's latest.
func (s *slot) cut(m *messages.Cut) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.run == nil || m.Number > s.run.number:
		s.early = append(s.early, m)
	case m.Number == s.run.number:
		s.run.cutShort(m)
		return true
	}
	return false
}
