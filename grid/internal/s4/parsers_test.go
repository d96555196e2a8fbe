package s4

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"
	"uuid"

	"github.com/tidwall/gjson"
)

func FuzzFramesAreReadAsTheyWereWritten(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x02{}\x00\x00\x00\x00"))
	f.Add([]byte("\x00\x00\x00\x14longer than a buffer\x00\x00\x00\x09cut"))
	f.Add([]byte("\x00\xa0\x00\x01"))
	f.Fuzz(func(t *testing.T, input []byte) {
		reader := bufio.NewReaderSize(iotest.HalfReader(bytes.NewReader(input)), 16)
		for rest := input; ; {
			frame, err := readFrame(reader)
			if err != nil {
				if len(rest) >= 4 && int64(binary.BigEndian.Uint32(rest)) <= int64(len(rest)-4) {
					t.Fatalf("a whole frame gave %v", err)
				}
				return
			}
			var ok bool
			if rest, ok = bytes.CutPrefix(rest, framed(frame)); !ok {
				t.Fatalf("%q is not the next frame", frame)
			}
		}
	})
}

func FuzzAHandshakeIsAcceptedOrHasAReason(f *testing.F) {
	f.Add([]byte(`{"uuid":"c7c9df6e-754a-41c5-aa8b-a373dcf2b4a6","readMode":"Select","writeMode":"Enabled","readInclude":[""],"readExclude":[1]}`))
	f.Add([]byte(`{"uuid":7,"readMode":null}`))
	f.Fuzz(func(t *testing.T, frame []byte) {
		terms, err := parseTerms(frame)
		if err != nil && !json.Valid(refusal(err)) {
			t.Fatalf("the refusal is %s", refusal(err))
		}
		if err == nil && (uuid.MustParse(terms.uuid).String() != terms.uuid || (terms.readMode == "none" && (!terms.writes || terms.reads("")))) {
			t.Fatalf("it has accepted %+v", terms)
		}
	})
}

func FuzzAnEnvelopeIsWholeOrHasAFault(f *testing.F) {
	f.Add([]byte(`{"stream":"S","class":"C","keys":["a/b"],"object":"{\"a\":[{\"b\":1,\"c\":null}]}\n"}`))
	f.Add([]byte(`{"stream":"#p","class":"io.s4.message.SinglePERequest","object":{"target":[1],"query":["$x"],"rinfo":{"id":1}}}`))
	f.Fuzz(func(t *testing.T, frame []byte) {
		e := parseEnvelope(frame)
		if e.fault != nil {
			return
		}
		if e.stream == "" || e.class == "" || e.object == "" || !utf8.ValidString(e.stream+e.class+e.object) {
			t.Fatalf("it has accepted %+v", e)
		}
		if r, err := parseRequest(e, "requester"); err == nil && r.Query == nil {
			t.Fatal("a response would repeat its query as null")
		}
		if object := []byte(strings.TrimSpace(e.object)); json.Valid(object) {
			if sent := gjson.GetBytes(outbound(e.stream, e.class, object)[4:], "object").Str; !json.Valid([]byte(sent)) {
				t.Fatalf("%s is sent as %s", object, sent)
			}
		}
	})
}

func TestAFrameMayHaveExactlyTheLimit(t *testing.T) {
	frame, err := readFrame(bufio.NewReader(bytes.NewReader(framed(make([]byte, 10_485_760)))))
	if err != nil || len(frame) != 10_485_760 {
		t.Fatalf("got %d bytes and %v", len(frame), err)
	}
	if _, err := readFrame(bufio.NewReader(strings.NewReader("\xff\xff\xff\xff"))); !errors.Is(err, errFrameTooLong) {
		t.Fatalf("got %v", err)
	}
}

func TestKeyPathsNeedAValueInEveryRecordAndAreBounded(t *testing.T) {
	deep := strings.Repeat(`{"a":`, 1000) + "1" + strings.Repeat("}", 1000)
	for _, c := range []struct{ keys, object, fault string }{
		{`["a/b","c"]`, `{"a":[{"b":1},{"b":2}],"c":[1]}`, ""},
		{`["a/b"]`, `{"a":[{"b":1},{"b":null}]}`, "missing or null"},
		{`["a/b"]`, `{"a":[]}`, "missing or null"},
		{`["a/b"]`, `{"a":3}`, "missing or null"},
		{`"a"`, `{"a":3}`, "no field"},
		{`["` + strings.Repeat("a/", 999) + `a"]`, deep, "more than 32 fields"},
		{`[` + strings.Repeat(`"a",`, 32) + `"a"]`, `{"a":3}`, "more than 32 fields"},
	} {
		err := checkKeys(gjson.Parse(c.keys), gjson.Parse(c.object))
		if (err == nil) != (c.fault == "") || (err != nil && !strings.Contains(err.Error(), c.fault)) {
			t.Errorf("%.40s of %.40s: got %v, want %q", c.keys, c.object, err, c.fault)
		}
	}
}

func TestNullMembersAreLeftOutButNotNullItems(t *testing.T) {
	got := withoutNulls(nil, gjson.Parse(`{"a":null,"b":[null,{"c":null}],"d":"null","e":null}`), 0)
	if want := `{"b":[null,{}],"d":"null"}`; string(got) != want {
		t.Fatalf("got %s, want %s", got, want)
	}
}
