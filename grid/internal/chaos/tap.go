//go:build linux

package main

import (
	"bytes"
	"encoding/binary"
	"sync"
	"syscall"

	"github.com/actorgrid/actorgrid/cluster/transport"
	"github.com/actorgrid/actorgrid/grid/internal/chaos/history"
	"github.com/actorgrid/actorgrid/grid/internal/chaos/lan"
)

// tap records the traffic of blobs. It knows their connections by the protocol that TLS names in the clear.
type tap struct {
	mu    sync.Mutex
	flows map[flowKey]*flow
}

type flowKey struct {
	from, to         int
	fromPort, toPort uint16
}

type flow struct {
	history.Transfer
	first uint32 // sequence number
}

func (t *tap) see(packet []byte) {
	if packet[9] != syscall.IPPROTO_TCP {
		return
	}
	segment := packet[packet[0]&0xf*4:]
	key := flowKey{lan.Source(packet), lan.Destination(packet), binary.BigEndian.Uint16(segment), binary.BigEndian.Uint16(segment[2:])}
	back := flowKey{key.to, key.from, key.toPort, key.fromPort}
	sequence, acknowledged := binary.BigEndian.Uint32(segment[4:]), binary.BigEndian.Uint32(segment[8:])
	payload := segment[segment[12]>>4*4:]

	const handshakeRecord, finOrReset = 22, 0b101
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(payload) > 0 && payload[0] == handshakeRecord && bytes.Contains(payload, []byte(transport.Blobs)) {
		t.flows[key], t.flows[back] = newFlow(key, sequence), newFlow(back, acknowledged)
	}
	f := t.flows[key]
	if f == nil {
		return
	}
	if len(payload) > 0 { // a reset may have any number
		f.Bytes = max(f.Bytes, int(int32(sequence-f.first))+len(payload))
	}
	if segment[13]&finOrReset != 0 {
		f.Ended = history.Now()
		history.Add(f.Transfer)
		delete(t.flows, key)
	}
}

func newFlow(key flowKey, first uint32) *flow {
	return &flow{history.Transfer{Span: history.Since(history.Now()), From: key.from, To: key.to, FromClient: key.from > nodeCount}, first}
}
