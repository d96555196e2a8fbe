package messages

import (
	"iter"
	"slices"

	"github.com/cespare/xxhash/v2"
)

// KeyShards is how many shards the keys of a PE type hash to. It and the hash
// are part of the stored format.
const KeyShards = 256

// NameHash is how a type, an input, a method or a timer is named in a delivery.
func NameHash(name string) uint32 { return uint32(xxhash.Sum64String(name)) >> 1 }

// MethodRoute names a method within its PE type.
func MethodRoute(method string) uint32 { return NameHash("method " + method) }

// FeedName is the name of the built-in type that serves a public stream's subscribers.
func FeedName(stream string) string { return "subscribers of " + stream }

// DurableSessions names the native type in whose shards durable sessions live.
const DurableSessions = "actorgrid:sessions"

// Transient marks the senders that are not durable shards: clients and volatile shards. No shard's ID has it.
const Transient = 1 << 63

// Direct is added to a client's name in what it sends straight to a shard's owner. That is
// never passed on, and its answers have a way back of their own.
const Direct = 1 << 62

// ClientName is the name of the client that a message is from.
func ClientName(from uint64) uint64 { return from &^ Direct }

// ShardID joins a type and a shard's position in it.
func ShardID(typeID uint32, index int) uint64 { return uint64(typeID)<<32 | uint64(index) }

// ShardIndex is a shard's position in its type.
func ShardIndex(id uint64) int { return int(uint32(id)) }

// ShardType is the NameHash of a shard's type.
func ShardType(id uint64) uint32 { return uint32(id >> 32) }

// KeyShard is the shard of a key.
func KeyShard(typeID uint32, key string) uint64 {
	return ShardID(typeID, int(xxhash.Sum64String(key)%KeyShards))
}

// ID is the NameHash of the type's name.
func (t *ElementType) ID() uint32 { return NameHash(t.Signature.Name) }

// Defined reports whether it is a type of a program's own that some node has.
func (t *ElementType) Defined() bool {
	return len(t.GetStores()) > 0 && !t.Signature.Feed && !t.Signature.Native
}

// All yields the type's shards with their IDs.
func (t *ElementType) All() iter.Seq2[uint64, *Shard] {
	return func(yield func(uint64, *Shard) bool) {
		typeID := t.ID()
		for index, shard := range t.Shards {
			if !yield(ShardID(typeID, index), shard) {
				return
			}
		}
	}
}

// ShardOf is the shard of the PE with a key. In a type with only keyless inputs, a node's name is the key of its PE.
func (t *ElementType) ShardOf(key string) uint64 {
	keyed := slices.ContainsFunc(t.Signature.Inputs, func(in *ElementSignature_Input) bool { return !in.Keyless })
	for index := KeyShards; !keyed && index < len(t.Shards); index++ {
		if t.Shards[index].Home == key {
			return ShardID(t.ID(), index)
		}
	}
	return KeyShard(t.ID(), key)
}

// Type finds a PE type by name, or returns nil.
func (t *Table) Type(name string) *ElementType {
	return find(t.GetTypes(), func(e *ElementType) bool { return e.Signature.Name == name })
}

// Host finds a host by ID, or returns nil.
func (t *Table) Host(id uint64) *Host {
	return find(t.GetHosts(), func(h *Host) bool { return h.Id == id })
}

// HostedNodes is the set of the nodes for which Hosting is true.
func (t *Table) HostedNodes() map[string]bool {
	nodes := make(map[string]bool, len(t.Hosts))
	for _, h := range t.Hosts {
		nodes[h.Node] = true
	}
	return nodes
}

// Hosting reports whether a run of a node is among the hosts.
func (t *Table) Hosting(node string) bool {
	return slices.ContainsFunc(t.Hosts, func(h *Host) bool { return h.Node == node })
}

// Moving reports whether any shard of PEs is on its way to another host.
func (t *Table) Moving() bool {
	return slices.ContainsFunc(t.Types, func(e *ElementType) bool {
		return !e.Signature.Native && slices.ContainsFunc(e.Shards, func(s *Shard) bool { return s.Next != 0 })
	})
}

// Named finds a service, method or query, or returns nil.
func Named(signatures []*Signature, name string) *Signature {
	return find(signatures, func(s *Signature) bool { return s.Name == name })
}

func find[T any](list []*T, is func(*T) bool) *T {
	if at := slices.IndexFunc(list, is); at >= 0 {
		return list[at]
	}
	return nil
}

// Index looks up a table's shards by ID.
type Index map[uint32]*ElementType

// Index is valid for as long as the table's list of types is unchanged.
func (t *Table) Index() Index {
	index := Index{}
	for _, e := range t.GetTypes() {
		index[e.ID()] = e
	}
	return index
}

// Shard returns nil for an ID that the table does not have.
func (x Index) Shard(id uint64) *Shard {
	if shards := x[ShardType(id)].GetShards(); ShardIndex(id) < len(shards) {
		return shards[ShardIndex(id)]
	}
	return nil
}
