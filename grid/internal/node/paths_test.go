package node_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/cluster/keys"
	"github.com/actorgrid/actorgrid/cluster/transport"
	"github.com/actorgrid/actorgrid/grid/internal/node"
	"github.com/actorgrid/actorgrid/messages"
)

func sendTo(conn *transport.Conn, target string, m messages.Message) {
	must(conn.Write(messages.Frame{Target: target, Sender: "test", Body: m}.Append(nil)))
}

// next skips the messages of other types.
func next[M messages.Message](conn *transport.Conn) M {
	for {
		if m, is := must(messages.ReadFrame(conn, messages.MaxFrame)).Body.(M); is {
			return m
		}
	}
}

// countBooks has the router note the way back to a sender.
func countBooks(conn *transport.Conn, from, id uint64) {
	sendTo(conn, messages.Elements, &messages.Read{From: from, Id: id, Shards: []uint64{messages.ShardID(messages.NameHash("book"), 0)}})
}

func TestASenderHearsWhenItsAnswersGoAnotherWay(t *testing.T) {
	t.Parallel()
	s := newSite(t, node.Config{})
	present, stale, shortcut := s.dial(transport.Actors), s.dial(transport.Actors), s.dial(transport.Actors)
	countBooks(present, messages.Transient, 1)
	next[*messages.Reading](present)

	countBooks(shortcut, messages.Transient|messages.Direct, 2)
	next[*messages.Reading](shortcut)
	countBooks(present, messages.Transient, 3)
	if first := next[messages.Message](present); isAstray(first) {
		t.Error("a shortcut has taken over the way back")
	}

	countBooks(stale, messages.Transient, 4)
	if acks := next[*messages.Acks](present); !acks.Astray {
		t.Errorf("got %v", acks)
	}
}

func isAstray(m messages.Message) bool {
	acks, _ := m.(*messages.Acks)
	return acks.GetAstray()
}

func TestAnAnswerFromOneNodeIsNotPassedToAnother(t *testing.T) {
	t.Parallel()
	s := newSite(t, node.Config{})
	other := s.dialAs(&transport.Endpoint{Identity: must(keys.LoadNode(s.Config.Keys)), Node: "other"}, transport.Actors)
	countBooks(other, messages.Transient, 1)
	next[*messages.Reading](other)
	sendTo(other, messages.Elements, &messages.Reading{To: messages.Transient, Id: 2})
	countBooks(other, messages.Transient, 3)
	if reading := next[*messages.Reading](other); reading.Id != 3 {
		t.Errorf("answer %d has come back", reading.Id)
	}
}

func TestTwoDurableSessionsOfAShardCannotShareAnID(t *testing.T) {
	t.Parallel()
	s := newSite(t, node.Config{})
	c := s.client()
	first := must(client.Open(t.Context(), c, sizes, market{}, client.Durable("first")))
	shardOf := func(name string) uint64 { return messages.KeyShard(messages.NameHash(messages.DurableSessions), name) }
	neighbour := 0
	for shardOf(strconv.Itoa(neighbour)) != shardOf("first") {
		neighbour++
	}

	conn := s.dial(transport.Actors)
	sendTo(conn, messages.Reception, &messages.Open{
		Session: must(c.FindSession(t.Context(), "first")).ID,
		Service: &messages.Signature{Name: "sizes"}, Common: &messages.Data{}, Policy: &messages.Policy{Weight: 1},
		Durable: &messages.Durability{Name: strconv.Itoa(neighbour), Holder: "test", Access: messages.Durability_CREATE},
	})
	if ended := next[*messages.Ended](conn); !strings.Contains(ended.Error.GetMessage(), "another durable session has its ID") {
		t.Errorf("got %v", ended)
	}
	must(first.Call(t.Context(), 1))
}
