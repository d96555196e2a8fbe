// Command wordcount counts the words of text files, or of standard input, and
// prints the most frequent. On nodes that run examples/node, the counts add up
// over all runs.
package main

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/examples/internal/demo"
	"github.com/actorgrid/actorgrid/examples/wordcount/words"
)

// eventBytes of text make one event, so that a splitter emits a frequent word once for many.
const eventBytes = 256 << 10

var top = flag.Int("top", 10, "`number` of words to print")

func main() { demo.Main(run, words.Splitters, words.Counters) }

func run(ctx context.Context, c *client.Client) error {
	if flag.NArg() == 0 {
		if err := emitText(ctx, c, os.Stdin); err != nil {
			return err
		}
	}
	for _, path := range flag.Args() {
		if err := emitFile(ctx, c, path); err != nil {
			return err
		}
	}
	// Flush would wait only for the splitters; Settle waits for the counters too.
	if err := c.Settle(ctx); err != nil {
		return err
	}
	frequent, err := client.Gather(ctx, c, words.Top, *top)
	for _, w := range frequent {
		fmt.Printf("%9d  %s\n", w.Count, w.Text)
	}
	return err
}

func emitFile(ctx context.Context, c *client.Client, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := emitText(ctx, c, file); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func emitText(ctx context.Context, c *client.Client, input io.Reader) error {
	scanner := bufio.NewScanner(transform.NewReader(input, unicode.BOMOverride(transform.Nop)))
	scanner.Split(bufio.ScanWords)
	scanner.Buffer(nil, 16<<20)
	var text strings.Builder
	for more := true; more; {
		if more = scanner.Scan(); more && (!utf8.Valid(scanner.Bytes()) || strings.ContainsRune(scanner.Text(), 0)) {
			return fmt.Errorf("%.40q is not UTF-8 text; save the file as UTF-8", scanner.Text())
		}
		text.Write(scanner.Bytes())
		text.WriteByte(' ')
		if text.Len() >= eventBytes || !more {
			if err := client.Emit(ctx, c, words.Lines, words.Line{Text: text.String()}); err != nil {
				return err
			}
			text.Reset()
		}
	}
	return scanner.Err()
}
