package placement

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/actorgrid/actorgrid/messages"
	"github.com/actorgrid/actorgrid/messages/codec"
)

// covers reports whether a node with one definition of a type can do all that another promises its clients.
func covers(hosted, promised *messages.ElementSignature) bool {
	if hosted.Name != promised.Name {
		return false
	}
	if proto.Equal(hosted, promised) {
		return true
	}
	for _, in := range promised.Inputs {
		if !slices.ContainsFunc(hosted.Inputs, func(own *messages.ElementSignature_Input) bool {
			return own.Route == in.Route && own.Keyless == in.Keyless &&
				codec.Compatible(&messages.Signature{Input: in.Shape}, &messages.Signature{Input: own.Shape}) == nil
		}) {
			return false
		}
	}
	return coversCalls(hosted.Methods, promised.Methods) && coversCalls(hosted.Queries, promised.Queries)
}

func coversCalls(hosted, promised []*messages.Signature) bool {
	return !slices.ContainsFunc(promised, func(call *messages.Signature) bool {
		own := messages.Named(hosted, call.Name)
		return own == nil || codec.Compatible(call, own) != nil
	})
}

// standing lists the definition that stands for each type. That is the newest
// program's, unless an older one can do more: so an old binary that restarts takes nothing away.
func standing(oldestFirst []*messages.Presence) (definitions []*messages.ElementSignature) {
	for _, p := range oldestFirst {
		for _, newer := range p.Types {
			at := slices.IndexFunc(definitions, func(s *messages.ElementSignature) bool { return s.Name == newer.Name })
			if at < 0 {
				definitions = append(definitions, newer)
			} else if !covers(definitions[at], newer) || covers(newer, definitions[at]) {
				definitions[at] = newer
			}
		}
	}
	return definitions
}

// members remembers the name of each data folder that the journal counts, so that one which is gone can be shown and removed.
func members(known []*messages.Member, living []*messages.Presence, stores []string) (all []*messages.Member) {
	byStore := map[string]*messages.Member{}
	for _, m := range known {
		byStore[m.Store] = m
	}
	for _, p := range living {
		byStore[p.Store] = &messages.Member{Store: p.Store, Node: p.Host.Node, Name: p.Host.Name, Address: p.Host.Address}
	}
	for _, store := range slices.Sorted(slices.Values(stores)) {
		if m := byStore[store]; m != nil {
			all = append(all, m)
		}
	}
	return all
}
