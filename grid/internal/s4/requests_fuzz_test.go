package s4

import (
	"encoding/json"
	"testing"
)

func FuzzARequestIsRefusedOrCanBeAnswered(f *testing.F) {
	f.Add(`{"target":["a",1],"query":["$count",null],"rinfo":{"id":123,"partition":-1}}`, true)
	f.Add(`{"query":"count","rinfo":{}}`, false)
	f.Fuzz(func(t *testing.T, object string, single bool) {
		e := envelope{class: prototypeRequest, object: object}
		if single {
			e.class = singlePERequest
		}
		r, err := parseRequest(e, "requester")
		if err != nil {
			return
		}
		if _, err := json.Marshal(r.newResponse()); err != nil || len(r.Query) > maxItems || single != (len(r.Target) > 0) {
			t.Errorf("it has passed as %+v: %v", r, err)
		}
		var sent struct{ Object string }
		if err := json.Unmarshal(outbound("s", "c", []byte(object))[4:], &sent); err != nil || !json.Valid([]byte(sent.Object)) {
			t.Errorf("it goes out as %q: %v", sent.Object, err)
		}
	})
}
