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
	"sync"
	"time"

	"github.com/actorgrid/actorgrid/client"
)

// These rows send trades as JSON, beside one processor that only decodes the same JSON.

const jsonTrades = 1_000_000

var token = rand.Text()

func keyedTrade(i int) trade {
	t := tradeAt(i)
	t.Symbol = scattered(i, fewKeys)
	return t
}

func tradeLines(at func(int) trade) func() []byte {
	return sync.OnceValue(func() []byte {
		var text bytes.Buffer
		for t := range sequence(jsonTrades, at) {
			_ = json.NewEncoder(&text).Encode(t) // a trade always encodes
		}
		return text.Bytes()
	})
}

var (
	tradesIn  = tradeLines(keyedTrade)
	tradesOut = tradeLines(func(i int) trade { return keyedTrade(i).revalued() })
)

func decodeTrades(context.Context, *lab) (float64, error) {
	text, began := tradesIn(), time.Now()
	for line := range bytes.Lines(text) {
		if err := json.Unmarshal(line, new(trade)); err != nil {
			return 0, err
		}
	}
	return perSecond(jsonTrades, began), nil
}

func (l *lab) command(ctx context.Context, input []byte, output io.Writer, name, argument string) error {
	cmd := exec.CommandContext(ctx, l.nodes[0].Path, name, "--grid", l.first, "--keys", l.dir, argument)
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

// mapTrades times run, and then checks that each line of its output has the right value in it.
func mapTrades(run func(ctx context.Context, l *lab, input []byte, output io.Writer) error) trial {
	output := sync.OnceValue(func() *bytes.Buffer { return bytes.NewBuffer(bytes.Repeat(tradesOut(), 2)) })
	return func(ctx context.Context, l *lab) (float64, error) {
		if _, err := l.grid(ctx, 2); err != nil {
			return 0, err
		}
		input, got := tradesIn(), output()
		got.Reset()
		began := time.Now()
		err := run(ctx, l, input, got)
		rate := perSecond(jsonTrades, began)
		for want := range bytes.Lines(tradesOut()) {
			if line, _ := got.ReadBytes('\n'); err == nil && !bytes.Contains(line, bytes.TrimSpace(want)) {
				err = errWrongResult
			}
		}
		return rate, err
	}
}

var mapCommand = mapTrades(func(ctx context.Context, l *lab, input []byte, output io.Writer) error {
	return l.command(ctx, input, output, "map", tradeService.Name())
})

var mapOverHTTP = mapTrades(func(ctx context.Context, l *lab, input []byte, output io.Writer) error {
	var answer bytes.Buffer
	var session struct{ ID string }
	err := l.request(ctx, http.MethodPost, "/v1/sessions", []byte(`{"service":"trade"}`), &answer)
	if err = errors.Join(err, json.Unmarshal(answer.Bytes(), &session)); err != nil {
		return err
	}
	return l.request(ctx, http.MethodPost, "/v1/sessions/"+session.ID+"/tasks", input, output)
})

// emitTrades has the input made before the clock starts.
func emitTrades(input func() []byte, emit func(ctx context.Context, l *lab, input []byte) error) trial {
	return func(ctx context.Context, l *lab) (float64, error) {
		text := input()
		return durable.rate(jsonTrades, func(ctx context.Context, l *lab, _ *client.Client) error { return emit(ctx, l, text) })(ctx, l)
	}
}

var emitCommand = emitTrades(tradesIn, func(ctx context.Context, l *lab, input []byte) error {
	return l.command(ctx, input, io.Discard, "emit", durable.trades.Name())
})

var emitOverHTTP = emitTrades(tradesIn, func(ctx context.Context, l *lab, input []byte) error {
	return l.request(ctx, http.MethodPost, "/v1/streams/"+url.PathEscape(durable.trades.Name())+"/events", input, io.Discard)
})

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

var tradeFrames = sync.OnceValue(func() (frames []byte) {
	for line := range bytes.Lines(tradesIn()) {
		frames = appendFrame(frames, envelope{durable.trades.Name(), "bench.Trade", []string{"Symbol"}, string(bytes.TrimSpace(line))})
	}
	return frames
})

// emitOverS4 ends with a request, which is answered after the events before it.
var emitOverS4 = emitTrades(tradeFrames, func(_ context.Context, l *lab, frames []byte) error {
	conn, err := net.Dial("tcp", l.s4)
	if err != nil {
		return err
	}
	defer conn.Close()
	hello := appendFrame(nil, map[string]string{"uuid": "00000000-0000-4000-8000-000000000000"})
	request := appendFrame(nil, envelope{Stream: "#" + durable.Name(), Class: "io.s4.message.PrototypeRequest", Object: `{"query":["count"],"rinfo":{}}`})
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
})

func decodeEnvelopes(context.Context, *lab) (float64, error) {
	frames, began := tradeFrames(), time.Now()
	for len(frames) > 0 {
		end := 4 + binary.BigEndian.Uint32(frames)
		var e envelope
		if err := errors.Join(json.Unmarshal(frames[4:end], &e), json.Unmarshal([]byte(e.Object), new(trade))); err != nil {
			return 0, err
		}
		frames = frames[end:]
	}
	return perSecond(jsonTrades, began), nil
}
