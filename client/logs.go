package client

import (
	"context"
	"fmt"
	"iter"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/actorgrid/actorgrid/messages"
)

// logBytes of lines wait for Logs. Beyond that the oldest go.
const logBytes = 4 << 20

// LogLine is what a task has written to its actors.Logger.
type LogLine struct {
	Time    time.Time
	Level   hclog.Level
	Task    int64 // its index in the session, or -1 for a note that lines were dropped
	Node    string
	Message string
	Fields  []string // names and values in turn
}

// logs is the part of a delegate that keeps log lines until they are read.
type logs struct {
	lines        []LogLine
	lineBytes    int
	droppedLines int
	lineAdded    signal
}

func (l LogLine) size() int {
	size := 128 + len(l.Message)
	for _, field := range l.Fields {
		size += 16 + len(field)
	}
	return size
}

func (l *logs) addLines(node string, lines []*messages.LogLine) {
	for _, wire := range lines {
		// Clones, or a line would keep the results that it came with.
		line := LogLine{Time: time.Unix(0, wire.Time), Level: hclog.Level(wire.Level), Task: wire.Task, Node: node, Message: strings.Clone(wire.Text)}
		for _, field := range wire.Fields {
			line.Fields = append(line.Fields, strings.Clone(field))
		}
		l.lines, l.lineBytes = append(l.lines, line), l.lineBytes+line.size()
	}
	for l.lineBytes > logBytes {
		l.takeLine()
		l.droppedLines++
	}
	l.lineAdded.notify()
}

func (l *logs) takeLine() LogLine {
	line := l.lines[0]
	l.lines[0], l.lines, l.lineBytes = LogLine{}, l.lines[1:], l.lineBytes-line.size()
	return line
}

// Logs yields each line that the session's tasks log, and those of their children,
// starting with the latest 4 MiB that no loop has read. A task's lines come before
// its result. The loop ends after the last line that has come when ctx or the session ends.
func (s *Session[U, In, Out]) Logs(ctx context.Context) iter.Seq[LogLine] {
	d := s.delegate
	return func(yield func(LogLine) bool) {
		for {
			var line LogLine
			taken := false
			take := func() bool { // await may ask again after it has been told yes
				if !taken {
					line, taken = d.nextLine()
				}
				return taken
			}
			if (d.lineAdded.await(ctx, d.ctx, take) != nil && !take()) || !yield(line) {
				return
			}
		}
	}
}

func (d *delegate) nextLine() (line LogLine, ok bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case d.droppedLines > 0:
		line = LogLine{Time: time.Now(), Level: hclog.Warn, Task: -1, Message: fmt.Sprintf("%d log lines were dropped unread", d.droppedLines)}
		d.droppedLines = 0
		return line, true
	case len(d.lines) > 0:
		return d.takeLine(), true
	default:
		return line, false
	}
}
