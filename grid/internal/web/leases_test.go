package web

import (
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actorgrid/actorgrid/client"
)

type closer func() error

func (c closer) close() error { return c() }

func TestALeaseEndsOnlyAfterItsLifeWithoutARequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, closes := newLeases[closer]("session", time.Minute), new(atomic.Int64)
		id, _ := l.add(func() error { closes.Add(1); return nil })
		_, done, _ := l.use(id)
		time.Sleep(time.Hour)
		done()
		time.Sleep(59 * time.Second)
		if closes.Load() != 0 {
			t.Fatal("it has ended early")
		}
		time.Sleep(2 * time.Second)
		if _, _, err := l.use(id); !errors.Is(err, client.ErrNotFound) || closes.Load() != 1 {
			t.Fatalf("got %v after %d closes", err, closes.Load())
		}
	})
}

func TestLeasesEndAtTheirLimit(t *testing.T) {
	l, closed := newLeases[closer]("session", time.Hour), false
	defer l.close()
	for range maxLeases {
		if _, err := l.add(func() error { return nil }); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := l.add(func() error { closed = true; return nil }); !errors.Is(err, client.ErrLimit) || !closed {
		t.Errorf("one more gives %v, and closed is %v", err, closed)
	}
}
