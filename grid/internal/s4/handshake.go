package s4

import (
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"uuid"

	"github.com/tidwall/gjson"
)

// greeting answers the empty frame of a driver's first connection.
func greeting() []byte {
	return fmt.Appendf(nil, `{"protocol":{"name":"generic-json","versionMajor":1,"versionMinor":0},"uuid":"%s"}`+"\n", uuid.New())
}

var errHandshakeTooLong = errors.New("the first frame is past the fixed limit of 64 KiB")

var accepted = []byte(`{"status":"ok"}`)

func refusal(reason error) []byte {
	text, _ := json.Marshal(struct { // strings always encode
		Status string `json:"status"`
		Reason string `json:"reason"`
	}{"failed", reason.Error()})
	return text
}

// terms is what a session's first frame asks for.
type terms struct {
	uuid             string
	readMode         string
	writes           bool
	include, exclude map[string]bool // sets, since every public event is looked up in them
}

// parseTerms fails with the reasons that drivers know.
func parseTerms(frame []byte) (t terms, err error) {
	hello := gjson.ParseBytes(frame)
	if !json.Valid(frame) || !hello.IsObject() {
		return t, errors.New("malformed JSON")
	}
	members := hello.Map()
	text := func(name, absent string) string {
		if members[name].Type == gjson.Null {
			return absent
		}
		return members[name].String()
	}
	id, readMode, writeMode := text("uuid", ""), text("readMode", "private"), text("writeMode", "enabled")
	parsed, err := uuid.Parse(id)
	t = terms{uuid: parsed.String(), readMode: strings.ToLower(readMode), writes: strings.EqualFold(writeMode, "enabled")}
	include, exclude := members["readInclude"], members["readExclude"]
	switch {
	case id == "":
		return t, errors.New("missing UUID")
	case err != nil || len(id) != len(t.uuid):
		return t, errors.New("malformed UUID")
	case !slices.Contains([]string{"none", "private", "select", "all"}, t.readMode):
		return t, errors.New("unknown readMode " + readMode)
	case !t.writes && !strings.EqualFold(writeMode, "disabled"):
		return t, errors.New("unknown writeMode " + writeMode)
	case t.readMode == "none" && !t.writes:
		return t, errors.New("read and write disabled")
	case t.readMode == "select" && !include.IsArray() && !exclude.IsArray():
		return t, errors.New("missing readInclude and readExclude")
	}
	t.include, t.exclude = setOf(include), setOf(exclude)
	return t, nil
}

func setOf(list gjson.Result) map[string]bool {
	set := map[string]bool{}
	for name := range texts(list) {
		set[name] = true
	}
	return set
}

// texts takes numbers as text, as S4 does.
func texts(list gjson.Result) iter.Seq[string] {
	return func(yield func(string) bool) {
		if list.Type != gjson.Null {
			list.ForEach(func(_, item gjson.Result) bool { return yield(item.String()) })
		}
	}
}

// reads reports whether the session gets a public stream.
func (t *terms) reads(stream string) bool {
	if t.readMode != "select" {
		return t.readMode == "all"
	}
	return (len(t.include) == 0 || t.include[stream]) && !t.exclude[stream]
}
