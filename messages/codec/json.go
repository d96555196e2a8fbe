package codec

import (
	"bytes"
	"encoding/json"
	"encoding/json/jsontext"
	jsonv2 "encoding/json/v2"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/tidwall/gjson"
)

// JSON reads and writes values of type T as people do, on one goroutine. The zero value is ready.
type JSON[T any] struct {
	// Lenient ignores the fields and elements that T has no room for, and takes null for zero.
	Lenient bool

	cell    T
	output  bytes.Buffer
	encoder *json.Encoder
}

// These read as json.Unmarshal does, but in one pass.
var (
	lenientReading = jsonv2.JoinOptions(json.DefaultOptionsV1(), json.ReportErrorsWithLegacySemantics(false))
	strictReading  = jsonv2.JoinOptions(lenientReading, jsonv2.RejectUnknownMembers(true), json.UnmarshalArrayFromAnyLength(false))
)

// readsItself is false of json.Number, which would take null for no number at all.
func readsItself(t reflect.Type) bool {
	pointer := reflect.PointerTo(t)
	return t != reflect.TypeFor[json.Number]() &&
		(pointer.Implements(reflect.TypeFor[json.Unmarshaler]()) || pointer.Implements(reflect.TypeFor[jsonv2.UnmarshalerFrom]()))
}

// takesNull reports whether null means something for a type. For any other it would pass for a zero.
func takesNull(t reflect.Type) bool {
	kinds := []reflect.Kind{reflect.Pointer, reflect.Interface, reflect.Map, reflect.Slice}
	return t.Size() == 0 || slices.Contains(kinds, t.Kind()) || readsItself(t)
}

// Decode refuses a field that T does not have, since a misspelt one would pass for a zero.
func (j *JSON[T]) Decode(text []byte) (T, error) {
	var zero T
	text = bytes.TrimSpace(text)
	if string(text) == "null" && !takesNull(reflect.TypeFor[T]()) {
		return zero, fmt.Errorf("it is null, and must be of type %s", reflect.TypeFor[T]())
	}
	options := strictReading
	if j.Lenient {
		options = lenientReading
	}
	err := jsonv2.Unmarshal(text, &j.cell, options)
	if _, is := errors.AsType[*jsonv2.SemanticError](err); is {
		// Only this option, which costs a second pass, lets through the odd types and tags that encoding/json does.
		j.cell = zero
		err = jsonv2.Unmarshal(text, &j.cell, options, json.ReportErrorsWithLegacySemantics(true))
	} else if wrong, is := errors.AsType[*jsontext.SyntacticError](err); is {
		err = fmt.Errorf("it is not exactly one JSON value: %w", wrong.Err)
	}
	value := j.cell
	j.cell = zero
	if err == nil && !j.Lenient && bytes.Contains(text, []byte("null")) {
		err = checkNulls(gjson.ParseBytes(text), reflect.TypeFor[T](), "an element", 0)
	}
	if err != nil {
		return zero, err
	}
	return value, nil
}

// Encode returns one line without its end. It is valid until the next call.
func (j *JSON[T]) Encode(value T) ([]byte, error) {
	if j.encoder == nil {
		j.encoder = json.NewEncoder(&j.output)
		j.encoder.SetEscapeHTML(false)
	}
	j.output.Reset()
	var zero T
	j.cell = value
	err := j.encoder.Encode(&j.cell)
	j.cell = zero
	return bytes.TrimSuffix(j.output.Bytes(), []byte("\n")), err
}
