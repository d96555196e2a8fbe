// Package jsonl is the JSON handling that the command line and the HTTP port
// share: reading lines as people save them, and feeding those to a client.
package jsonl

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/actorgrid/actorgrid/messages"
)

// Line is a line that is not blank, or the error that ends the input.
type Line struct {
	Number int
	Text   []byte
	Err    error
}

// JSON's decoder would put U+FFFD in the place of other bytes.
var errNotUTF8 = errors.New("it is not UTF-8")

func asText(input io.Reader) io.Reader {
	return transform.NewReader(input, unicode.BOMOverride(transform.Nop))
}

// Lines yields lines whose text is valid until the next.
func Lines(input io.Reader) iter.Seq[Line] {
	return func(yield func(Line) bool) {
		failing := &failureNote{Reader: asText(input)}
		scanner := bufio.NewScanner(failing)
		scanner.Buffer(make([]byte, 64<<10), messages.MaxPayloadSetting)
		searched := 0 // of the line in hand, which would otherwise be searched anew after each read
		scanner.Split(func(data []byte, atEOF bool) (int, []byte, error) {
			// A line that a broken connection has cut short may be another value, as 12 is of 123.
			if bytes.IndexByte(data[searched:], '\n') < 0 && (!atEOF || failing.failed) {
				searched = len(data)
				return 0, nil, nil
			}
			searched = 0
			return bufio.ScanLines(data, atEOF)
		})
		number := 1
		for ; scanner.Scan(); number++ {
			if !utf8.Valid(scanner.Bytes()) {
				yield(Line{Number: number, Err: errNotUTF8})
				return
			}
			if text := bytes.TrimSpace(scanner.Bytes()); len(text) > 0 && !yield(Line{Number: number, Text: text}) {
				return
			}
		}
		if err := scanner.Err(); errors.Is(err, bufio.ErrTooLong) {
			yield(Line{Number: number, Err: fmt.Errorf("%w: it has over 1 GiB, the most that --max-payload can be", messages.ErrLimit)})
		} else if err != nil {
			yield(Line{Number: number, Err: err})
		}
	}
}

type failureNote struct {
	io.Reader
	failed bool
}

func (f *failureNote) Read(p []byte) (int, error) {
	n, err := f.Reader.Read(p)
	f.failed = err != nil && !errors.Is(err, io.EOF)
	return n, err
}

// Document reads one JSON value, which may take many lines.
func Document(input io.Reader) ([]byte, error) {
	text, err := io.ReadAll(asText(input))
	if err != nil {
		return nil, err
	}
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, ErrEmpty
	}
	err = Check(text)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		err = fmt.Errorf("line %d: %w", 1+bytes.Count(text[:max(syntax.Offset-1, 0)], []byte("\n")), syntax)
	}
	return text, err
}

// ErrEmpty is the error of a Document that has nothing but space.
var ErrEmpty = errors.New("it is empty")

// Check says why text is not one JSON value.
func Check(text []byte) error {
	switch {
	case !utf8.Valid(text):
		return errNotUTF8
	case !json.Valid(text):
		return fmt.Errorf("it is not one JSON value: %w", json.Unmarshal(text, new(json.RawMessage)))
	}
	return nil
}

// LineError is the fault of one line, before which all have taken effect.
type LineError struct {
	Line, Before int
	// Done says what has become of the lines before it, such as "events before it are emitted".
	Done string
	Err  error
}

func (e *LineError) Error() string {
	return fmt.Sprintf("line %d: %v; the %d %s", e.Line, e.Err, e.Before, e.Done)
}

// Unwrap returns the cause.
func (e *LineError) Unwrap() error { return e.Err }

// Each checks each line and gives it to use, until one fails. It returns how many have been used.
func Each(input io.Reader, done string, use func(text []byte) error) (count int, err error) {
	for l := range Lines(input) {
		if l.Err == nil {
			l.Err = Check(l.Text)
		}
		if l.Err == nil {
			l.Err = use(l.Text)
		}
		if l.Err != nil {
			return count, &LineError{Line: l.Number, Before: count, Done: done, Err: l.Err}
		}
		count++
	}
	return count, nil
}
