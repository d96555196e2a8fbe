package node

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/actorgrid/actorgrid/cluster/gossip"
	"github.com/actorgrid/actorgrid/cluster/transport"
	"github.com/actorgrid/actorgrid/messages"
)

// adminPatience is how long a request may wait for the journal.
const adminPatience = 10 * time.Second

const backupPatience = time.Minute

// serveAdmin answers one request of a holder of the node key. If it cannot write, that has gone.
func (n *Node) serveAdmin(serving context.Context, endpoint *transport.Endpoint, conn *transport.Conn) {
	defer conn.Close()
	conn.CloseWith(serving)
	_ = conn.SetReadDeadline(time.Now().Add(adminPatience))
	frame, err := messages.ReadFrame(conn, 64<<10)
	if err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(serving, adminPatience)
	defer cancel()
	answer := func(err error) error { return messages.Write(conn, &messages.Outcome{Error: messages.ToError(err)}) }
	switch m := frame.Body.(type) {
	case *messages.Remove:
		_ = answer(n.Journal.Remove(ctx, m.Node))
	case *messages.Backup:
		if err := n.Journal.CatchUp(ctx); answer(err) == nil && err == nil {
			_ = n.Journal.Backup(impatient{conn}, n.guard.Revoked()) // without its seal, the other end knows that it is not whole
		}
	case *messages.Drain:
		if m.Node != "" && m.Node != n.Config.Name {
			_ = answer(n.passOn(serving, endpoint, m))
			return
		}
		n.drainAndEnd(serving, time.Duration(m.TimeoutNanos), answer)
	}
}

// impatient gives up on a reader that has stalled, since a backup holds on to the replica.
type impatient struct{ conn net.Conn }

func (w impatient) Write(p []byte) (int, error) {
	_ = w.conn.SetWriteDeadline(time.Now().Add(backupPatience))
	return w.conn.Write(p)
}

func (n *Node) drainAndEnd(serving context.Context, timeout time.Duration, answer func(error) error) {
	if timeout <= 0 {
		timeout = n.Config.DrainTimeout
	}
	n.Config.Logger.Info("draining on request", "timeout", timeout)
	ctx, cancel := context.WithTimeout(serving, timeout)
	defer cancel()
	err := n.Drain(ctx)
	if err != nil {
		n.Config.Logger.Warn("stopping before it has drained", "cause", err)
		err = fmt.Errorf("node %s stops before it has drained, and its work starts again elsewhere: %w", n.Config.Name, err)
	}
	_ = answer(err)
	go n.Close() // which waits for this handler
}

func (n *Node) passOn(ctx context.Context, endpoint *transport.Endpoint, m *messages.Drain) error {
	alive := n.Gossip.View().Alive
	at := slices.IndexFunc(alive, func(other gossip.Member) bool { return other.Name == m.Node })
	if at < 0 {
		return fmt.Errorf("living node %q: %w", m.Node, messages.ErrNotFound)
	}
	conn, err := Administer(ctx, endpoint, alive[at].Address, m)
	if err == nil {
		_ = conn.Close()
	}
	return err
}

// Administer makes a request with the node key, and returns the connection once the node has answered it.
func Administer(ctx context.Context, endpoint *transport.Endpoint, address string, request messages.Message) (io.ReadCloser, error) {
	conn, err := endpoint.Dial(ctx, address, transport.Admin)
	if err != nil {
		return nil, &UnreachedError{err}
	}
	conn.CloseWith(ctx)
	var outcome *messages.Outcome
	if err = messages.Write(conn, request); err == nil {
		outcome, err = messages.Expect[*messages.Outcome](conn)
	}
	if err != nil {
		err = fmt.Errorf("the node at %s has not answered: %w", address, errors.Join(ctx.Err(), err))
	} else {
		err = outcome.Error.Err()
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

// UnreachedError says that a request was never made, so another node can be tried.
type UnreachedError struct{ error }

// Unwrap returns the cause.
func (e *UnreachedError) Unwrap() error { return e.error }
