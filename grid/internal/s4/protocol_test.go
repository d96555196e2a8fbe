package s4_test

import (
	"encoding/binary"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func (l *lab) greeting(t *testing.T) {
	want := regexp.MustCompile(`^\{"protocol":\{"name":"generic-json","versionMajor":1,"versionMinor":0\},"uuid":"[-0-9a-f]{36}"\}\n$`)
	var greetings [2]string
	for i := range greetings {
		d := dial(t, l.port)
		d.write("")
		greetings[i] = d.read()
		if len(greetings[i]) != 117 || !want.MatchString(greetings[i]) {
			t.Errorf("got %q", greetings[i])
		}
		d.wantEnd()
	}
	if greetings[0] == greetings[1] {
		t.Error("two clients got the same UUID")
	}
}

// Each case has the later faults too, which shows the order of the checks.
func (l *lab) refusals(t *testing.T) {
	const id = `"uuid":"c7c9df6e-754a-41c5-aa8b-a373dcf2b4a6"`
	for _, c := range [][2]string{
		{`{"uuid":`, "malformed JSON"},
		{`[]`, "malformed JSON"},
		{`{"readMode":"x"}`, "missing UUID"},
		{`{"uuid":""}`, "missing UUID"},
		{`{"uuid":"nonsense","readMode":"x"}`, "malformed UUID"},
		{`{` + id + `,"readMode":"Some","writeMode":"x"}`, "unknown readMode Some"},
		{`{` + id + `,"readMode":"select","writeMode":"Maybe"}`, "unknown writeMode Maybe"},
		{`{` + id + `,"readMode":"none","writeMode":"disabled"}`, "read and write disabled"},
		{`{` + id + `,"readMode":"select"}`, "missing readInclude and readExclude"},
	} {
		d := dial(t, l.port)
		d.write(c[0])
		wantJSON(t, d.read(), `{"status":"failed","reason":"`+c[1]+`"}`)
		d.wantEnd()
	}
}

func (l *lab) handshakes(t *testing.T) {
	for _, terms := range [][]string{
		nil,
		{`"writeMode": "enabled", "readMode": "private"`},
		{`"readMode":"Private","writeMode":"Enabled","readInclude":[],"readExclude":[]`},
		{`"readMode":"Select","writeMode":"Enabled","readInclude":[""],"readExclude":[],"unknown":{}`},
	} {
		d := connect(t, l.port, terms...)
		d.wantProperty("keeper", "nobody", "$id", "")
		d.goodbye()
	}
}

func (l *lab) longFrame(t *testing.T) {
	d := connect(t, l.port)
	d.raw(binary.BigEndian.AppendUint32(nil, 10<<20+1))
	d.wantEnd()
	l.wantLetters(t, "limit of 10 MiB")
}

func (l *lab) readModes(t *testing.T) {
	readers := map[*driver][]string{}
	for terms, streams := range map[string][]string{
		`"readMode":"none"`:                                                         nil,
		`"readInclude":["Left"]`:                                                    nil,
		`"readMode":"ALL","readExclude":["Left"]`:                                   {"Left", "Right"},
		`"readMode":"select","readInclude":[]`:                                      {"Left", "Right"},
		`"readMode":"select","readInclude":["Left","Notes"]`:                        {"Left"},
		`"readMode":"select","readExclude":["Left"]`:                                {"Right"},
		`"readMode":"select","readInclude":["Left","Right"],"readExclude":["Left"]`: {"Right"},
		`"readMode":"select","readInclude":["left","*","Ri",""]`:                    nil,
	} {
		readers[connect(t, l.port, terms)] = streams
	}
	writer := connect(t, l.otherPort)
	writer.send("Notes", noteClass, `{"key":"modes","publish":"Left"}`, keyed)
	writer.send("Notes", noteClass, `{"key":"modes","publish":"Right"}`, keyed)
	writer.goodbye()
	for d, want := range readers {
		var got []string
		for range want {
			got = append(got, d.receive().Stream)
		}
		slices.Sort(got)
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	for d := range readers {
		d.goodbye()
	}
}

func (l *lab) responsesArePrivate(t *testing.T) {
	stranger, deaf := connect(t, l.port, `"readMode":"all"`), connect(t, l.port, `"readMode":"none"`)
	deaf.request("keeper", "nobody", "$id")
	deaf.goodbye()

	older := connect(t, l.port)
	newer := connectAs(t, l.port, older.uuid, `"readMode":"select","readExclude":["@client-adapter"]`)
	older.request("keeper", "nobody", "$id")
	newer.response()
	older.goodbye()
	newer.wantProperty("keeper", "nobody", "$id", "") // S4 would have forgotten it with the older one
	newer.goodbye()
	stranger.goodbye()
}

func (l *lab) noEcho(t *testing.T) {
	d := connect(t, l.port, `"readMode":"all"`)
	d.send("Right", noteClass, `{"key":"echo","id":1}`, keyed)
	d.send("Notes", noteClass, `{"key":"echo","id":2,"publish":"Right"}`, keyed)
	wantJSON(t, d.receive().Object, `{"key":"echo","id":2,"publish":"Right"}`)
	d.goodbye()
	l.wantLetters(t)
}

func (l *lab) binding(t *testing.T) {
	d := connect(t, l.port, `"readMode":"all"`)
	const wide = `{"key":"bound","id":9223372036854775807,"text":"<it's> é😀 null","publish":"Left"}`
	const plain = `{"key":"bound","id":0,"publish":"Left"}`
	for _, c := range [][2]string{
		{`{"key":"bound","publish":"Left","_index":1,"text":null}` + "\n", plain},
		{"\ufeff" + plain + "\r\n", plain},
		{"\u00ef\u00bb\u00bf" + plain, plain},
		{wide, wide},
	} {
		d.send("Notes", noteClass, "\r\n", keyed)
		d.send("Notes", noteClass, c[0], keyed, `"unknown":[1]`)
		m := d.receive()
		wantJSON(t, m.Object, c[1])
		if m.Stream != "Left" || m.Class != noteClass {
			t.Errorf("got %+v", m)
		}
	}
	d.write(`{"object":` + plain + `,"keys":["key"],"class":"` + noteClass + `","stream":"Notes"}`)
	wantJSON(t, d.receive().Object, plain)
	d.goodbye()
	l.wantLetters(t)
}

func (l *lab) keyless(t *testing.T) {
	d := connect(t, l.port)
	d.send("Notes", noteClass, `{"key":"wild","id":1}`)
	d.send("Notes", noteClass, `{"key":"wild","id":2}`, keyed)
	d.wantProperty("keeper", "wild", "$IDs", "[2]")
	d.send("#keeper2", singlePE, `{"target":["wild"],"query":["$IDs"],"rinfo":{}}`)
	wantJSON(t, []any{d.response().Result, d.response().Result}, `[{"$IDs":[2]},{"$IDs":[1,2]}]`)
	d.goodbye()
}

func (l *lab) badEvents(t *testing.T) {
	d := connect(t, l.port)
	const good = `{"key":"bad","id":1,"text":null}`
	var causes []string
	for _, c := range [][2]string{
		{`nonsense`, "not a JSON object"},
		{"{\"stream\":\"\xff\"}", "not a JSON object in UTF-8"},
		{`{"stream":"Notes","object":"{}"}`, "needs a stream, a class and an object"},
		{`{"stream":"Notes","class":"c","object":3}`, "needs a stream, a class and an object"},
		{envelope("Notes", "io.s4.test.Other", good, keyed), `its class is "io.s4.test.Other"`},
		{envelope("Nowhere", noteClass, good, keyed), `nothing reads stream "Nowhere"`},
		{envelope("@client-adapter", noteClass, good), `nothing reads stream "@client-adapter"`},
		{envelope(strings.Repeat("s", 5000), noteClass, good), "the name of a stream has 5000 bytes"},
		{envelope("KeyedOnly", noteClass, good), "it has no keys"},
		{envelope("Notes", noteClass, good, `"keys":[]`), "its keys name no field"},
		{envelope("Notes", noteClass, good, `"keys":["key","absent"]`), `its key "absent" is missing`},
		{envelope("Notes", noteClass, good, `"keys":["text"]`), `its key "text" is missing or null`},
		{envelope("Notes", noteClass, `{"key":"bad",`, keyed), "not exactly one JSON value"}, // S4 would close the session
		{envelope("Notes", noteClass, `{"key":"bad","id":"x"}`, keyed), "cannot unmarshal string"},
	} {
		d.write(c[0])
		causes = append(causes, c[1])
	}
	d.send("Notes", noteClass, `{"key":"bad","id":2}`, keyed)
	d.wantProperty("keeper", "bad", "$IDs", "[2]")
	d.goodbye()
	l.wantLetters(t, causes...)
}

func (l *lab) readOnly(t *testing.T) {
	reader := connect(t, l.port, `"readMode":"all","writeMode":"disabled"`)
	reader.send("Notes", noteClass, `{"key":"muted","id":1}`, keyed)
	reader.write("")
	writer := connect(t, l.port)
	writer.send("Notes", noteClass, `{"key":"muted","id":2,"publish":"Left"}`, keyed)
	wantJSON(t, reader.receive().Object, `{"key":"muted","id":2,"publish":"Left"}`)
	must(t, reader.conn.(interface{ CloseWrite() error }).CloseWrite())
	reader.wantEnd()
	writer.wantProperty("keeper", "muted", "$IDs", "[2]")
	l.wantLetters(t, "writeMode disabled")
}

// sendMany returns the list of their IDs.
func (d *driver) sendMany(key string, count int) string {
	var frames []byte
	var ids []string
	for id := range count {
		frames = append(frames, framed(envelope("KeyedOnly", noteClass, fmt.Sprintf(`{"key":%q,"id":%d}`, key, id), keyed))...)
		ids = append(ids, fmt.Sprint(id))
	}
	d.raw(frames)
	return "[" + strings.Join(ids, ",") + "]"
}

func (l *lab) departure(t *testing.T) {
	for key, leave := range map[string]func(*driver){
		"goodbye": func(d *driver) { d.write(""); _ = d.conn.Close() },
		"eof":     func(d *driver) { _ = d.conn.Close() },
		"cut":     func(d *driver) { d.raw(framed("a frame")[:6]); _ = d.conn.Close() },
		"after": func(d *driver) {
			d.raw(append(framed(""), framed(envelope("Notes", noteClass, `{"key":"after"}`, keyed))...))
		},
		"idle": func(*driver) {},
	} {
		d := connect(t, l.port)
		want := d.sendMany(key, 100)
		leave(d)
		connect(t, l.port).wantProperty("keeper", key, "$IDs", want)
	}

	d := connect(t, l.port)
	want := d.sendMany("closed", 100)
	d.goodbye()
	connect(t, l.otherPort).wantProperty("keeper", "closed", "$IDs", want)
}

func (l *lab) badNeighbours(t *testing.T) {
	dial(t, l.port)
	dial(t, l.port).raw([]byte{0, 0})
	connect(t, l.port, `"readMode":"all"`).raw(framed("half a frame")[:9])

	// This one never stops, and never reads.
	endless, stopped := connect(t, l.port), make(chan struct{})
	go func() {
		defer close(stopped)
		for frame, err := framed(envelope("Notes", noteClass, " ")), error(nil); err == nil; {
			_, err = endless.conn.Write(frame)
		}
	}()
	d := connect(t, l.port, `"readMode":"all"`)
	d.send("Notes", noteClass, `{"key":"neighbour","id":1,"publish":"Left"}`, keyed)
	wantJSON(t, d.receive().Object, `{"key":"neighbour","id":1,"publish":"Left"}`)
	must(t, endless.conn.Close())
	<-stopped
}
