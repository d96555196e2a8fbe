package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/examples/wordcount/words"
	"github.com/actorgrid/actorgrid/grid/gridtest"
)

func TestTopWordsOnThreeNodes(t *testing.T) {
	ctx, c := t.Context(), gridtest.New(t, gridtest.Config{}, words.Splitters, words.Counters).Client()
	text := "\uFEFF" + strings.Repeat("The cat's hat, the CAT’S mat;\r\nthe 'café'. ", 20_000) + "hat"
	if err := emitText(ctx, c, strings.NewReader(text)); err != nil {
		t.Fatal(err)
	}
	if err := c.Settle(ctx); err != nil {
		t.Fatal(err)
	}
	got, err := client.Gather(ctx, c, words.Top, 4)
	want := []words.Word{{Text: "the", Count: 60_000}, {Text: "cat's", Count: 40_000}, {Text: "hat", Count: 20_001}, {Text: "café", Count: 20_000}}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
	if err := emitText(ctx, c, strings.NewReader("caf\xe9")); err == nil || !strings.Contains(err.Error(), "not UTF-8") {
		t.Errorf("Latin-1 gave %v", err)
	}
}
