package s4_test

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"reflect"
	"strings"
	"testing"
	"time"
	"uuid"
)

// patience only turns a hang into a failure.
const patience = time.Minute

// driver is a client that is written from the protocol, and shares no code with the adapter.
type driver struct {
	t    *testing.T
	conn net.Conn
	uuid string
}

type message struct{ Stream, Class, Object string }

func dial(t *testing.T, address string) *driver {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	return &driver{t: t, conn: conn}
}

// connect opens a session. Terms are further members of its first frame.
func connect(t *testing.T, address string, terms ...string) *driver {
	t.Helper()
	return connectAs(t, address, uuid.New().String(), terms...)
}

func connectAs(t *testing.T, address, id string, terms ...string) *driver {
	t.Helper()
	d := dial(t, address)
	d.uuid = id
	d.write(`{` + strings.Join(append(terms, `"uuid":"`+id+`"`), ",") + `}`)
	if got := d.read(); got != `{"status":"ok"}` {
		t.Fatalf("the handshake got %s", got)
	}
	return d
}

func framed(payload string) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(payload))), payload...)
}

// write sends the prefix and the payload apart, as Python and Java do.
func (d *driver) write(payload string) {
	d.t.Helper()
	frame := framed(payload)
	d.raw(frame[:4])
	if payload != "" {
		d.raw(frame[4:])
	}
}

func (d *driver) raw(bytes []byte) {
	d.t.Helper()
	_, err := d.conn.Write(bytes)
	must(d.t, err)
}

func (d *driver) read() string {
	d.t.Helper()
	var size uint32
	must(d.t, binary.Read(d.conn, binary.BigEndian, &size))
	payload := make([]byte, size)
	_, err := io.ReadFull(d.conn, payload)
	must(d.t, err)
	return string(payload)
}

func envelope(stream, class, object string, more ...string) string {
	quoted, _ := json.Marshal(object)
	return `{` + strings.Join(append(more, fmt.Sprintf(`"stream":%q,"class":%q,"object":%s`, stream, class, quoted)), ",") + `}`
}

func (d *driver) send(stream, class, object string, more ...string) {
	d.t.Helper()
	d.write(envelope(stream, class, object, more...))
}

func (d *driver) receive() message {
	d.t.Helper()
	var members map[string]string
	if frame := d.read(); json.Unmarshal([]byte(frame), &members) != nil || len(members) != 3 {
		d.t.Fatalf("got %s, want exactly a stream, a class and an object, each a string", frame)
	}
	return message{members["stream"], members["class"], members["object"]}
}

func (d *driver) wantEnd() {
	d.t.Helper()
	rest, err := io.ReadAll(d.conn)
	if timeout, ok := errors.AsType[net.Error](err); len(rest) > 0 || (ok && timeout.Timeout()) {
		d.t.Fatalf("got %q and %v, want the connection closed without a word", rest, err)
	}
}

// goodbye leaves the socket open, as Java does, and waits for the adapter to close it.
func (d *driver) goodbye() {
	d.t.Helper()
	d.write("")
	d.wantEnd()
}

type response struct {
	Result    map[string]json.RawMessage
	Exception map[string]string
	Request   json.RawMessage
}

func (d *driver) response() (r response) {
	d.t.Helper()
	m := d.receive()
	if m.Stream != "@client-adapter" || m.Class != "io.s4.message.Response" {
		d.t.Fatalf("got %+v, want a response", m)
	}
	must(d.t, json.Unmarshal([]byte(m.Object), &r))
	return r
}

func (d *driver) request(pe, key string, queries ...string) {
	d.t.Helper()
	list, _ := json.Marshal(queries)
	d.send("#"+pe, singlePE, fmt.Sprintf(`{"target":[%q],"query":%s,"rinfo":{}}`, key, list))
}

// wantProperty asks one PE.
func (d *driver) wantProperty(pe, key, query, want string) {
	d.t.Helper()
	d.request(pe, key, query)
	if r := d.response(); string(r.Result[query]) != want {
		d.t.Fatalf("%s of %s %q is %s %v, want %s", query, pe, key, r.Result[query], r.Exception, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wantJSON compares values, with every digit of their numbers.
func wantJSON(t *testing.T, got any, want string) {
	t.Helper()
	text, isText := got.(string)
	if !isText {
		encoded, err := json.Marshal(got)
		must(t, err)
		text = string(encoded)
	}
	parse := func(text string) (value any) {
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.UseNumber()
		must(t, decoder.Decode(&value))
		return value
	}
	if !reflect.DeepEqual(parse(text), parse(want)) {
		t.Errorf("got  %s\nwant %s", text, want)
	}
}
