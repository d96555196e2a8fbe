package worker

import (
	"context"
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

	mu        sync.Mutex
	run       *run // the latest
	runNumber uint64
	early     []*messages.Cut // for a run that has yet to arrive
}

func (s *slot) serve(conn *transport.Conn) {
	returned := false
	defer func() {
		if !returned { // a task has ended this goroutine
			go s.serve(conn)
		}
	}()
	_ = s.link.Serve(conn, s.handle)
	returned = true
}

func (s *slot) handle(frame messages.Frame) error {
	m := frame.Body.(*messages.Run)
	i := s.worker.occupy(m.Instance)
	if i == nil {
		s.link.Send(messages.Frame{Body: &messages.Ran{Slot: s.number}})
		return nil
	}
	defer i.busy.Done()
	i.mu.RLock()
	defer i.mu.RUnlock()

	ctx, cancel := context.WithCancel(i.ctx)
	r := newRun(s, m, i.version, cancel)
	s.mu.Lock()
	s.run, s.runNumber = r, m.Number
	for _, cut := range s.early {
		if cut.Number == m.Number {
			r.cutShort(cut.Cancel)
		}
	}
	s.early = nil
	s.mu.Unlock()
	r.execute(ctx, i.entered.Invoker(), m)
	return nil
}

func (s *slot) cut(m *messages.Cut) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case m.Number == s.runNumber:
		s.run.cutShort(m.Cancel)
	case m.Number > s.runNumber:
		s.early = append(s.early, m)
	}
}
