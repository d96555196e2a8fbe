package s4_test

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/actorgrid/actorgrid/examples/speech/speeches"
)

const noGetter = "io.s4.util.MethodInvoker$NoGetterException: No Getter for attribute "

func (l *lab) prototypeRequests(t *testing.T) {
	d := connect(t, l.port)
	d.send("#wildcard", prototype, `{"query":["COUNT","$PECount","$id","$count","$outputClassName","id"],"rinfo":{}}`, `"keys":[]`)
	for range nodes {
		r := d.response()
		if _, err := strconv.Atoi(string(r.Result["COUNT"])); err != nil {
			t.Fatalf("got %s", r.Result)
		}
		wantJSON(t, r.Result, fmt.Sprintf(`{"COUNT":%s,"$PECount":%[1]s,"$id":"wildcard"}`, r.Result["COUNT"]))
		wantJSON(t, r.Exception, `{"id":"Query Parse Error","$count":"`+noGetter+`io.s4.processor.PrototypeWrapper.count",
			"$outputClassName":"`+noGetter+`io.s4.processor.PrototypeWrapper.outputClassName"}`)
	}
	d.goodbye()
}

func (l *lab) controlStreams(t *testing.T) {
	d := connect(t, l.port)
	d.send("#KEEPER2zz", prototype, `{"query":["$id"],"rinfo":{}}`)
	answers := map[string]int{}
	for range 2 * nodes {
		answers[strings.Trim(string(d.response().Result["$id"]), `"`)]++
	}
	wantJSON(t, answers, `{"keeper":3,"keeper2":3}`)
	d.goodbye()
}

func (l *lab) unanswered(t *testing.T) {
	d := connect(t, l.port)
	const count = `{"query":["count"],"rinfo":{}}`
	d.send("#keep", prototype, count)
	d.send("keeper", prototype, count)
	d.send("#keeper", noteClass, count)
	d.send("#keeper", prototype, `{"query":["count"]}`)
	d.send("#keeper", prototype, `{"query":`)
	d.send("#keeper", singlePE, count)
	d.send("#keeper", prototype, `{"rinfo":{},"query":[`+strings.Repeat(`"count",`, 1024)+`"count"]}`)
	d.goodbye()
	l.wantLetters(t, `no PE type is named "keep"`, `nothing reads stream "keeper"`, "takes only requests",
		"no rinfo", "not a JSON object", "no target", "1024 items")
}

func (l *lab) singleRequests(t *testing.T) {
	d := connect(t, l.port)
	d.send("Notes", noteClass, `{"key":"a:9007199254740993","id":-9007199254740993}`, `"keys":["key","id"]`)
	d.send("#keeper", singlePE, `{"target":["a",9007199254740993],"rinfo":{},
		"query":["$lAST","$Text","$Nothing","count","Last","$id","$ttl","$keyValue","$keyValueString","$currentTime"]}`)
	r := d.response()
	if _, err := strconv.ParseInt(string(r.Result["$currentTime"]), 10, 64); err != nil {
		t.Errorf("$currentTime: %v", err)
	}
	delete(r.Result, "$currentTime")
	wantJSON(t, r.Result, `{"$lAST":{"key":"a:9007199254740993","id":-9007199254740993},"$id":"keeper","$ttl":-1,
		"$keyValue":["a",9007199254740993],"$keyValueString":"a:9007199254740993"}`)
	wantJSON(t, r.Exception, `{"$Nothing":"`+noGetter+`io.s4.test.KeeperPE.Nothing"}`)

	// The second lookup shows that the first has made no PE.
	for _, key := range []string{"nobody", "nobody", "*", strings.Repeat("k", 5000)} {
		d.request("keeper", key, "$id", "$Nothing", "count")
		r = d.response()
		wantJSON(t, []any{r.Result, r.Exception}, `[{},{"$id":"java.lang.Exception: Null Target","$Nothing":"java.lang.Exception: Null Target"}]`)
	}
	d.wantProperty("wildcard", "*", "$streamName", `"Notes"`)
	d.goodbye()
}

func (l *lab) returnInfo(t *testing.T) {
	d := connect(t, l.port)
	for sent, want := range map[string]string{
		`{}`: `"id":0,"partition":0`,
		// S4 would lose the response of a partition that it has not.
		`{"id":9223372036854775807,"partition":7,"stream":"@client","requesterUUID":"another","other":1}`: `"id":9223372036854775807,"partition":7`,
	} {
		d.send("#keeper", singlePE, `{"target":[12],"query":[],"rinfo":`+sent+`}`)
		wantJSON(t, d.response().Request, `{"target":["12"],"query":[],"rinfo":{"requesterUUID":"`+d.uuid+`","stream":"@client-adapter",`+want+`}}`)
	}
	d.goodbye()
}

func (l *lab) spelling(t *testing.T) {
	d := connect(t, l.port)
	d.send("Notes", "org.apache.s4.test.Outer$Note", `{"key":"apache"}`, keyed)
	d.send("#keeper", "org.apache.s4.message.SinglePERequest", `{"target":["apache"],"query":["$x"],"rinfo":{}}`)
	const exception = "org.apache.s4.util.MethodInvoker$NoGetterException: No Getter for attribute org.apache.s4.test.KeeperPE.x"
	if m := d.receive(); m.Class != "org.apache.s4.message.Response" || !strings.Contains(m.Object, exception) {
		t.Errorf("got %+v", m)
	}
	d.goodbye()
}

// inject exits without waiting, as S4's injectors do.
func inject[E any](t *testing.T, port, stream, class string, events []E) {
	d := connect(t, port)
	var frames []byte
	for _, e := range events {
		line, err := json.Marshal(e)
		must(t, err)
		frames = append(frames, framed(envelope(stream, class, string(line)))...)
	}
	d.raw(append(frames, framed("")...))
	must(t, d.conn.Close())
}

func (l *lab) speech(t *testing.T) {
	const sentenceClass = "io.s4.example.speech01.Sentence"
	reader := connect(t, l.otherPort, `"readMode":"all","writeMode":"disabled"`)
	all, sentences := speeches.Sample()
	inject(t, l.port, "RawSpeech", "io.s4.example.speech01.Speech", all)
	inject(t, l.port, "RawSentence", sentenceClass, sentences)

	d := connect(t, l.port, `"readMode":"private","writeMode":"enabled"`)
	rinfo := func(id int) string {
		return fmt.Sprintf(`"rinfo":{"requesterUUID":%q,"id":%d,"stream":"@client-adapter","partition":0}`, d.uuid, id)
	}
	d.send("#sentenceJoinPE", prototype, `{"query":["count"],"rinfo":{"id":123}}`+"\n")
	total := 0
	for range nodes {
		var r struct{ Result struct{ Count int } }
		object := d.receive().Object
		must(t, json.Unmarshal([]byte(object), &r))
		wantJSON(t, object, fmt.Sprintf(`{"result":{"count":%d},"exception":{},"request":{"query":["count"],%s}}`, r.Result.Count, rinfo(123)))
		total += r.Result.Count
	}
	if total != 11 {
		t.Errorf("the counts add up to %d, want 11", total)
	}

	d.send("#sentenceJoinPE", singlePE, `{"target":["16000000"],"query":["$outputClassName"],"rinfo":{"id":0,"stream":"@client"}}`+"\n")
	d.send("#sentenceJoinPE", singlePE, `{"target":["*"],"query":["$outputClassName"],"rinfo":{"id":1,"stream":"@client"}}`+"\n")
	wantJSON(t, d.receive().Object, `{"result":{"$outputClassName":"`+sentenceClass+`"},"exception":{},
		"request":{"target":["16000000"],"query":["$outputClassName"],`+rinfo(0)+`}}`)
	wantJSON(t, d.receive().Object, `{"result":{},"exception":{"$outputClassName":"java.lang.Exception: Null Target"},
		"request":{"target":["*"],"query":["$outputClassName"],`+rinfo(1)+`}}`)

	counts, latest := map[string]int{}, map[string]int64{}
	for range 2 * len(sentences) {
		var s speeches.Sentence
		m := reader.receive()
		must(t, json.Unmarshal([]byte(m.Object), &s))
		speech := fmt.Sprint(m.Stream, s.SpeechID)
		if s.ID != max(latest[speech], s.SpeechID)+1 || (s.Location != "") != (m.Stream == "SentenceJoined") || m.Class != sentenceClass {
			t.Fatalf("after sentence %d came %+v", latest[speech], m)
		}
		counts[m.Stream], latest[speech] = counts[m.Stream]+1, s.ID
	}
	wantJSON(t, counts, `{"Sentence":1407,"SentenceJoined":1407}`)
	d.wantProperty("sentenceJoinPE", "16000000", "$ttl", "600")
	d.wantProperty("sentenceJoinPE", "16000000", "$streamName", `"Sentence"`)
	l.wantLetters(t)
}
