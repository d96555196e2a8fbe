package jsonl

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func describe(input io.Reader) (text string) {
	for l := range Lines(input) {
		text += fmt.Sprintf("%d:%s:%v ", l.Number, l.Text, l.Err)
	}
	return text
}

func TestLinesKeepTheirNumbersHoweverTheBytesArrive(t *testing.T) {
	const file, want = "\ufeff12\r\n\r\n\n [3, 4] \n5", "1:12:<nil> 4:[3, 4]:<nil> 5:5:<nil> "
	for _, arrive := range []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.HalfReader, iotest.DataErrReader} {
		if got := describe(arrive(strings.NewReader(file))); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestALineThatIsCutShortIsNoValue(t *testing.T) {
	got := describe(io.MultiReader(strings.NewReader("123\n12"), iotest.ErrReader(io.ErrUnexpectedEOF)))
	if want := "1:123:<nil> 2::unexpected EOF "; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
