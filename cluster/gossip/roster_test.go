package gossip

import (
	"testing"

	"github.com/hashicorp/memberlist"

	"github.com/actorgrid/actorgrid/messages"
)

func TestOnlyTheCatalogsOfKnownNodesArePassedOn(t *testing.T) {
	labelled := func(label string) *roster { return newRoster(Config{Labels: []string{label}}) }
	r, known, forgotten := labelled("self"), labelled("known"), labelled("forgotten")
	r.NotifyJoin(&memberlist.Node{Name: "known", Meta: known.NodeMeta(0)})
	r.MergeRemoteState(known.LocalState(false), false)
	r.MergeRemoteState(forgotten.LocalState(false), false)

	var passed messages.Catalogs
	if err := passed.UnmarshalVTUnsafe(r.LocalState(false)); err != nil || len(passed.ByDigest) != 2 || passed.ByDigest[forgotten.self.Catalog] != nil {
		t.Errorf("%v, %v", passed.ByDigest, err)
	}
}
