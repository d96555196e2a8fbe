package cli

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/mattn/go-isatty"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"github.com/actorgrid/actorgrid/client"
)

// refreshInterval is how long a line may wait in a console's buffer.
const refreshInterval = 50 * time.Millisecond

// console is the output of a command that streams: values on standard output, and
// on standard error notes and, if that is a terminal, a progress bar beneath them.
type console struct {
	progress *mpb.Progress // nil without a bar
	bar      *mpb.Bar
	stop     chan struct{}
	stopped  sync.WaitGroup

	mu            sync.Mutex
	values, notes *bufio.Writer
}

// newConsole shows no bar if counts is nil.
func newConsole(counts func() (done, total int64)) *console {
	c := &console{stop: make(chan struct{})}
	var values, notes io.Writer = os.Stdout, os.Stderr
	if counts != nil && isatty.IsTerminal(os.Stderr.Fd()) {
		c.progress = mpb.New(mpb.WithOutput(os.Stderr), mpb.WithWidth(50))
		c.bar = c.progress.AddBar(0, mpb.AppendDecorators(decor.CountersNoUnit("%d / %d tasks  "), decor.Elapsed(decor.ET_STYLE_GO)))
		notes = c.progress
		if isatty.IsTerminal(os.Stdout.Fd()) {
			values = c.progress
		}
	}
	c.values, c.notes = bufio.NewWriterSize(values, 64<<10), bufio.NewWriter(notes)
	c.stopped.Go(func() {
		for running := true; running; {
			select {
			case <-c.stop:
				running = false
			case <-time.After(refreshInterval):
			}
			_ = c.flush()
			if c.bar != nil { // the next value meets the same error
				done, total := counts()
				c.bar.SetTotal(total, false)
				c.bar.SetCurrent(done)
			}
		}
	})
	return c
}

func (c *console) flush() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	_ = c.notes.Flush()
	return c.values.Flush()
}

// writeLine never splits a line that fits the buffer, or the bar could be drawn in the middle of it.
func writeLine(w *bufio.Writer, text []byte) error {
	if w.Available() <= len(text) {
		_ = w.Flush() // a writer keeps its error
	}
	_, _ = w.Write(text)
	return w.WriteByte('\n')
}

func (c *console) value(text []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return writeLine(c.values, text)
}

func (c *console) note(format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_ = writeLine(c.notes, fmt.Appendf(nil, format, args...))
}

func (c *console) log(l client.LogLine) {
	var fields strings.Builder
	for i := 1; i < len(l.Fields); i += 2 {
		fmt.Fprintf(&fields, " %s=%s", printable(l.Fields[i-1]), printable(l.Fields[i]))
	}
	c.note("%s [%s] task %d on %s: %s%s", l.Time.Format(time.TimeOnly), l.Level, l.Task, l.Node, printable(l.Message), fields.String())
}

func (c *console) close() error {
	close(c.stop)
	c.stopped.Wait()
	if c.bar != nil {
		c.bar.Abort(false)
		c.progress.Wait()
	}
	return c.flush()
}
