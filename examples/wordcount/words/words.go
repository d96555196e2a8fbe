// Package words counts words with a chain of two PE types: a splitter on each
// node turns text into words, and a counter for each word adds them up.
package words

import (
	"cmp"
	"iter"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/actorgrid/actorgrid/actors"
)

// Line is some text that ends between words.
type Line struct{ Text string }

// Word is how often a word was seen.
type Word struct {
	Text  string
	Count int64
}

// Key is the counter that the word goes to.
func (w Word) Key() string { return w.Text }

// The streams, the PE types that read them, and a query over the counters.
var (
	Lines = actors.NewStream[Line]("lines")
	Words = actors.NewStream[Word]("words")

	Splitters = actors.NewPE("splitter", actors.OnAny(Lines, (*Splitter).Split))
	Counters  = actors.NewPE("counter", actors.On(Words, Word.Key, (*Counter).Add))

	Top = actors.NewQuery(Counters, "top", scanTop, mergeTop)
)

// maxWord is longer than any word, and keeps a blob of letters from failing its whole line.
const maxWord = 100

// Splitter is one node's share of the splitting.
type Splitter struct{ Words int64 }

// Split emits each word of a line once, with its count.
func (s *Splitter) Split(ctx *actors.Context, line Line) error {
	counts := map[string]int64{}
	text := strings.ReplaceAll(strings.ToLower(norm.NFC.String(line.Text)), "’", "'")
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return r != '\'' && !unicode.In(r, unicode.L, unicode.M, unicode.N) }) {
		if word = strings.Trim(word, "'"); word != "" && len(word) <= maxWord {
			counts[word]++
			s.Words++
		}
	}
	for word, count := range counts {
		Words.Emit(ctx, Word{word, count})
	}
	return nil
}

// Counter is one word's total.
type Counter struct{ N int64 }

// Add counts an event.
func (c *Counter) Add(_ *actors.Context, w Word) error {
	c.N += w.Count
	return nil
}

func scanTop(k int, counters iter.Seq2[string, *Counter]) (top []Word) {
	for word, c := range counters {
		top = append(top, Word{word, c.N})
		if len(top) > 2*k+1000 {
			top = mergeTop(k, top, nil)
		}
	}
	return mergeTop(k, top, nil)
}

func mergeTop(k int, a, b []Word) []Word {
	all := slices.Concat(a, b)
	slices.SortFunc(all, func(a, b Word) int { return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Text, b.Text)) })
	return all[:min(max(k, 0), len(all))]
}
