package worker

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/actorgrid/actorgrid/actors/hosting"
	"github.com/actorgrid/actorgrid/messages"
)

const (
	// A worker passes on this many bytes of log a second, after a burst of a few seconds' worth.
	logRate  = 4 << 20
	logBurst = 4 * logRate
	maxText  = 16 << 10
)

// scope is what users' code finds in its context: an hosting.Running. A task gets one only if it looks.
type scope struct {
	worker    *worker
	run       *run      // of a task
	instance  *instance // or else whose enter or Update it is for
	situation hosting.Situation
	ctx       context.Context
	cancel    context.CancelFunc
	owned     closer

	logOnce sync.Once
	log     hclog.Logger
}

// closer is something that is made on first use and closed once.
type closer struct {
	mu     sync.Mutex
	made   io.Closer
	closed bool
}

func (c *closer) get(create func() io.Closer) io.Closer {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.made == nil {
		c.made = create()
		if c.closed {
			_ = c.made.Close() // it has done nothing yet
		}
	}
	return c.made
}

func (c *closer) close() error {
	c.mu.Lock()
	made := c.made
	c.closed = true
	c.mu.Unlock()
	if made == nil {
		return nil
	}
	return made.Close()
}

func (w *worker) newScope(ctx context.Context, r *run, situation hosting.Situation) *scope {
	s := &scope{worker: w, run: r, situation: situation}
	s.situation.Hire = w.hire
	s.ctx, s.cancel = context.WithCancel(ctx)
	return s
}

func (s *scope) end() error {
	defer s.cancel()
	return s.owned.close()
}

func (s *scope) Situation() hosting.Situation             { return s.situation }
func (s *scope) Context() context.Context                 { return s.ctx }
func (s *scope) Own(create func() io.Closer) io.Closer    { return s.owned.get(create) }
func (s *scope) Shared(create func() io.Closer) io.Closer { return s.worker.shared.get(create) }

func (s *scope) Lend() (resume func()) {
	if s.run == nil {
		s.worker.tell(s.instance, &messages.Prepared{Instance: s.instance.id, Waits: true})
		return func() {}
	}
	return s.run.lend(s.ctx)
}

func (s *scope) Logger() hclog.Logger {
	s.logOnce.Do(func() {
		s.log = s.worker.log
		if s.run != nil {
			log := hclog.NewInterceptLogger(&hclog.LoggerOptions{
				Level: s.worker.taskLogLevel(), Output: io.Discard, Exclude: func(hclog.Level, string, ...any) bool { return true },
			})
			log.RegisterSink(s)
			s.log = log
		}
	})
	return s.log
}

// taskLogLevel is Info, or what the node logs if that is more.
func (w *worker) taskLogLevel() hclog.Level {
	if level := w.log.GetLevel(); level != hclog.NoLevel {
		return min(level, hclog.Info)
	}
	return hclog.Info
}

// Accept makes the scope its logger's sink.
func (s *scope) Accept(name string, level hclog.Level, text string, args ...any) {
	if level < s.worker.taskLogLevel() {
		return
	}
	if name != "" {
		text = name + ": " + text
	}
	line := &messages.LogLine{Time: time.Now().UnixNano(), Level: int32(level), Text: clip(text)}
	// The task's text is a value, which hclog quotes, so that it cannot pass for a line of the node's.
	local := []any{"service", s.situation.Service, "task", s.situation.Index, "text", line.Text}
	if len(args)%2 == 1 {
		args = append(args[:len(args)-1], hclog.MissingKey, args[len(args)-1])
	}
	for _, arg := range args {
		line.Fields = append(line.Fields, clip(fmt.Sprint(arg)))
		local = append(local, line.Fields[len(line.Fields)-1])
	}
	s.worker.log.Log(level, "a task logs", local...)
	s.Relay([]*messages.LogLine{line})
}

func clip(text string) string {
	if len(text) > maxText {
		return fmt.Sprintf("%s… (%d more bytes)", strings.ToValidUTF8(text[:maxText], ""), len(text)-maxText)
	}
	return text
}

func (s *scope) Relay(lines []*messages.LogLine) {
	if s.run == nil {
		return
	}
	for _, line := range lines {
		line.Task = s.situation.Index
	}
	if s.worker.logAllowance.AllowN(time.Now(), int(messages.Weight(nil, lines))) {
		s.run.slot.link.Send(messages.Frame{Body: &messages.Logs{Number: s.run.number, Lines: lines, Dropped: s.run.droppedLines.Swap(0)}})
	} else {
		s.run.droppedLines.Add(int64(len(lines)))
	}
}
