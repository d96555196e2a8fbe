package codec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"

	"github.com/tidwall/gjson"
)

// JSON reads and writes values of type T as people do, on one goroutine. It keeps
// its decoder from value to value, which is several times as fast as one each. The zero value is ready.
type JSON[T any] struct {
	// Lenient ignores the fields that T does not have, and takes null for zero. It is set before the first use.
	Lenient bool

	cell    T
	input   bytes.Buffer
	decoder *json.Decoder
	fed     int64
	output  bytes.Buffer
	encoder *json.Encoder
}

var errNotOneValue = errors.New("it is not exactly one JSON value")

var unmarshaler = reflect.TypeFor[json.Unmarshaler]()

// takesNull reports whether null means something for a type. For any other it would pass for a zero.
func takesNull(t reflect.Type) bool {
	kinds := []reflect.Kind{reflect.Pointer, reflect.Interface, reflect.Map, reflect.Slice}
	return t.Size() == 0 || slices.Contains(kinds, t.Kind()) || reflect.PointerTo(t).Implements(unmarshaler)
}

// Decode refuses a field that T does not have, since a misspelt one would pass for a zero.
func (j *JSON[T]) Decode(text []byte) (T, error) {
	var zero T
	text = bytes.TrimSpace(text)
	if string(text) == "null" && !takesNull(reflect.TypeFor[T]()) {
		return zero, fmt.Errorf("it is null, and must be of type %s", reflect.TypeFor[T]())
	}
	if j.decoder == nil {
		j.input.Reset()
		j.decoder, j.fed = json.NewDecoder(&j.input), 0
		if !j.Lenient {
			j.decoder.DisallowUnknownFields()
		}
	}
	end := j.fed + int64(len(text))
	j.input.Write(text)
	j.input.WriteByte('\n')
	j.fed = end + 1

	err := j.decoder.Decode(&j.cell)
	value := j.cell
	j.cell = zero
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || (err == nil && j.decoder.InputOffset() != end) {
		err = errNotOneValue
	}
	if err == nil && !j.Lenient && bytes.Contains(text, []byte("null")) {
		err = checkNulls(gjson.ParseBytes(text), reflect.TypeFor[T](), "an element", 0)
	}
	if err != nil {
		j.decoder = nil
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
