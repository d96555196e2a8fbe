package node_test

import (
	"cmp"
	"encoding/binary"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/actorgrid/actorgrid/cluster/transport"
	"github.com/actorgrid/actorgrid/grid/internal/node"
	"github.com/actorgrid/actorgrid/messages"
	"github.com/actorgrid/actorgrid/messages/testkit"
)

// faultyClient says what a client says, with a few fields changed in each message.
type faultyClient struct {
	testkit.Garbler
	conn     *transport.Conn
	route    uint32
	id       uint64
	parts    map[uint64]uint64 // the last, by shard
	polls    uint64
	sessions map[string]*faultySession // by the name of their client actor

	mu     sync.Mutex
	actors map[string]string // of the sessions
	mailed []*messages.Range
	probed chan struct{}
}

type faultySession struct {
	tasks   int64
	version uint64
}

func (c *faultyClient) listen() {
	defer close(c.probed)
	for {
		frame, err := messages.ReadFrame(c.conn, messages.MaxFrame)
		if err != nil {
			return
		}
		c.mu.Lock()
		switch m := frame.Body.(type) {
		case *messages.Opened:
			c.actors[frame.Target] = frame.Sender
		case *messages.Reading:
			c.mailed = append(c.mailed, messages.Ranges(m.Mail.GetSpans())...)
		case *messages.Status:
			c.probed <- struct{}{}
		}
		c.mu.Unlock()
	}
}

func (c *faultyClient) send(sender, target string, m messages.Message) {
	c.Garble(m.(proto.Message), testkit.Pick(c.Garbler, 4, 15, 60))
	if open, is := m.(*messages.Open); is {
		open.Resident = false // which would end the link
	}
	_, _ = c.conn.Write(messages.Frame{Target: target, Sender: sender, Body: m}.Append(nil)) // the probe notices
}

func (c *faultyClient) useSession() {
	g := c.Garbler
	name := testkit.Pick(g, "a", "b", "c")
	c.mu.Lock()
	s, actor := c.sessions[name], cmp.Or(c.actors[name], messages.Reception)
	c.mu.Unlock()
	data := &messages.Data{Inline: []byte{0x80}}
	switch choice := g.IntN(12); {
	case s == nil || choice == 0:
		open := &messages.Open{
			Session: testkit.Pick(g, "a", "b", "c"), Generation: g.Uint64N(3), Service: &messages.Signature{Name: testkit.Pick(g, "sizes", "ping")},
			Common: data, Pinned: g.IntN(2) == 0, Policy: &messages.Policy{Origin: testkit.Pick(g, "", "", "a"), Depth: g.Uint32N(2)},
		}
		if g.IntN(2) == 0 {
			open.Durable = &messages.Durability{Name: testkit.Pick(g, "a", "b"), Holder: "h", Access: messages.Durability_Access(g.IntN(4))}
		}
		c.sessions[name] = &faultySession{}
		c.send(name, messages.Reception, open)
	case choice < 6:
		c.send(name, actor, &messages.Tasks{Spans: []*messages.Span{{First: s.tasks, Count: 2, Version: s.version, Packed: []byte{1, 5, 1, 6}}}})
		s.tasks += 2
	case choice < 8:
		s.version++
		c.send(name, actor, &messages.Update{Version: s.version, Replace: g.IntN(2) == 0, Data: data})
	default:
		c.send(name, actor, testkit.Pick[messages.Message](g,
			&messages.Cancel{Ranges: []*messages.Range{{First: s.tasks - 1, Count: 1}}}, &messages.Fetch{}, &messages.Received{Bytes: 1},
			&messages.Close{}, &messages.Watch{}, &messages.Terminated{}))
	}
}

func (c *faultyClient) deliver() {
	g := c.Garbler
	key := testkit.Pick(g, "a", "b")
	part := &messages.Part{Shard: testkit.Pick(g, append(c.Numbers, messages.QueueShard(key))...)}
	for range 3 {
		kind := testkit.Pick(g, messages.Event, messages.Post, messages.Post, messages.DeliveryKind(g.IntN(13)))
		envelope := messages.AppendEnvelope(nil, &messages.Head{Flags: g.Uint64N(16), Lifetime: time.Duration(g.IntN(2))}, []byte{0x80})
		letter := append(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, 1<<40+g.Uint64N(50)), 0), envelope...)
		payload := testkit.Pick(g, envelope, envelope, letter, letter[:8], []byte(testkit.Pick(g, c.Texts...)))
		part.Packed = messages.AppendDelivery(part.Packed, kind, testkit.Pick(g, 0, 1, c.route, messages.MethodRoute("fill")), key, payload)
	}
	part.Acked = c.parts[part.Shard]
	c.parts[part.Shard]++
	part.Number = part.Acked + 1
	c.send("sender", messages.Elements, &messages.Events{From: c.id, Parts: []*messages.Part{part}})
}

func (c *faultyClient) read() {
	g := c.Garbler
	read := &messages.Read{From: c.id, Kind: messages.Read_Kind(g.IntN(9)), Shards: []uint64{testkit.Pick(g, c.Numbers...)}, Name: testkit.Pick(g, c.Texts...)}
	if queue := testkit.Pick(g, "a", "b"); g.IntN(3) > 0 {
		c.polls = testkit.Pick(g, 1, c.polls+1)
		read.Kind, read.Shards = messages.Read_POLL, []uint64{messages.QueueShard(queue)}
		read.Poll = &messages.Poll{
			Queue: queue, Listener: g.Uint64N(3), Number: c.polls, Group: testkit.Pick(g, "", "a"),
			Wants: []*messages.Want{{}}, Count: 9, Bytes: 999, Leaves: g.IntN(9) == 0,
		}
		c.mu.Lock()
		if len(c.mailed) > 0 {
			read.Poll.Handled, read.Poll.Failures, c.mailed = c.mailed[:1], []*messages.Poll_Failure{{Number: c.mailed[0].First}}, c.mailed[1:]
		}
		c.mu.Unlock()
	}
	c.send("sender", messages.Elements, read)
}

func FuzzGarbledMessagesHarmNoSharedActor(f *testing.F) {
	s := newSite(f, node.Config{})
	s.wantUnharmed()
	table, _ := s.Journal.Table()
	shards := []uint64{messages.QueueShard("a"), messages.QueueShard("b")}
	for _, t := range table.Types {
		shards = append(shards, messages.ShardID(t.ID(), 0))
	}
	for seed := range uint64(3) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, seed uint64) {
		s := site{t, s.Node, s.log}
		c := &faultyClient{
			Garbler: testkit.Garbler{Rand: rand.New(rand.NewPCG(seed, 0)), Numbers: shards, Texts: []string{
				"", "a", "b", "sizes", "orders", "fill", "Data", "{}", "\x80", "\x02{}", strings.Repeat("\xff", 16), "session:a/instances",
			}},
			conn: s.dial(transport.Actors), route: table.Type("book").Signature.Inputs[0].Route, id: seed | messages.Transient, parts: map[uint64]uint64{},
			sessions: map[string]*faultySession{}, actors: map[string]string{}, probed: make(chan struct{}, 1),
		}
		go c.listen()
		for range 300 {
			testkit.Pick(c.Garbler, c.useSession, c.useSession, c.deliver, c.read)()
			c.send("probe", messages.Reception, &messages.GetStatus{})
			if _, served := <-c.probed; !served {
				t.Fatalf("the node has stopped answering:\n%.6000s", s.log)
			}
		}
		s.want("GET /dashboard/snapshot", "", 200, "")
		s.want("GET /metrics", "", 200, "")
		s.wantUnharmed()
	})
}
