package session

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"slices"
	"strings"

	"github.com/actorgrid/actorgrid/cluster/blobs"
	"github.com/actorgrid/actorgrid/cluster/gossip"
	"github.com/actorgrid/actorgrid/messages"
	"github.com/actorgrid/actorgrid/messages/codec"
)

// Check says why a session cannot be opened. A rebuilt one may wait for its service to come back.
// For a new one whose client declares no version of the service, it chooses one.
func Check(open *messages.Open, view *gossip.View, limits *messages.Limits, self string) error {
	if err := cmp.Or(
		messages.CheckName("session", open.Session),
		messages.CheckName("service", open.Service.GetName()),
		open.Policy.Check(),
		blobs.Validate(open.Common),
		messages.CheckCommonData(open.Common.Size(), limits.CommonData),
	); err != nil {
		return err
	}
	if open.Generation == 0 && open.Service.Version == "" {
		open.Service.Version = chooseVersion(open, view, self)
	}
	nodes, mismatch := hostsOf(open, view)
	switch {
	case len(nodes) > 0 || open.Generation > 0:
		return nil
	case mismatch != nil:
		return mismatch
	}
	var known []string
	for _, m := range view.Alive {
		for _, service := range m.Services {
			known = append(known, service.Name)
		}
	}
	slices.Sort(known)
	return messages.Errorf(messages.ErrNotFound, "service %q is on no node (the grid has: %s)",
		open.Service.Name, strings.Join(slices.Compact(known), ", "))
}

// chooseVersion takes that of the node which has started last, and for a fork that of its parent's.
func chooseVersion(open *messages.Open, view *gossip.View, self string) (version string) {
	members := slices.SortedFunc(slices.Values(view.Alive), func(a, b gossip.Member) int { return cmp.Compare(a.Started, b.Started) })
	for _, m := range members {
		hosted := messages.Named(m.Services, open.Service.Name)
		if hosted != nil && open.Policy.Origin != "" && m.ID == self {
			return hosted.Version
		}
		if hosted != nil && hasLabels(m, open) && (open.Service.Input == nil || codec.Compatible(open.Service, hosted) == nil) {
			version = hosted.Version
		}
	}
	return version
}

func hasLabels(m gossip.Member, open *messages.Open) bool {
	return !slices.ContainsFunc(open.Policy.Labels, func(label string) bool { return !slices.Contains(m.Labels, label) })
}

// hostsOf lists the nodes that fit the session, and says why another with its service does not.
func hostsOf(open *messages.Open, view *gossip.View) (nodes []Node, mismatch error) {
	service := open.Service
	// Nodes that run the same program share their signatures, so each is compared once.
	verdicts := map[*messages.Signature]error{}
	for _, m := range view.Alive {
		hosted := messages.Named(m.Services, service.Name)
		if hosted == nil {
			continue
		}
		if !hasLabels(m, open) {
			mismatch = cmp.Or(mismatch, messages.Errorf(messages.ErrNotFound, "no node with service %q has the labels %q (node %s has %q)",
				service.Name, open.Policy.Labels, m.Name, m.Labels))
			continue
		}
		err, compared := verdicts[hosted]
		if !compared && service.Input != nil { // a client that speaks JSON has no types
			err = codec.Compatible(service, hosted)
			verdicts[hosted] = err
		}
		if err != nil {
			mismatch = fmt.Errorf("type mismatch with service %q on node %s: %w", service.Name, m.Name, err)
			continue
		}
		if hosted.Version != service.Version {
			mismatch = cmp.Or(mismatch, messages.Errorf(messages.ErrNotFound, "no node has version %q of service %q (node %s has %q)",
				service.Version, service.Name, m.Name, hosted.Version))
			continue
		}
		nodes = append(nodes, Node{ID: m.ID, Name: m.Name, Slots: m.Slots, draining: m.State == gossip.Draining})
	}
	return nodes, mismatch
}

// prefer puts the session's own node first, which saves a hop. The others
// follow in an order of the session's own, so that sessions spread out.
func prefer(nodes []Node, self string, seed maphash.Seed) {
	rank := func(n Node) uint64 {
		if n.ID == self {
			return 0
		}
		return maphash.String(seed, n.ID)
	}
	slices.SortFunc(nodes, func(a, b Node) int { return cmp.Compare(rank(a), rank(b)) })
}
