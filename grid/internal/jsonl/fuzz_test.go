package jsonl

import (
	"bytes"
	"encoding/json"
	"slices"
	"testing"
	"testing/iotest"
	"unicode/utf8"
)

func FuzzLinesDoNotDependOnHowTheyArrive(f *testing.F) {
	f.Add([]byte("\xef\xbb\xbf{\"a\":1}\r\n\n 2"))
	f.Add([]byte("\xff\xfe1\x00\n\x002\x00"))
	f.Fuzz(func(t *testing.T, input []byte) {
		var whole, trickled []string
		for l := range Lines(bytes.NewReader(input)) {
			if whole = append(whole, string(l.Text)); l.Err == nil && (len(l.Text) == 0 || !utf8.Valid(l.Text)) {
				t.Errorf("line %d is %q", l.Number, l.Text)
			}
		}
		for l := range Lines(iotest.OneByteReader(bytes.NewReader(input))) {
			trickled = append(trickled, string(l.Text))
		}
		if !slices.Equal(whole, trickled) {
			t.Errorf("at once %q, and byte by byte %q", whole, trickled)
		}
		if text, err := Document(bytes.NewReader(input)); err == nil && !json.Valid(text) {
			t.Errorf("%q has passed as a document", text)
		}
	})
}
