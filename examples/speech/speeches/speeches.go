// Package speeches is S4's speech02: it adds to each sentence the place where its
// speech was given. Its streams, classes and PE types have the names that S4's clients use.
package speeches

import (
	"strconv"
	"time"

	"github.com/actorgrid/actorgrid/actors"
)

// Speech is an occasion. Times are in milliseconds.
type Speech struct {
	ID       int64  `json:"id"`
	Location string `json:"location,omitempty"`
	Speaker  string `json:"speaker,omitempty"`
	Time     int64  `json:"time"`
}

// Sentence is a part of a speech. It has no location until it is joined.
type Sentence struct {
	ID       int64  `json:"id"`
	SpeechID int64  `json:"speechId"`
	Text     string `json:"text,omitempty"`
	Time     int64  `json:"time"`
	Location string `json:"location,omitempty"`
}

const (
	speechClass   = "io.s4.example.speech01.Speech"
	sentenceClass = "io.s4.example.speech01.Sentence"
)

// Clients send to the raw streams, and can read Sentences and Joined.
var (
	RawSpeeches  = actors.NewStream[Speech]("RawSpeech").Class(speechClass)
	RawSentences = actors.NewStream[Sentence]("RawSentence").Class(sentenceClass)
	Speeches     = actors.NewStream[Speech]("Speech").Class(speechClass)
	Sentences    = actors.NewStream[Sentence]("Sentence").Class(sentenceClass).Public()
	Joined       = actors.NewStream[Sentence]("SentenceJoined").Class(sentenceClass).Public()
)

func key(speech int64) string { return strconv.FormatInt(speech, 10) }

// Joiners has one PE for each speech.
var Joiners = actors.NewJoin("sentenceJoinPE",
	actors.Side[Speech]{Stream: Speeches, Key: func(s Speech) string { return key(s.ID) }},
	actors.Side[Sentence]{Stream: Sentences, Key: func(s Sentence) string { return key(s.SpeechID) }},
	Joined, func(speech Speech, sentence Sentence) Sentence {
		sentence.Location = speech.Location
		return sentence
	}).TTL(10 * time.Minute)

// Catcher counts the joined sentences that reach its node, and keeps the last.
type Catcher struct {
	Caught int64
	Last   Sentence
}

// Catch is the Catcher's handler.
func (c *Catcher) Catch(_ *actors.Context, s Sentence) error {
	c.Caught, c.Last = c.Caught+1, s
	return nil
}

// Definitions is all that a node hosts for the application.
var Definitions = []actors.Definition{
	actors.NewReroute("rerouteSpeechPE", RawSpeeches, Speeches, actors.Unchanged),
	actors.NewReroute("rerouteSentencePE", RawSentences, Sentences, actors.Unchanged),
	Joiners,
	actors.NewPE("eventCatcher", actors.OnAny(Joined, (*Catcher).Catch)),
}
