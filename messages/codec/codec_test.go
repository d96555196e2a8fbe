package codec

import (
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"net"
	"net/netip"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"
	"pgregory.net/rapid"

	"github.com/actorgrid/actorgrid/messages"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func convert[From, To any](v From) (To, error) {
	payload, err := must(For[From]()).Coder().Encode(v)
	if err != nil {
		var none To
		return none, err
	}
	return must(For[To]()).Decode(payload)
}

func survives[T any](t rapid.TB, sent T) {
	t.Helper()
	if got, err := convert[T, T](sent); err != nil || !reflect.DeepEqual(got, sent) {
		t.Errorf("sent %#v\n got %#v, %v", sent, got, err)
	}
}

type tree struct {
	Name     string
	Children []*tree
}

type base struct{ ID int }

type stamped struct {
	time.Time
	base
	Note string
}

type everything struct {
	Bool    bool
	Small   int8
	Big     uint64
	Single  float32
	Text    string
	Bytes   []byte
	Array   [3]uint8
	Matrix  [][2]float64
	Numbers []int32
	Index   map[string][]int64
	Keyed   map[base]*string
	Twice   **int
	ToNil   *[]float32
	Delay   time.Duration
}

func TestAnyValueArrivesEqual(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) { survives(t, rapid.Make[everything]().Draw(t, "value")) })
}

func TestAwkwardValuesArriveEqual(t *testing.T) {
	india := time.Date(2027, 1, 2, 3, 4, 5, 6, time.FixedZone("", 19800))
	survives(t, india)
	survives(t, time.Time{})
	survives(t, stamped{india, base{7}, "beside an embedded time"})
	survives(t, new(big.Int).Lsh(big.NewInt(-42), 200))
	survives(t, map[string]big.Int{"by value": *big.NewInt(42)})
	survives(t, big.NewRat(1, 3))
	survives(t, map[netip.Addr]netip.Prefix{netip.MustParseAddr("fe80::1%eth0"): netip.MustParsePrefix("10.0.0.0/8")})
	survives(t, net.IP{10, 0, 0, 1})
	survives(t, must(url.Parse("https://user:word@example.com/a?b=c")))
	survives(t, &tree{"root", []*tree{{Name: "leaf"}, nil, {Children: []*tree{}}}})
	survives(t, []byte("as it is"))
	survives(t, struct{ Nil, Empty []byte }{nil, []byte{}})
	survives(t, "not UTF-8: \xff")
	survives(t, complex(1, math.Inf(-1)))
	survives(t, new([]int(nil)))
	survives[any](t, map[string]any{
		"nil": nil, "int": 200, "negative": -1, "wide": math.MaxInt64, "whole float": 2.0, "int64": int64(1), "uint8": uint8(1),
		"number": json.Number("1e400"), "list": []any{true, "x", []any{}, []any(nil), map[string]any{}}, "time": india, "strings": []string{"a"},
	})
}

func TestProtobufTravelsAsProtobuf(t *testing.T) {
	sent := wrapperspb.String("hello")
	if payload := must(must(For[*wrapperspb.StringValue]()).Coder().Encode(sent)); string(payload) != string(must(proto.Marshal(sent))) {
		t.Errorf("payload %q", payload)
	}
	type nested struct{ Set, Empty, Nil *wrapperspb.StringValue }
	got := must(convert[nested, nested](nested{sent, wrapperspb.String(""), nil}))
	if !proto.Equal(got.Set, sent) || got.Empty == nil || got.Nil != nil {
		t.Errorf("got %v", got)
	}
}

func refused[T any](t *testing.T, naming string) {
	t.Helper()
	if _, err := For[T](); err == nil || !strings.Contains(err.Error(), naming) {
		t.Errorf("%s: got %v, want an error that names %q", reflect.TypeFor[T](), err, naming)
	}
}

func TestTypesThatCannotTravelAreRefusedByField(t *testing.T) {
	type date time.Time
	type secretive struct{ hidden int }
	_ = secretive{}.hidden
	refused[struct{ Inner []map[string]*secretive }](t, "field Inner: field hidden: it is unexported")
	refused[struct{ Due date }](t, "field Due")
	refused[struct{ Done chan int }](t, "field Done: it is a channel")
	refused[struct{ Hook func() }](t, "field Hook: it is a function")
	refused[struct{ Cause error }](t, "field Cause")
	refused[struct{ *base }](t, "field base")
	refused[struct {
		A int `msgpack:"B"`
		B int
	}](t, "two fields are named B")

	type skipping struct {
		Kept  int
		cache chan int `msgpack:"-"`
	}
	if got := must(convert[skipping, skipping](skipping{1, make(chan int)})); got != (skipping{Kept: 1}) {
		t.Errorf("got %+v", got)
	}
}

func TestValuesThatCannotTravelAreErrors(t *testing.T) {
	cycle := &tree{}
	cycle.Children = []*tree{cycle}
	if _, err := convert[*tree, *tree](cycle); err == nil || !strings.Contains(err.Error(), "cyclic") || len(err.Error()) > 200 {
		t.Errorf("a cycle: %v", err)
	}
	if _, err := convert[any, any]([]any{base{1}}); err == nil || !strings.Contains(err.Error(), "codec.base") {
		t.Errorf("a struct in an any: %v", err)
	}
	if got, err := convert[int, int8](300); err == nil {
		t.Errorf("300 became the int8 %d", got)
	}
	if got, err := convert[int, uint](-1); err == nil {
		t.Errorf("-1 became the uint %d", got)
	}
}

func mismatch[Client, Node any]() error {
	signature := func(shape *messages.Shape) *messages.Signature {
		return &messages.Signature{Common: shape, Update: shape, Input: shape, Output: shape}
	}
	return Compatible(signature(must(For[Client]()).Shape()), signature(must(For[Node]()).Shape()))
}

func TestAddingOrRemovingAFieldIsCompatible(t *testing.T) {
	type before struct {
		Gone []map[string]any
		Kept int32
	}
	type after struct {
		Kept  *int64
		Added string
	}
	if err := mismatch[before, after](); err != nil {
		t.Error(err)
	}
	if got := must(convert[before, after](before{[]map[string]any{{"a": 1}}, 5})); *got.Kept != 5 || got.Added != "" {
		t.Errorf("got %+v", got)
	}
	if err := mismatch[tree, *tree](); err != nil {
		t.Error(err)
	}
}

func TestOtherDisagreementsAreNamed(t *testing.T) {
	for want, err := range map[string]error{
		"is string in the client and int (integer) on the node": mismatch[string, int](),
		"common data.element.ID is":                             mismatch[[]base, []struct{ ID float64 }](),
		"struct base{ID} in the client and struct tree":         mismatch[base, tree](),
		"struct {} in the client":                               mismatch[struct{}, base](),
		"Time (marshaled as binary)":                            mismatch[time.Time, netip.Addr](),
		"google.protobuf.StringValue":                           mismatch[*wrapperspb.StringValue, *wrapperspb.BytesValue](),
		"[]byte itself":                                         mismatch[[]byte, json.RawMessage](),
		"malformed":                                             Compatible(&messages.Signature{}, &messages.Signature{Input: &messages.Shape{}}),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q in it", err, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	type target struct {
		Everything everything
		Any        any
		ByAny      map[any]int
		Tree       *tree
	}
	c := must(For[target]())
	f.Add(must(c.Coder().Encode(target{Any: map[string]any{"a": []any{1.5}}, ByAny: map[any]int{"k": 1}, Tree: &tree{}})))
	f.Add([]byte("\x81\xa3Any\x92\x00\xdd\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, payload []byte) {
		if value, err := c.Decode(payload); err == nil {
			if _, err := c.Coder().Encode(value); err != nil {
				t.Errorf("what was decoded cannot be encoded: %v", err)
			}
		}
	})
}

type touchy struct{ Panic bool }

func (v touchy) MarshalBinary() ([]byte, error) { return fmt.Append(nil, v.Panic), nil }

func (*touchy) UnmarshalBinary(data []byte) error {
	if string(data) == "true" {
		panic("touchy")
	}
	return nil
}

func TestAPanicLeavesNothingForTheNextValue(t *testing.T) {
	type input struct {
		Tags []string
		Last touchy
	}
	coder := must(For[input]()).Coder()
	func() {
		defer func() { _ = recover() }()
		must(coder.Decode(coder.Keep(must(coder.Encode(input{[]string{"secret"}, touchy{true}})))))
		t.Error("no panic")
	}()
	if got := must(coder.Decode(must(must(For[input]()).Coder().Encode(input{})))); got.Tags != nil {
		t.Errorf("got %v", got.Tags)
	}
}
