package journal

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/actorgrid/actorgrid/cluster/gossip"
	"github.com/actorgrid/actorgrid/cluster/transport"
)

// raftStreams is Raft's network. A replica's Raft address is the identity of
// its folder, and gossip says where that is now. So a node can move, and a
// wiped one at an old address is never mistaken for the voter that was there.
type raftStreams struct {
	journal  *Journal
	accepted chan *transport.Conn
}

// ServeRaft takes over a Raft stream that the node's port has accepted.
func (j *Journal) ServeRaft(conn *transport.Conn) {
	if !j.ours(conn) {
		_ = conn.Close()
		return
	}
	select {
	case j.streams.accepted <- conn:
	case <-j.ctx.Done():
		_ = conn.Close()
	}
}

// ours also ties the connection's life to the journal's.
func (j *Journal) ours(conn *transport.Conn) bool {
	conn.CloseWith(j.ctx)
	return conn.Peer.Grid != "" && conn.Peer.Grid == j.Grid()
}

func (j *Journal) dial(ctx context.Context, store string, protocol transport.Protocol) (*transport.Conn, error) {
	view := j.config.Gossip.View()
	members := slices.Concat(view.Alive, view.Gone)
	at := slices.IndexFunc(members, func(m gossip.Member) bool { return m.Standing.GetStore() == store })
	if at < 0 {
		return nil, fmt.Errorf("no known node has store %s", store)
	}
	conn, err := j.config.Endpoint.Dial(ctx, members[at].Address, protocol)
	if err == nil && (!j.ours(conn) || conn.Peer.Node != members[at].ID) {
		return nil, errors.Join(fmt.Errorf("another node is at %s now", members[at].Address), conn.Close())
	}
	return conn, err
}

func (s *raftStreams) Dial(store raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(s.journal.ctx, timeout)
	defer cancel()
	conn, err := s.journal.dial(ctx, string(store), transport.Raft)
	if err != nil {
		return nil, err
	}
	return conn, nil
}

func (s *raftStreams) Accept() (net.Conn, error) {
	select {
	case conn := <-s.accepted:
		return conn, nil
	case <-s.journal.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (s *raftStreams) Close() error    { return nil }
func (s *raftStreams) Addr() net.Addr  { return s }
func (s *raftStreams) Network() string { return "actorgrid" }
func (s *raftStreams) String() string  { return s.journal.store() }
