package s4

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/actorgrid/actorgrid/messages"
)

// maxKeyFields bounds the fields in an envelope's key paths, since each costs a pass over its object.
const maxKeyFields = 32

// errBlank is a blank line of an injector's file, which is no event.
var errBlank = errors.New("its object is blank")

// envelope is an event or a request from a client.
type envelope struct {
	stream, class string
	object        string // its JSON
	keyless       bool
	// fault is why S4 would drop it. The other fields are then what could be made out.
	fault error
}

// parseEnvelope keeps nothing of the frame.
func parseEnvelope(frame []byte) (e envelope) {
	text := string(frame)
	if !utf8.ValidString(text) || !json.Valid(frame) || !gjson.Parse(text).IsObject() {
		return envelope{object: text, fault: errors.New("the frame is not a JSON object in UTF-8")}
	}
	var keys, object gjson.Result
	gjson.Parse(text).ForEach(func(name, value gjson.Result) bool {
		switch name.Str {
		case "stream":
			e.stream = value.Str
		case "class":
			e.class = value.Str
		case "keys":
			keys = value
		case "object":
			object = value
		}
		return true
	})
	e.object = withoutMark(object.Str)
	if object.IsObject() {
		e.object = object.Raw
	}
	switch e.keyless = keys.Type == gjson.Null; {
	case e.stream == "" || e.class == "" || (object.Type != gjson.String && !object.IsObject()):
		e.object, e.fault = text, errors.New("the envelope needs a stream, a class and an object")
	case len(e.stream) > messages.MaxName:
		e.stream, e.fault = "", messages.CheckName("stream", e.stream)
	case strings.TrimSpace(e.object) == "":
		e.fault = errBlank
	case !e.keyless && !e.isRequest():
		e.fault = checkKeys(keys, gjson.Parse(e.object))
	}
	return e
}

// withoutMark drops the byte-order mark of an injector's file. Perl's injector sends each of its bytes as a character.
func withoutMark(line string) string {
	return strings.TrimPrefix(strings.TrimPrefix(line, "\ufeff"), "\u00ef\u00bb\u00bf")
}

func (e *envelope) isRequest() bool { return strings.HasPrefix(e.stream, "#") }

// checkKeys wants a value at the end of every path. The PEs' own functions make the keys of those.
func checkKeys(keys, object gjson.Result) (err error) {
	err = errors.New("its keys name no field")
	if !keys.IsArray() {
		return err
	}
	fields := 0
	keys.ForEach(func(_, path gjson.Result) bool {
		err = nil
		fields += 1 + strings.Count(path.Str, "/")
		if fields > maxKeyFields {
			err = fmt.Errorf("its keys name more than %d fields", maxKeyFields)
		} else if !reaches(object, path.Str) {
			err = fmt.Errorf("its key %.200q is missing or null", path.Str)
		}
		return err == nil
	})
	return err
}

// reaches follows a path such as a/b, through every record of a list.
func reaches(record gjson.Result, path string) (found bool) {
	if record.IsArray() {
		record.ForEach(func(_, item gjson.Result) bool {
			found = item.IsObject() && reaches(item, path)
			return found
		})
		return found
	}
	field, rest, deeper := strings.Cut(path, "/")
	if !record.IsObject() {
		return false
	}
	record.ForEach(func(name, value gjson.Result) bool {
		if name.Str == field {
			found = value.Type != gjson.Null && (!deeper || reaches(value, rest))
		}
		return name.Str != field
	})
	return found
}

// Later versions of S4 have moved its classes.
const (
	oldPackage = "io.s4."
	newPackage = "org.apache.s4."
)

func sameClass(a, b string) bool { return a == b || oldSpelling(a) == oldSpelling(b) }

func oldSpelling(class string) string {
	if rest, renamed := strings.CutPrefix(class, newPackage); renamed {
		return oldPackage + rest
	}
	return class
}

// spelledLike spells one of S4's classes as a client has spelt another.
func spelledLike(theirs, class string) string {
	if rest, ours := strings.CutPrefix(class, oldPackage); ours && strings.HasPrefix(theirs, newPackage) {
		return newPackage + rest
	}
	return class
}

// outbound is the frame of an event or a response.
func outbound(stream, class string, object []byte) []byte {
	text, _ := json.Marshal(struct { // strings always encode
		Stream string `json:"stream"`
		Class  string `json:"class"`
		Object string `json:"object"`
	}{stream, class, string(withoutNulls(nil, gjson.ParseBytes(object), 0))})
	return framed(text)
}

// withoutNulls leaves out the members that are null, as S4 does. Deeper than a real event goes it leaves them in, which bounds its cost.
func withoutNulls(text []byte, value gjson.Result, depth int) []byte {
	const maxDepth = 32
	if value.Type != gjson.JSON || depth > maxDepth || !strings.Contains(value.Raw, "null") {
		return append(text, value.Raw...)
	}
	object, empty := value.IsObject(), true
	text = append(text, value.Raw[0])
	value.ForEach(func(name, member gjson.Result) bool {
		if object && member.Type == gjson.Null {
			return true
		}
		if !empty {
			text = append(text, ',')
		}
		empty = false
		if object {
			text = append(append(text, name.Raw...), ':')
		}
		text = withoutNulls(text, member, depth+1)
		return true
	})
	if object {
		return append(text, '}')
	}
	return append(text, ']')
}
