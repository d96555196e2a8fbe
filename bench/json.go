package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"time"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
)

// These rows send JSON, beside one processor that only decodes the same JSON.

var token = rand.Text()

// jsonLines is an input of values of one type, made on first use.
type jsonLines[T any] struct {
	count           int
	service, stream string
	in, out         func() []byte // out is what the service makes of in
	frames          func() []byte // in, for the S4 port
}

var (
	tradeLines      = newJSONLines(1_000_000, tradeService, durable.trades, "Symbol", keyedTrade, trade.revalued)
	fewerTradeLines = newJSONLines(200_000, tradeService, durable.trades, "Symbol", keyedTrade, trade.revalued)
	// Base64 makes these lines 1 MiB long.
	largeLines = newJSONLines(100, parcelService, durable.parcels, "Key", parcels(768<<10), func(p parcel) parcel { return p })
)

func keyedTrade(i int) trade {
	t := tradeAt(i)
	t.Symbol = scattered(i, fewKeys)
	return t
}

func newJSONLines[T any](
	count int, service *actors.Service[actors.None, actors.None, T, T], stream *actors.Stream[T], keyField string, at func(int) T, result func(T) T,
) *jsonLines[T] {
	lines := func(at func(int) T) func() []byte {
		return sync.OnceValue(func() []byte {
			var text bytes.Buffer
			for value := range sequence(count, at) {
				_ = json.NewEncoder(&text).Encode(value) // both types always encode
			}
			return text.Bytes()
		})
	}
	j := &jsonLines[T]{count: count, service: service.Name(), stream: stream.Name(), in: lines(at), out: lines(func(i int) T { return result(at(i)) })}
	j.frames = sync.OnceValue(func() (frames []byte) {
		for line := range bytes.Lines(j.in()) {
			frames = appendFrame(frames, envelope{j.stream, "bench.Event", []string{keyField}, string(bytes.TrimSpace(line))})
		}
		return frames
	})
	return j
}

func (j *jsonLines[T]) decodeLines(context.Context, *lab) (float64, error) {
	text, began := j.in(), time.Now()
	for line := range bytes.Lines(text) {
		if err := json.Unmarshal(line, new(T)); err != nil {
			return 0, err
		}
	}
	return perSecond(j.count, began), nil
}

func (l *lab) command(ctx context.Context, input []byte, output io.Writer, name string, args ...string) error {
	cmd := exec.CommandContext(ctx, l.nodes[0].Path, append([]string{name, "--grid", l.first, "--keys", l.dir}, args...)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(input), output, os.Stderr
	return cmd.Run()
}

func (l *lab) request(ctx context.Context, method, path string, input []byte, output io.Writer) error {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+l.http+path, bytes.NewReader(input))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", path, response.Status)
	}
	_, err = io.Copy(output, response.Body)
	return err
}

// timeOutput is the lines a second that run prints. Afterwards it checks that each has the wanted value in it.
func (j *jsonLines[T]) timeOutput(want []byte, run func(output io.Writer) error) (float64, error) {
	got := bytes.NewBuffer(bytes.Repeat([]byte{' '}, len(want)+200*j.count)) // touched before the clock starts
	got.Reset()
	began := time.Now()
	if err := run(got); err != nil {
		return 0, err
	}
	rate := perSecond(j.count, began)
	for value := range bytes.Lines(want) {
		if line, _ := got.ReadBytes('\n'); !bytes.Contains(line, bytes.TrimSpace(value)) {
			return 0, errWrongResult
		}
	}
	return rate, nil
}

func (j *jsonLines[T]) mapRate(ctx context.Context, l *lab, run func(input []byte, output io.Writer) error) (float64, error) {
	if _, err := l.grid(ctx, 2); err != nil {
		return 0, err
	}
	input := j.in()
	return j.timeOutput(j.out(), func(output io.Writer) error { return run(input, output) })
}

func (j *jsonLines[T]) mapCommand(ctx context.Context, l *lab) (float64, error) {
	return j.mapRate(ctx, l, func(input []byte, output io.Writer) error { return l.command(ctx, input, output, "map", j.service) })
}

func (j *jsonLines[T]) mapOverHTTP(ctx context.Context, l *lab) (float64, error) {
	return j.mapRate(ctx, l, func(input []byte, output io.Writer) error {
		var answer bytes.Buffer
		var session struct{ ID string }
		err := l.request(ctx, http.MethodPost, "/v1/sessions", fmt.Appendf(nil, `{"service":%q}`, j.service), &answer)
		if err = errors.Join(err, json.Unmarshal(answer.Bytes(), &session)); err != nil {
			return err
		}
		return l.request(ctx, http.MethodPost, "/v1/sessions/"+session.ID+"/tasks", input, output)
	})
}

// postAndListen stores the lines in a new queue with one command, and then prints them with another.
func (j *jsonLines[T]) postAndListen(ctx context.Context, l *lab) (postRate, listenRate float64, err error) {
	if _, err := l.settledGrid(ctx, 3); err != nil {
		return 0, 0, err
	}
	input, queue, began := j.in(), rand.Text()[:8], time.Now()
	if err := l.command(ctx, input, io.Discard, "post", queue, "note", "-"); err != nil {
		return 0, 0, err
	}
	postRate = perSecond(j.count, began)
	ctx, cancel := context.WithTimeout(ctx, time.Minute) // listen would wait for a lost message for ever
	defer cancel()
	listenRate, err = j.timeOutput(input, func(output io.Writer) error {
		return l.command(ctx, nil, output, "listen", queue, "--count", strconv.Itoa(j.count))
	})
	return postRate, listenRate, err
}

func (j *jsonLines[T]) postCommand(ctx context.Context, l *lab) (float64, error) {
	rate, _, err := j.postAndListen(ctx, l)
	return rate, err
}

func (j *jsonLines[T]) listenCommand(ctx context.Context, l *lab) (float64, error) {
	_, rate, err := j.postAndListen(ctx, l)
	return rate, err
}

func (j *jsonLines[T]) emitRate(ctx context.Context, l *lab, input []byte, send func(input []byte) error) (float64, error) {
	return durable.rate(j.count, func(context.Context, *lab, *client.Client) error { return send(input) })(ctx, l)
}

func (j *jsonLines[T]) emitCommand(ctx context.Context, l *lab) (float64, error) {
	return j.emitRate(ctx, l, j.in(), func(input []byte) error { return l.command(ctx, input, io.Discard, "emit", j.stream) })
}

func (j *jsonLines[T]) emitOverHTTP(ctx context.Context, l *lab) (float64, error) {
	return j.emitRate(ctx, l, j.in(), func(input []byte) error {
		return l.request(ctx, http.MethodPost, "/v1/streams/"+url.PathEscape(j.stream)+"/events", input, io.Discard)
	})
}

func (j *jsonLines[T]) emitOverS4(ctx context.Context, l *lab) (float64, error) {
	return j.emitRate(ctx, l, j.frames(), l.sendToS4)
}

type envelope struct {
	Stream string   `json:"stream"`
	Class  string   `json:"class"`
	Keys   []string `json:"keys"`
	Object string   `json:"object"`
}

func appendFrame[T any](frames []byte, value T) []byte {
	text, _ := json.Marshal(value) // strings always encode
	return append(binary.BigEndian.AppendUint32(frames, uint32(len(text))), text...)
}

// sendToS4 ends with a request, which is answered after the events before it.
func (l *lab) sendToS4(frames []byte) error {
	conn, err := net.Dial("tcp", l.s4)
	if err != nil {
		return err
	}
	defer conn.Close()
	hello := appendFrame(nil, map[string]string{"uuid": "00000000-0000-4000-8000-000000000000"})
	request := appendFrame(nil, envelope{Stream: "#" + durable.name, Class: "io.s4.message.PrototypeRequest", Object: `{"query":["count"],"rinfo":{}}`})
	if _, err := (&net.Buffers{hello, frames, request}).WriteTo(conn); err != nil {
		return err
	}
	reader := bufio.NewReader(conn)
	for i := 0; i < 2 && err == nil; i++ { // the handshake's answer, then the request's
		var size uint32
		if err = binary.Read(reader, binary.BigEndian, &size); err == nil {
			_, err = reader.Discard(int(size))
		}
	}
	return err
}

func (j *jsonLines[T]) decodeEnvelopes(context.Context, *lab) (float64, error) {
	frames, began := j.frames(), time.Now()
	for len(frames) > 0 {
		end := 4 + binary.BigEndian.Uint32(frames)
		var e envelope
		if err := errors.Join(json.Unmarshal(frames[4:end], &e), json.Unmarshal([]byte(e.Object), new(T))); err != nil {
			return 0, err
		}
		frames = frames[end:]
	}
	return perSecond(j.count, began), nil
}
