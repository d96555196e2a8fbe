package web

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/grid/internal/jsonl"
	"github.com/actorgrid/actorgrid/messages/codec"
)

// flushDelay is how long a line of a streamed response may wait for more.
const flushDelay = time.Millisecond

// exchange is one request and its response.
type exchange struct {
	ctx     context.Context
	w       http.ResponseWriter
	request *http.Request
	query   url.Values
	body    body

	mu       sync.Mutex
	lines    *bufio.Writer // set once the response streams
	flushing *time.Timer   // set while lines wait
	ended    bool
}

type failure struct {
	Error string `json:"error"`
	// These are set for a bad line: its number, and how many before it have taken effect.
	Line   int  `json:"line,omitempty"`
	Before *int `json:"before,omitempty"`
}

func failureOf(err error) failure {
	if bad, ok := errors.AsType[*jsonl.LineError](err); ok {
		return failure{Error: err.Error(), Line: bad.Line, Before: &bad.Before}
	}
	return failure{Error: err.Error()}
}

func statusOf(err error) int {
	_, ofHandler := errors.AsType[*client.PEError](err)
	_, incomplete := errors.AsType[*client.IncompleteError](err)
	switch {
	case ofHandler:
		return http.StatusUnprocessableEntity
	case errors.Is(err, client.ErrNoQuorum), incomplete, errors.Is(err, context.Canceled):
		return http.StatusServiceUnavailable
	case errors.Is(err, client.ErrNotFound):
		return http.StatusNotFound
	case errors.Is(err, client.ErrLimit):
		return http.StatusRequestEntityTooLarge
	case errors.Is(err, errMethod):
		return http.StatusMethodNotAllowed
	case errors.Is(err, client.ErrTaken), errors.Is(err, fs.ErrExist):
		return http.StatusConflict
	case errors.Is(err, client.ErrClosed):
		return http.StatusGone
	default:
		return http.StatusBadRequest
	}
}

// handler reports an error by the status, or in a last line if the response has begun.
func handler(serve func(*exchange) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		x := &exchange{ctx: r.Context(), w: w, request: r, body: body{source: r.Body}}
		x.body.ended.Store(r.ContentLength == 0)
		control := http.NewResponseController(w)
		_ = control.EnableFullDuplex() // HTTP/2 always is
		var err error
		if x.query, err = url.ParseQuery(r.URL.RawQuery); err == nil {
			err = serve(x)
		}
		early := !x.body.ended.Load()
		if early {
			defer x.body.discard(control)()
		}
		if err != nil && x.lines == nil {
			if early {
				w.Header().Set("Connection", "close")
			}
			writeJSON(w, statusOf(err), failureOf(err))
		} else if err != nil {
			text, _ := json.Marshal(failureOf(err)) // it always encodes
			_ = x.line(text)
		}
		if x.flush(true); early {
			_ = control.Flush() // a client that is still sending may be reading too
		}
	}
}

func writeJSON[T any](w http.ResponseWriter, status int, value T) {
	var text bytes.Buffer
	if err := json.NewEncoder(&text).Encode(value); err != nil { // such as a user's value that is nested too deep to wrap
		writeJSON(w, http.StatusInternalServerError, failureOf(err))
		return
	}
	writeText(w, status, text.Bytes())
}

// writeText takes JSON. It cannot fail but for a client that has gone.
func writeText(w http.ResponseWriter, status int, text []byte) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(text))) // so that it is whole before the request is
	w.WriteHeader(status)
	_, _ = w.Write(text)
}

func (x *exchange) reply(value any, err error) error {
	if err == nil {
		writeJSON(x.w, http.StatusOK, value)
	}
	return err
}

// parameters refuses any but the known ones, since a misspelt one would pass for its default.
func (x *exchange) parameters(known ...string) error {
	for name, values := range x.query {
		if !slices.Contains(known, name) {
			return fmt.Errorf("there is no parameter %q; this request takes %s", name, cmp.Or(strings.Join(known, ", "), "none"))
		}
		if len(values) > 1 && name != "property" {
			return fmt.Errorf("parameter %s is given %d times", name, len(values))
		}
	}
	return nil
}

// flag takes a parameter without a value for true.
func (x *exchange) flag(name string) (bool, error) {
	if x.query.Get(name) == "" {
		return x.query.Has(name), nil
	}
	set, err := strconv.ParseBool(x.query.Get(name))
	if err != nil {
		return false, fmt.Errorf("parameter %s is %q and must be true or false", name, x.query.Get(name))
	}
	return set, nil
}

// duration is a JSON string such as "1.5s".
type duration time.Duration

func (d *duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if *d = duration(parsed); err != nil || parsed < 0 {
		return fmt.Errorf("%q is not a duration such as 1.5s", text)
	}
	return nil
}

// document reads the body as one JSON value.
func (x *exchange) document(limit bound) ([]byte, error) {
	if x.request.ContentLength > limit.text() {
		return nil, fmt.Errorf("the body: %w", limit.passed())
	}
	text, err := jsonl.Document(&bounded{source: &x.body, limit: limit})
	if err != nil {
		return nil, fmt.Errorf("the body: %w", err)
	}
	return text, nil
}

// decode reads the body as a T, which an empty one leaves zero.
func (x *exchange) decode[T any](limit bound) (value T, err error) {
	text, err := x.document(limit)
	if errors.Is(err, jsonl.ErrEmpty) {
		return value, nil
	}
	if err == nil {
		if value, err = new(codec.JSON[T]).Decode(text); err != nil {
			err = fmt.Errorf("the body: %w", err)
		}
	}
	return value, err
}

// stream begins a response of JSON Lines.
func (x *exchange) stream() {
	if x.lines == nil {
		x.w.Header().Set("Content-Type", "application/jsonl")
		x.lines = bufio.NewWriterSize(x.w, 64<<10)
	}
}

// allowDuplex comes before the body is read. If the client has sent Expect, as curl does, net/http cannot
// write a header during a read, and a body of unknown length may wait for the response.
func (x *exchange) allowDuplex() {
	if x.request.ContentLength < 0 && x.request.Header.Get("Expect") != "" {
		x.w.WriteHeader(http.StatusContinue)
		x.stream()
		x.flush(false)
	}
}

func (x *exchange) line(text []byte) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.stream(); x.flushing == nil {
		x.flushing = time.AfterFunc(flushDelay, func() { x.flush(false) })
	}
	_, _ = x.lines.Write(text) // a writer keeps its error
	return x.lines.WriteByte('\n')
}

func (x *exchange) flush(last bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.lines != nil && !x.ended && x.lines.Flush() == nil && !last {
		_ = http.NewResponseController(x.w).Flush() // the next line meets the same error
	}
	x.flushing, x.ended = nil, x.ended || last
}
