package gossip

import (
	"bytes"
	"errors"
	"slices"
)

// FollowKeys makes gossip use the secrets that the node's identity has now. It is for one goroutine.
func (g *Gossip) FollowKeys() (err error) {
	wanted := g.config.Endpoint.Identity.GossipKeys()
	for _, key := range wanted {
		err = errors.Join(err, g.keyring.AddKey(key))
	}
	err = errors.Join(err, g.keyring.UseKey(wanted[0]))
	for _, key := range slices.Backward(slices.Clone(g.keyring.GetKeys())) {
		if !slices.ContainsFunc(wanted, func(w []byte) bool { return bytes.Equal(w, key) }) {
			err = errors.Join(err, g.keyring.RemoveKey(key))
		}
	}
	return err
}
