package messages

import (
	"encoding/binary"
	"strings"
	"time"
)

// QueueShards names the native type in whose shards queues live.
const QueueShards = "actorgrid:queues"

// The flags that the grid acts on. They are those of package actors, and part of the stored format.
const (
	FlagPriority uint64 = 1 << iota
	FlagSyncOnly
	FlagLive
	FlagRequest
)

// Queues whose names start like this share the fate of a session or a client.
const (
	SessionQueues = "session:"
	ClientQueues  = "client:"
	// These end the names of a session's queues to its client and to its instances.
	ClientQueue    = "/client"
	InstancesQueue = "/instances"
)

// QueueSession is the ID of the session that a queue belongs to, or empty.
func QueueSession(queue string) string {
	rest, ok := strings.CutPrefix(queue, SessionQueues)
	if !ok {
		return ""
	}
	id, _, _ := strings.Cut(rest, "/")
	return id
}

var queueType = NameHash(QueueShards)

// QueueShard is the shard of a queue. All of a session's are in one.
func QueueShard(queue string) uint64 {
	if session := QueueSession(queue); session != "" {
		return KeyShard(queueType, session)
	}
	return KeyShard(queueType, queue)
}

// Encoding says how an envelope's argument is written. The values are part of the stored format.
type Encoding byte

// The encodings.
const (
	MessagePack Encoding = iota
	Bytes
	Protobuf
	JSON
)

// Head is all of a message but its queue and its argument.
type Head struct {
	Flags                   uint64
	Lifetime                time.Duration // 0 is for ever
	Encoding                Encoding
	Procedure, Instance     string
	FromQueue, FromInstance string
	// Outline helps to show an argument without its type. Most types need none.
	Outline string
}

// AppendEnvelope packs a message: its flags and its lifetime as varints, the rest of its head as one field, and its argument.
func AppendEnvelope(packed []byte, h *Head, argument []byte) []byte {
	packed = binary.AppendUvarint(binary.AppendUvarint(packed, h.Flags), uint64(h.Lifetime))
	names := []string{h.Procedure, h.Instance, h.FromQueue, h.FromInstance, h.Outline}
	if h.Outline == "" {
		names = names[:len(names)-1]
	}
	size := 1
	for _, name := range names {
		size += fieldSize(name)
	}
	packed = append(binary.AppendUvarint(packed, uint64(size)), byte(h.Encoding))
	for _, name := range names {
		packed = AppendField(packed, name)
	}
	return append(packed, argument...)
}

func fieldSize(text string) int {
	var length [binary.MaxVarintLen64]byte
	return binary.PutUvarint(length[:], uint64(len(text))) + len(text)
}

// Envelope is a message that is unpacked as far as a queue needs.
type Envelope struct {
	Flags    uint64
	Lifetime time.Duration
	Names    []byte
	Argument []byte
}

// OpenEnvelope reports false for bytes that are none.
func OpenEnvelope(packed []byte) (e Envelope, ok bool) {
	flags, n := binary.Uvarint(packed)
	if n <= 0 {
		return e, false
	}
	lifetime, m := binary.Uvarint(packed[n:])
	e.Flags, e.Lifetime = flags, time.Duration(lifetime)
	if m <= 0 || e.Lifetime < 0 {
		return e, false
	}
	e.Names, e.Argument, ok = CutField(packed[n+m:])
	return e, ok && len(e.Names) > 0
}

// Head unpacks the rest. Names that are missing are empty.
func (e Envelope) Head() Head {
	h, rest := Head{Flags: e.Flags, Lifetime: e.Lifetime, Encoding: Encoding(e.Names[0])}, e.Names[1:]
	for _, name := range []*string{&h.Procedure, &h.Instance, &h.FromQueue, &h.FromInstance, &h.Outline} {
		var field []byte
		field, rest, _ = CutField(rest)
		*name = string(field)
	}
	return h
}

// AppendRefusal packs the payload of a Reply that refuses count posts, from its step on, which had a tag as their route.
func AppendRefusal(packed []byte, tag, count uint32) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(packed, tag), count)
}

// Refused unpacks that.
func (r *Reply) Refused() (tag, count uint32) {
	return binary.BigEndian.Uint32(r.Payload), binary.BigEndian.Uint32(r.Payload[4:])
}
