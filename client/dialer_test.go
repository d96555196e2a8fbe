package client

import (
	"fmt"
	"testing"
)

func TestACutOffNodeDoesNotMakeAClientForgetTheOthers(t *testing.T) {
	d := &dialer{given: []string{"a"}, tried: map[string]int{"a": 1, "c": 2}}
	d.learned.Store(&learning{})
	d.learn([]string{"a", "b", "c"})
	d.learn([]string{"c"})
	d.learn([]string{"c"})
	if got := fmt.Sprint(d.candidates()); got != "[a c b]" {
		t.Errorf("it tries %s", got)
	}
	for i := range 10 * maxFormer {
		d.learn([]string{fmt.Sprint(i)})
	}
	if count := len(d.candidates()); count != maxFormer+2 {
		t.Errorf("after many changes it tries %d addresses", count)
	}
}
