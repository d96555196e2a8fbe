package access

import (
	"bufio"
	"context"
	"fmt"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/actorgrid/actorgrid/cluster/transport"
	"github.com/actorgrid/actorgrid/messages"
)

// Protocol carries one KeyQuestion and its KeyAnswer. A node's port lets no client speak it.
const Protocol transport.Protocol = "actorgrid/keys"

const (
	// answerTime bounds a whole exchange, with a survey.
	answerTime = 30 * time.Second
	// maxMessage has room for some 200,000 revoked keys.
	maxMessage = 16 << 20
)

var reading = protodelim.UnmarshalOptions{MaxSize: maxMessage}

// Ask puts a question to the node at address. The endpoint needs the node key.
func Ask(ctx context.Context, from *transport.Endpoint, address string, question *messages.KeyQuestion) (*messages.KeyAnswer, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	conn, err := from.Dial(ctx, address, Protocol)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	conn.CloseWith(ctx)
	answer := &messages.KeyAnswer{}
	if _, err = protodelim.MarshalTo(conn, question); err == nil {
		err = reading.UnmarshalFrom(bufio.NewReader(conn), answer)
	}
	if err == nil && len(answer.Nodes) == 0 {
		err = messages.ErrMalformed
	}
	if err != nil {
		return nil, fmt.Errorf("%w the node at %s: %w", transport.ErrUnreachable, address, err)
	}
	return answer, nil
}

// Serve answers on a connection that the node's port has accepted.
func (g *Guard) Serve(conn *transport.Conn) {
	ctx, cancel := context.WithTimeout(g.ctx, answerTime)
	defer cancel()
	defer conn.Close()
	conn.CloseWith(ctx)
	question := &messages.KeyQuestion{}
	if reading.UnmarshalFrom(bufio.NewReader(conn), question) != nil {
		return
	}
	g.learn(question.Revoked)
	var others []*messages.NodeKeys
	if question.Survey {
		others = g.survey(ctx)
	}
	answer := &messages.KeyAnswer{Revoked: g.revoked.all(), Nodes: append([]*messages.NodeKeys{g.state()}, others...)}
	_, _ = protodelim.MarshalTo(conn, answer) // the asker notices
}

// learn takes effect at once, even if the disk fails. That is reported by state, and tried again by spread.
func (g *Guard) learn(revoked []string) {
	added := g.revoked.add(revoked)
	if len(added) == 0 {
		return
	}
	g.sweep()
	if err := g.revoked.store(); err != nil {
		g.config.Log.Error("cannot store the revoked keys", "error", err)
	}
	g.config.Log.Info("client keys are revoked", "keys", added)
}

func (g *Guard) state() *messages.NodeKeys {
	state := &messages.NodeKeys{Name: g.config.Name, Fingerprints: g.config.Endpoint.Identity.Fingerprints()}
	if err := g.revoked.store(); err != nil {
		state.Trouble = "cannot store the revoked keys: " + err.Error()
	}
	listed := map[string]bool{}
	for _, conn := range g.connections() {
		if key := conn.Peer.Key; !key.OfNodeKey() && !listed[key.ID] {
			listed[key.ID] = true
			state.Clients = append(state.Clients, &messages.KeyInUse{Id: key.ID, Authority: key.Authority, Expires: max(key.Expires.Unix(), 0)})
		}
	}
	return state
}
