package slots

import (
	"io/fs"
	"testing"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/hashicorp/go-hclog"

	"github.com/actorgrid/actorgrid/actors/process"
	"github.com/actorgrid/actorgrid/cluster/blobs"
	"github.com/actorgrid/actorgrid/messages"
)

// delivery is an actor's context that has only a message.
type delivery struct {
	actor.Context
	message any
}

func (d delivery) Message() any { return d.message }

func TestAClosedSessionsUnreadableBlobIsNotSpoiledForTheNext(t *testing.T) {
	s, store := newScript(t, 1), blobs.NewStore(t.TempDir(), nil, nil)
	defer store.Close()
	worker := process.New(process.Config{Lanes: 1}) // it never runs
	defer worker.Stop()
	a := &poolActor{config: Config{Blobs: store, Log: hclog.NewNullLogger()}, pool: s.pool, worker: worker}
	common := blobs.Describe(make([]byte, 1<<20))
	cannotRead := func(instance uint64) {
		cause := messages.ToError(fs.ErrNotExist)
		a.Receive(delivery{message: &messages.Prepared{Instance: instance, Error: cause, Unreadable: blobs.ID(common.Blob), ReadError: cause}})
	}

	s.attach(&messages.Attach{Session: "closed", Service: "slow", Common: common}, false)
	s.pool.Close("closed")
	s.attach(&messages.Attach{Session: "next", Service: "slow", Common: common}, false)
	blob := store.Hold(common.Blob)
	if cannotRead(s.slow[0]); blob.Spoiled() != nil {
		t.Fatalf("a late answer for the closed session has spoiled it: %v", blob.Spoiled())
	}
	if cannotRead(s.slow[1]); blob.Spoiled() == nil {
		t.Error("the open session cannot read it, and it is kept")
	}
}
