package web

import (
	"crypto/rand"
	"fmt"
	"sync"
	"time"

	"github.com/actorgrid/actorgrid/client"
)

// maxLeases bounds what clients that never close anything can hold.
const maxLeases = 10_000

// leases keeps what requests have opened for later ones, until that is closed or has been unused for too long.
type leases[T interface{ close() error }] struct {
	kind string
	life time.Duration

	mu   sync.Mutex
	held map[string]*lease[T]
}

type lease[T any] struct {
	value  T
	users  int
	expiry *time.Timer
}

func newLeases[T interface{ close() error }](kind string, life time.Duration) *leases[T] {
	return &leases[T]{kind: kind, life: life, held: map[string]*lease[T]{}}
}

// add closes the value if there is no room for it.
func (l *leases[T]) add(value T) (id string, err error) {
	l.mu.Lock()
	if len(l.held) >= maxLeases {
		l.mu.Unlock()
		_ = value.close()
		return "", fmt.Errorf("%w: the port has %d %ss open, which is the fixed limit", client.ErrLimit, maxLeases, l.kind)
	}
	defer l.mu.Unlock()
	id = rand.Text()
	l.held[id] = &lease[T]{value: value, expiry: time.AfterFunc(l.life, func() { l.expire(id) })}
	return id, nil
}

func (l *leases[T]) missing(id string) error {
	return fmt.Errorf("%s %q: %w; it is known only to the node that opened it, and ends after %v unused", l.kind, id, client.ErrNotFound, l.life)
}

// use keeps a value from expiring until done is called.
func (l *leases[T]) use(id string) (value T, done func(), err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	held := l.held[id]
	if held == nil {
		return value, nil, l.missing(id)
	}
	held.users++
	held.expiry.Stop()
	return held.value, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		held.users--
		if held.users == 0 && l.held[id] == held {
			held.expiry.Reset(l.life)
		}
	}, nil
}

// expire spares a value that a request has taken just as its time was up.
func (l *leases[T]) expire(id string) {
	l.mu.Lock()
	held := l.held[id]
	if held == nil || held.users > 0 {
		l.mu.Unlock()
		return
	}
	delete(l.held, id)
	l.mu.Unlock()
	_ = held.value.close() // there is nobody to tell
}

func (l *leases[T]) remove(id string) error {
	l.mu.Lock()
	held := l.held[id]
	delete(l.held, id)
	l.mu.Unlock()
	if held == nil {
		return l.missing(id)
	}
	held.expiry.Stop()
	return held.value.close()
}

// close leaves the values to the closing of their client.
func (l *leases[T]) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, held := range l.held {
		held.expiry.Stop()
	}
	clear(l.held)
}
