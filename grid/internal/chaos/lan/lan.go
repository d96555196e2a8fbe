//go:build linux

// Package lan is a network of namespaces whose packets all pass through this
// program, which can drop and delay them. So it needs neither netem nor a firewall.
package lan

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

const (
	packetBytes = 16_000
	// delayedPackets may be on their way over one link. More are dropped, as by a router.
	delayedPackets = 4096
)

// Impairment is what happens to the packets that go from some hosts to others.
type Impairment struct {
	From, To []*Host
	Loss     float64 // 1 cuts the links
	Delay    time.Duration
}

// LAN is the hosts and what lies between them.
type LAN struct {
	// Tap sees each packet that is passed on. It must be set before the first host is added.
	Tap func(packet []byte)

	mu          sync.Mutex
	hosts       [256]*Host
	impairments []*Impairment
}

// Add makes a host.
func (l *LAN) Add(number int) (*Host, error) { return l.add(number, true) }

// AddSelf makes the program's own namespace a host.
func (l *LAN) AddSelf(number int) (*Host, error) { return l.add(number, false) }

func (l *LAN) add(number int, ownNamespace bool) (*Host, error) {
	h, err := newHost(number, ownNamespace)
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.hosts[number] = h
	go l.route(h)
	return h, nil
}

// Impair holds until mend is called.
func (l *LAN) Impair(impairments ...*Impairment) (mend func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.impairments = append(l.impairments, impairments...)
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.impairments = slices.DeleteFunc(l.impairments, func(i *Impairment) bool { return slices.Contains(impairments, i) })
	}
}

type delayed struct {
	packet []byte
	due    time.Time
}

func (l *LAN) route(from *Host) {
	links := map[*Host]chan delayed{}
	buffer := make([]byte, packetBytes)
	for n, err := from.device.Read(buffer); err == nil; n, err = from.device.Read(buffer) {
		packet := buffer[:n]
		to, delay := l.fate(from, packet)
		if to == nil {
			continue
		}
		if l.Tap(packet); delay == 0 {
			_, _ = to.device.Write(packet) // a packet may be lost
			continue
		}
		if links[to] == nil {
			links[to] = make(chan delayed, delayedPackets)
			go deliverLater(to, links[to])
		}
		select {
		case links[to] <- delayed{bytes.Clone(packet), time.Now().Add(delay)}:
		default:
		}
	}
}

// fate returns no host for a packet that is lost.
func (l *LAN) fate(from *Host, packet []byte) (to *Host, delay time.Duration) {
	if packet[0]>>4 != 4 {
		return nil, 0
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	to = l.hosts[Destination(packet)]
	for _, i := range l.impairments {
		if !slices.Contains(i.From, from) || !slices.Contains(i.To, to) {
			continue
		}
		if rand.Float64() < i.Loss {
			return nil, 0
		}
		delay += i.Delay
	}
	return to, delay
}

// Source is the number of the host that has sent a packet.
func Source(packet []byte) int { return int(packet[15]) }

// Destination is the number of the host that a packet is for.
func Destination(packet []byte) int { return int(packet[19]) }

func deliverLater(to *Host, link <-chan delayed) {
	for d := range link {
		time.Sleep(time.Until(d.due))
		_, _ = to.device.Write(d.packet)
	}
}
