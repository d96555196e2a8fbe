package speeches

import (
	"testing"

	"github.com/actorgrid/actorgrid/grid/gridtest"
)

func TestOnlyTheLastSentenceBeforeItsSpeechIsJoined(t *testing.T) {
	all, sentences := Sample()
	pe := gridtest.NewElement(t, Joiners, key(all[0].ID))
	for _, err := range []error{gridtest.Send(pe, Sentences, sentences[0]), gridtest.Send(pe, Sentences, sentences[1]), gridtest.Send(pe, Speeches, all[0])} {
		if err != nil {
			t.Fatal(err)
		}
	}
	want := sentences[1]
	want.Location = all[0].Location
	if got := gridtest.Emitted(pe, Joined); len(got) != 1 || got[0] != want {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}
