package node

import (
	"path/filepath"

	"github.com/actorgrid/actorgrid/cluster/access"
	"github.com/actorgrid/actorgrid/cluster/keys"
	"github.com/actorgrid/actorgrid/cluster/transport"
)

// guardKeys comes before the endpoint's first connection.
func (n *Node) guardKeys(endpoint *transport.Endpoint) (err error) {
	n.guard, err = access.Open(access.Config{Name: n.Config.Name, Data: n.Config.Data, Endpoint: endpoint, Log: n.Config.Logger})
	if err == nil {
		endpoint.Gate = n.guard
		n.onStop(n.guard.Close)
	}
	return err
}

// ownKey is what the node's workers and fronts dial it with. A client key beside it might expire or be revoked.
func (c Config) ownKey() string { return filepath.Join(c.Keys, keys.NodeFile) }

// Check reports a field that no node could start with.
func (c Config) Check() error {
	_, err := c.complete()
	return err
}
