package process

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/actorgrid/actorgrid/messages"
)

// MaxStrikes is how often something must crash a worker by itself to be failed for it.
const MaxStrikes = 3

// Culprit is the failure of something that has used up its strikes.
func Culprit(what string, crash *messages.Error) *messages.Error {
	return &messages.Error{Message: fmt.Sprintf("%s crashed the worker %d times: %s", what, MaxStrikes, crash.Message), Stack: crash.Stack}
}

// lastWords keeps the end of a worker's standard error. If Go has reported a
// crash, it keeps the start of that, where the cause and the culprit's stack are.
type lastWords struct {
	text  []byte
	fatal bool
}

var crashReport = regexp.MustCompile(`(?m)^(fatal error|panic): .*\n`)

// gist is what belongs in an error's text: the first line of Go's report, or else the last few lines.
func (w *lastWords) gist() string {
	const maxLines, maxBytes = 3, 1 << 10
	lines := strings.Split(strings.TrimSpace(string(w.text)), "\n")
	if w.fatal {
		return lines[0]
	}
	last := strings.Join(lines[max(len(lines)-maxLines, 0):], " | ")
	return strings.ToValidUTF8(last[max(len(last)-maxBytes, 0):], "")
}

func (w *lastWords) Write(p []byte) (int, error) {
	const size = 16 << 10
	// The runtime writes a line in pieces, so look at a little of what came before.
	from := max(len(w.text)-256, 0)
	if w.fatal && len(w.text) >= size {
		from = size
	}
	w.text = append(w.text, p...)
	if at := crashReport.FindIndex(w.text[from:]); at != nil {
		w.text, w.fatal = w.text[from+at[0]:], true
	}
	if w.fatal {
		w.text = w.text[:min(len(w.text), size)]
	} else {
		w.text = w.text[max(len(w.text)-size, 0):]
	}
	return len(p), nil
}
