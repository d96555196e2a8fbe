package speeches

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// sentenceCounts and the IDs are those of S4's sample input. The text is made up.
var sentenceCounts = []int{10, 80, 28, 45, 28, 52, 560, 82, 254, 221, 47}

var (
	places = strings.Split("harbour,market hall,town square,mill yard,library,station,orchard,bridge,school,quarry,lighthouse", ",")
	words  = strings.Fields("the a our every river road field roof lamp winter morning needs keeps mends follows opens old new long quiet")
)

// Sample makes 11 speeches and their 1,407 sentences.
func Sample() (speeches []Speech, sentences []Sentence) {
	random := rand.New(rand.NewPCG(1, 1))
	for i, count := range sentenceCounts {
		speech := Speech{ID: 12_000_000 + 2_000_000*int64(i), Location: "the " + places[i], Speaker: fmt.Sprint("speaker ", i+1), Time: 3_600_000 * int64(i+1)}
		speeches = append(speeches, speech)
		for n := range int64(count) {
			text := make([]string, 4+random.IntN(8))
			for w := range text {
				text[w] = words[random.IntN(len(words))]
			}
			sentences = append(sentences, Sentence{ID: speech.ID + n + 1, SpeechID: speech.ID, Text: strings.Join(text, " ") + ".", Time: speech.Time + 5000*(n+1)})
		}
	}
	return speeches, sentences
}
