package node_test

import (
	"bytes"
	"encoding/json"
	"net/url"
	"strings"
	"testing"

	"github.com/actorgrid/actorgrid/grid/internal/node"
)

func FuzzHTTPAnswersAnyBodyInJSON(f *testing.F) {
	s := newSite(f, node.Config{MaxPayload: 1 << 10})
	var session struct{ ID string }
	must(0, json.Unmarshal([]byte(s.want("POST /v1/sessions", `{"service":"sizes","common":{}}`, 200, "id")), &session))
	seeds := [][3]string{
		{"/sessions", "", `{"service":"sizes","common":{"Spot":1},"timeout":"1s","weight":2,"require":[]}`},
		{"/sessions/" + session.ID + "/updates", "replace=1", `{"Spot":2}`},
		{"/sessions/" + session.ID + "/tasks", "unordered", "1\n2"},
		{"/streams/orders/events", "settle", `{"Key":"k","Fail":true,"Data":"aGk="}`},
		{"/pes/book/methods/echo", "key=k", `"aGk="`},
		{"/queues/q/messages", "procedure=p&flags=16&expiry=1s&from=me", "[1]\nnull"},
		{"/listeners", "", `{"queue":"q","group":"g"}`},
	}
	for i, seed := range seeds {
		f.Add(uint8(i), seed[1], []byte(seed[2]))
	}
	f.Fuzz(func(t *testing.T, route uint8, query string, body []byte) {
		s := site{t, s.Node, s.log}
		parameters, _ := url.ParseQuery(query)
		status, answer := s.request("POST /v1"+seeds[int(route)%len(seeds)][0]+"?"+parameters.Encode(), bytes.NewReader(body))
		for line := range strings.Lines(answer) {
			if !json.Valid([]byte(line)) || status >= 500 {
				t.Errorf("%d %q", status, answer)
			}
		}
		s.wantNoFailureLogged()
	})
}
