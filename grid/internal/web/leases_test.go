package web

import (
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/actorgrid/actorgrid/client"
)

type closeCounter struct{ atomic.Int64 }

func (c *closeCounter) close() error {
	c.Add(1)
	return nil
}

func TestALeaseEndsOnlyAfterItsLifeWithoutARequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, closes := newLeases[*closeCounter]("session", time.Minute), &closeCounter{}
		id, _ := l.add(closes)
		_, done, _ := l.use(id)
		time.Sleep(time.Hour)
		done()
		if time.Sleep(59 * time.Second); closes.Load() != 0 {
			t.Fatal("it has ended early")
		}
		time.Sleep(2 * time.Second)
		if _, _, err := l.use(id); !errors.Is(err, client.ErrNotFound) || closes.Load() != 1 {
			t.Fatalf("got %v after %d closes", err, closes.Load())
		}
	})
}
