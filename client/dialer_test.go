package client

import (
	"fmt"
	"testing"

	"github.com/hashicorp/go-hclog"
)

func TestACutOffNodeDoesNotMakeAClientForgetTheOthers(t *testing.T) {
	d := newDialer(nil, []string{"a"}, hclog.NewNullLogger())
	d.tried = map[string]int{"a": 1, "c": 2}
	d.learn([]string{"a", "b", "c"})
	d.learn([]string{"c"})
	d.learn([]string{"c"})
	if got := fmt.Sprint(d.candidates()); got != "[a c b]" {
		t.Errorf("it tries %s", got)
	}
	twin := d.twin(hclog.NewNullLogger())
	twin.tried = d.tried
	if got := fmt.Sprint(twin.candidates()); got != "[b a c]" {
		t.Errorf("a sender that neither a nor c could serve tries %s", got)
	}
	for i := range 10 * maxFormer {
		d.learn([]string{fmt.Sprint(i)})
	}
	if count := len(d.candidates()); count != maxFormer+2 {
		t.Errorf("after many changes it tries %d addresses", count)
	}
}
