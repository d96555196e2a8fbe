// Package trending is S4's top-k application: it finds the ten hashtags that statuses mention most.
package trending

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/unicode/norm"

	"github.com/actorgrid/actorgrid/actors"
)

// Status is a short public text.
type Status struct {
	Text string `json:"text"`
}

// Topic is a hashtag in lower case, and how often it has been seen.
type Topic struct {
	Topic string `json:"topic"`
	Count int64  `json:"count"`
}

// Report is the top ten, most mentioned first.
type Report struct {
	TopN []Topic `json:"topN"`
}

const (
	// A topic is reported once it has been seen this often.
	threshold = 4
	topN      = 10
	life      = 10 * time.Hour
	// ReportKey is the key of the one PE that ranks.
	ReportKey = "1"
)

// Clients send Statuses, and can read Reports.
var (
	Statuses   = actors.NewStream[Status]("RawStatus")
	seen       = actors.NewStream[Topic]("TopicSeen")
	aggregated = actors.NewStream[Topic]("AggregatedTopicSeen")
	Reports    = actors.NewStream[Report]("TopTopics").Public()
)

var hashtag = regexp.MustCompile(`#([\pL\pN][\pL\pN\pM]*)`)

func extract(_ *actors.None, ctx *actors.Context, status Status) error {
	for _, match := range hashtag.FindAllStringSubmatch(status.Text, -1) {
		seen.Emit(ctx, Topic{Topic: norm.NFC.String(strings.ToLower(match[1])), Count: 1})
	}
	return nil
}

// Counter is the running total of one topic.
type Counter struct{ Count, Reported int64 }

func (c *Counter) add(_ *actors.Context, t Topic) error {
	c.Count += t.Count
	return nil
}

// report needs no repeating, since no event is lost.
func (c *Counter) report(ctx *actors.Context) error {
	if c.Count >= threshold && c.Count != c.Reported {
		c.Reported = c.Count
		aggregated.Emit(ctx, Topic{Topic: ctx.Key(), Count: c.Count})
	}
	return nil
}

// Ranking has the top topics. Totals only rise, so one that has dropped out comes back with its next report.
type Ranking struct{ TopTopics []Topic }

func (r *Ranking) rank(_ *actors.Context, t Topic) error {
	r.TopTopics = append(slices.DeleteFunc(r.TopTopics, func(other Topic) bool { return other.Topic == t.Topic }), t)
	slices.SortFunc(r.TopTopics, func(a, b Topic) int { return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Topic, b.Topic)) })
	r.TopTopics = r.TopTopics[:min(len(r.TopTopics), topN)]
	return nil
}

func (r *Ranking) publish(ctx *actors.Context) error {
	Reports.Emit(ctx, Report{r.TopTopics})
	return nil
}

// The PE types have the names that they have in S4.
var (
	Extractors = actors.NewPE("topicSeenPE", actors.OnAny(Statuses, extract))
	Counters   = actors.NewPE("topicCountAndReportPE", actors.On(seen, func(t Topic) string { return t.Topic }, (*Counter).add)).
			Every(5*time.Second, (*Counter).report).TTL(life)
	Rankers = actors.NewPE("top10TopicPE", actors.On(aggregated, func(Topic) string { return ReportKey }, (*Ranking).rank)).
		Every(10*time.Second, (*Ranking).publish).TTL(life)

	Definitions = []actors.Definition{Extractors, Counters, Rankers}
)
