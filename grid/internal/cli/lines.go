package cli

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"iter"
	"os"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/actorgrid/actorgrid/messages"
)

// openInput opens the file that the second argument names, or else standard input.
func openInput(cmd *cobra.Command) (*os.File, error) {
	if name := cmd.Flags().Arg(1); name != "" && name != "-" {
		return os.Open(name)
	}
	return os.Stdin, nil
}

// line is a line that is not blank, or the error that ends the input.
type line struct {
	number int
	text   []byte
	err    error
}

// JSON's decoder would put U+FFFD in the place of other bytes.
var errNotUTF8 = errors.New("it is not UTF-8")

func asText(input io.Reader) io.Reader {
	return transform.NewReader(input, unicode.BOMOverride(transform.Nop))
}

// readLines yields lines whose text is valid until the next.
func readLines(input io.Reader) iter.Seq[line] {
	return func(yield func(line) bool) {
		scanner := bufio.NewScanner(asText(input))
		scanner.Buffer(make([]byte, 64<<10), messages.MaxPayloadSetting)
		number := 1
		for ; scanner.Scan(); number++ {
			if !utf8.Valid(scanner.Bytes()) {
				yield(line{number: number, err: errNotUTF8})
				return
			}
			if text := bytes.TrimSpace(scanner.Bytes()); len(text) > 0 && !yield(line{number: number, text: text}) {
				return
			}
		}
		if err := scanner.Err(); err != nil {
			yield(line{number: number, err: err})
		}
	}
}
