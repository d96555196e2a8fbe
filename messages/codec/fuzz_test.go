package codec

import (
	"bytes"
	"encoding/json"
	"encoding/json/jsontext"
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/actorgrid/actorgrid/messages"
	"github.com/actorgrid/actorgrid/messages/testkit"
)

type greedy struct {
	Any    any
	Tree   *tree
	Blocks [][1 << 16]byte
	ByName map[string][1 << 16]byte
}

func FuzzDecodingIsFrugal(f *testing.F) {
	const claim = "\xdc\x10\x00"
	padding := strings.Repeat("\xc1", 1<<12)
	f.Add([]byte("\x81\xa3Any" + strings.Repeat("\x92\x00"+claim, 2000) + padding))
	f.Add([]byte("\x81\xa4Tree" + strings.Repeat("\x81\xa8Children"+claim, 2000) + padding))
	f.Add([]byte("\x81\xa6Blocks" + claim + padding))
	f.Add([]byte("\x81\xa3Any" + strings.Repeat("\x92\x01\xde\x10\x00\xa0", 1000) + padding))
	f.Add([]byte("\x81\xa6ByName\xde\x10\x00" + padding))
	c := must(For[greedy]())
	f.Fuzz(func(t *testing.T, payload []byte) {
		testkit.Frugal(t, payload, func() { _, _ = c.DecodeAs(messages.MessagePack, payload) })
	})
}

func TestAListThatGrowsAsItIsReadArrivesWhole(t *testing.T) {
	var deep any = make([]any, 1000)
	for range 20 {
		deep = []any{deep}
	}
	survives(t, deep)
	survives(t, make([]*tree, 100_000))
}

func FuzzToJSON(f *testing.F) {
	c := must(For[everything]())
	f.Add(c.Outline(), must(c.Coder().Encode(everything{})))
	f.Add("", []byte(strings.Repeat("\x81", 9000)+strings.Repeat("\xc0", 9001))) // keys within keys
	f.Fuzz(func(t *testing.T, outline string, payload []byte) {
		testkit.Frugal(t, payload, func() {
			if text, err := ToJSON(&messages.Head{Outline: outline}, payload); err == nil && !json.Valid(text) {
				t.Errorf("it has given %q", text)
			}
		})
	})
}

func FuzzJSONReadsEachValueAloneAndAsEncodingJSONDoes(f *testing.F) {
	type value struct {
		Name   string
		Count  int64
		Exact  json.Number
		Raw    json.RawMessage
		Bytes  []byte
		Pair   [2]float32
		Quoted uint8 `json:"q,string"`
		When   time.Time
		Any    any
		ByID   map[int]*value
	}
	whole := `{"name":"\u00e9","Count":-5,"Exact":1.50,"Raw":[ 1],"Bytes":"YQ==","Pair":[1,2e30],"q":"7","When":"2020-01-01T00:00:00Z","Any":{"a":[1]}}`
	f.Add([]byte(whole), []byte(`{"ByID":{"1":{"Count":27670116110564327421}}}`))
	f.Add([]byte(`{"Name":"half`), []byte(whole))
	f.Add([]byte(whole), []byte(`{"ByID":{"1":null},"Other":1}`))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		reader := JSON[*value]{Lenient: true}
		_, _ = reader.Decode(first)
		got, err := reader.Decode(second)
		var want *value
		if wantErr := json.Unmarshal(bytes.TrimSpace(second), &want); (err == nil) != (wantErr == nil) || (err == nil && !reflect.DeepEqual(got, want)) {
			t.Errorf("got %+v, %v; want %+v, %v", got, err, want, wantErr)
		}
	})
}

func FuzzShape(f *testing.F) {
	hosted := &messages.Signature{Input: must(For[tree]()).Shape()}
	f.Add(must(hosted.MarshalVT()))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		if claimed := (&messages.Signature{}); claimed.UnmarshalVTUnsafe(encoded) == nil {
			testkit.Frugal(t, encoded, func() { _, _ = Compatible(claimed, hosted), Compatible(claimed, claimed) })
		}
	})
}

func TestAMadeUpShapeIsRefusedCheaply(t *testing.T) {
	ring := func(size uint32) *messages.Signature {
		shape := &messages.Shape{}
		for i := range size {
			shape.Types = append(shape.Types, &messages.Shape_Type{Kind: kindStruct, Parts: []*messages.Shape_Part{{Name: "Next", Type: (i + 1) % size}}})
		}
		return &messages.Signature{Input: shape}
	}
	testkit.Frugal(t, nil, func() {
		if err := Compatible(ring(401), ring(400)); !errors.Is(err, messages.ErrMalformed) {
			t.Errorf("got %v", err)
		}
	})
}

func TestNullDoesNotPassForZero(t *testing.T) {
	type quote struct {
		base
		Price  float64 `json:"px,omitempty"`
		Bid    *float64
		Note   string
		Draws  [][]float64
		ByName map[string]bool
		Next   *quote
		Raw    json.RawMessage
	}
	for text, want := range map[string]string{
		`{"Bid":null,"Note":null,"Draws":[null],"Next":{"Note":"null"},"Raw":[null]}`: "",

		`{"PX":null}`:              `"PX" is null, and must be of type float64`,
		`{"Next":{"id":null}}`:     `"id" is null`,
		`{"Draws":[[1],[2,null]]}`: `"Draws" is null`,
		`{"ByName":{"a":null}}`:    `"a" is null`,
	} {
		if _, err := new(JSON[quote]).Decode([]byte(text)); (err == nil) != (want == "") || (err != nil && !strings.Contains(err.Error(), want)) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestJSONReadsTheOddTypesThatEncodingJSONDoes(t *testing.T) {
	type odd struct {
		time.Duration
		Count int `json:"count,omitEmpty"` //nolint:staticcheck // misspelt, as people do
	}
	if got, err := new(JSON[odd]).Decode([]byte(`{"Duration":5,"count":1}`)); err != nil || got != (odd{5, 1}) {
		t.Errorf("got %+v, %v", got, err)
	}
	if got, err := new(JSON[[2]int]).Decode([]byte(`[1,2,3]`)); err == nil {
		t.Errorf("three elements gave %v", got)
	}
}

// optional reads null as -1.
type optional int

func (o *optional) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	*o = -1
	return d.SkipValue()
}

func TestATypeThatReadsItselfMayTakeNull(t *testing.T) {
	if got, err := new(JSON[[]optional]).Decode([]byte(`[null]`)); err != nil || got[0] != -1 {
		t.Errorf("got %v, %v", got, err)
	}
	if got, err := new(JSON[json.Number]).Decode([]byte(`null`)); err == nil {
		t.Errorf("null gave the number %q", got)
	}
}
