package durable

import (
	"errors"
	"testing"
	"time"

	"github.com/actorgrid/actorgrid/actors/session"
	"github.com/actorgrid/actorgrid/cluster/blobs"
	"github.com/actorgrid/actorgrid/cluster/journal"
	"github.com/actorgrid/actorgrid/messages"
)

func TestSpoiledCommonDataIsTroubleOnlyIfNoResultComesBetween(t *testing.T) {
	store := blobs.NewStore(t.TempDir(), nil, nil)
	defer store.Close()
	a := &sessionActor{
		config: &Config{Config: &session.Config{Blobs: store}}, tenure: &journal.Tenure{},
		ledger: newLedger(&messages.Open{Session: "id", Durable: &messages.Durability{Name: "job"}}),
		post:   func(m any) { m.(continuation)() },
	}
	if err := a.ledger.submit([]*messages.Span{spanOf(0, 2, 0)}, 100); err != nil {
		t.Fatal(err)
	}
	errDisk := errors.New("the disk has changed it")
	spoil := func(times int, want error) {
		t.Helper()
		for range times {
			a.hire()
			spoiled, began := a.crew.Holdings.OnSpoiled, time.Now()
			spoiled(errDisk)
			spoiled(errDisk) // another blob of the same crew does not count
			if a.crew != nil || a.retryAt.Before(began.Add(spoiledPause)) {
				t.Fatal("it goes on without a new crew, or without a pause")
			}
		}
		if !errors.Is(a.trouble, want) {
			t.Fatalf("its trouble is %v, want %v", a.trouble, want)
		}
	}

	spoil(maxSpoilings, nil)
	spoil(1, errDisk)
	a.hire()
	a.fromCrew(&messages.Results{Node: "node", Spans: []*messages.Span{spanOf(0, 1, 0)}})
	spoil(maxSpoilings, nil)
	spoil(1, errDisk)
}
