package messages

import "encoding/binary"

// DeliveryKind says what a shard is to do. The values are part of the stored format.
type DeliveryKind byte

// The kinds of delivery.
const (
	Event   DeliveryKind = iota
	Unkeyed              // an event whose keys the shard is to compute
	Ask                  // its payload follows an idempotency key, which may be empty
	Timer
	Expire
	Replay // a dead letter, whose ID is the payload
	Discard
	Post   // its key is a queue, its payload an envelope, and its route 0 from a PE
	Purge  // a queue, or the group of it that the payload names
	Retire // the queues of the session that the key names
	Reject // an injected event goes to the dead letters: its error as a field, then its JSON
)

// InjectedQueue starts the queue that such a dead letter is listed under, which ends with its stream.
const InjectedQueue = "injected:"

// A converted event starts with one of these.
const (
	Addressed byte = iota
	Unaddressed
)

// Delivery is one thing for one PE to handle.
type Delivery struct {
	Kind    DeliveryKind
	Route   uint32 // the input, method or timer
	Key     []byte
	Payload []byte
}

// AppendDelivery packs a delivery: its kind, its route, then its key and its payload as fields.
func AppendDelivery(packed []byte, kind DeliveryKind, route uint32, key string, payload []byte) []byte {
	packed = append(packed, byte(kind), byte(route), byte(route>>8), byte(route>>16), byte(route>>24))
	return AppendField(AppendField(packed, key), payload)
}

// CutDelivery unpacks the first delivery. It reports false for bytes that are none.
func CutDelivery(packed []byte) (d Delivery, rest []byte, ok bool) {
	if len(packed) < 5 {
		return d, nil, false
	}
	d.Kind, d.Route = DeliveryKind(packed[0]), binary.LittleEndian.Uint32(packed[1:])
	if d.Key, rest, ok = CutField(packed[5:]); ok {
		d.Payload, rest, ok = CutField(rest)
	}
	return d, rest, ok
}

// AppendField packs bytes after their length as a varint.
func AppendField[T string | []byte](packed []byte, field T) []byte {
	return append(binary.AppendUvarint(packed, uint64(len(field))), field...)
}

// CutField is Unpack for bytes that have not been validated.
func CutField(packed []byte) (field, rest []byte, ok bool) {
	size, start := binary.Uvarint(packed)
	if start <= 0 || size > uint64(len(packed)-start) {
		return nil, nil, false
	}
	end := start + int(size)
	return packed[start:end:end], packed[end:], true
}

// Any reports whether a delivery of the part satisfies is.
func (p *Part) Any(is func(Delivery) bool) bool {
	for d, rest, ok := CutDelivery(p.Packed); ok; d, rest, ok = CutDelivery(rest) {
		if is(d) {
			return true
		}
	}
	return false
}
