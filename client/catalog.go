package client

import (
	"cmp"
	"context"
	"time"

	"github.com/actorgrid/actorgrid/messages"
)

// Catalog is the PE types and the streams that the grid's nodes define.
type Catalog struct {
	PEs     []PEType
	Streams map[string]StreamType // those that are read or public, by name
}

// PEType describes a type of PE.
type PEType struct {
	Name    string
	Class   string        // as set with Class, or empty
	TTL     time.Duration // 0 if it has none
	Streams []string      // that it reads
	Homes   []string      // the keys of its OnAny PEs, which are names of nodes
}

// StreamType describes a stream.
type StreamType struct {
	Class  string // as set with Class, or empty
	Type   string // the name of its events' Go type
	Public bool
}

// Catalog asks the grid what it defines now.
func (c *Client) Catalog(ctx context.Context) (Catalog, error) {
	s, err := c.sender()
	if err != nil {
		return Catalog{}, err
	}
	table, err := s.refresh(ctx)
	if err != nil {
		return Catalog{}, err
	}
	catalog := Catalog{Streams: map[string]StreamType{}}
	for _, t := range table.Types {
		if len(t.Stores) == 0 {
			continue
		}
		pe := PEType{Name: t.Signature.Name, Class: t.Signature.Class, TTL: time.Duration(t.Signature.TtlNanos)}
		for _, in := range t.Signature.Inputs {
			pe.Streams = append(pe.Streams, in.Stream)
			known := catalog.Streams[in.Stream]
			catalog.Streams[in.Stream] = StreamType{Class: cmp.Or(in.Class, known.Class), Type: in.Shape.Types[0].Name, Public: t.Signature.Feed || known.Public}
		}
		for _, shard := range t.Shards[min(len(t.Shards), messages.KeyShards):] {
			pe.Homes = append(pe.Homes, shard.Home)
		}
		if t.Defined() {
			catalog.PEs = append(catalog.PEs, pe)
		}
	}
	return catalog, nil
}
