package transport

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/hashicorp/go-hclog"
	"go.uber.org/goleak"

	"github.com/actorgrid/actorgrid/cluster/keys"
	"github.com/actorgrid/actorgrid/messages"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// server is a node's port with a network behind it.
type server struct {
	*Network
	address      string
	node, client *Endpoint // other parties of its grid
	gossiped     chan struct{}
}

func newServer(t *testing.T) *server {
	dir := t.TempDir()
	must(keys.Create(dir))
	own := &Endpoint{Identity: must(keys.LoadNode(dir)), Node: "server"}
	port := must(Listen("127.0.0.1:0"))
	s := &server{
		Network: newNetwork(t, own), address: port.Address().String(), gossiped: make(chan struct{}, 1),
		node: &Endpoint{Identity: must(keys.LoadNode(dir)), Node: "peer"}, client: &Endpoint{Identity: must(keys.LoadClient(dir))},
	}
	var serving sync.WaitGroup
	serving.Go(func() {
		port.Serve(t.Context(), own, map[Protocol]func(*Conn){
			Actors: func(conn *Conn) { s.Adopt(conn) },
			Gossip: func(conn *Conn) {
				s.gossiped <- struct{}{}
				_ = conn.Close()
			},
		}, hclog.NewNullLogger())
	})
	t.Cleanup(serving.Wait)
	t.Cleanup(port.Close)
	return s
}

func newNetwork(t *testing.T, e *Endpoint) *Network {
	n := NewNetwork(e, hclog.NewNullLogger())
	t.Cleanup(n.Close)
	return n
}

func spawn(n *Network, id string, receive actor.ReceiveFunc) {
	must(n.System.Root.SpawnNamed(Props(func() actor.Actor { return receive }), id))
}

// watcher sends first to target, and passes on the replies and then Terminated.
func watcher(n *Network, target *actor.PID, first messages.Message) <-chan any {
	heard := make(chan any, 10_000)
	n.System.Root.Spawn(Props(func() actor.Actor {
		return actor.ReceiveFunc(func(ctx actor.Context) {
			if _, started := ctx.Message().(*actor.Started); !started {
				heard <- ctx.Message()
				return
			}
			ctx.Watch(target)
			ctx.Request(target, first)
		})
	}))
	return heard
}

func expectTerminated(t *testing.T, heard <-chan any) {
	t.Helper()
	if m, ok := (<-heard).(*actor.Terminated); !ok {
		t.Fatalf("got %v, want Terminated", m)
	}
}

func TestMessagesArriveInOrderAndThenTerminated(t *testing.T) {
	s := newServer(t)
	const count = 2000
	spawn(s.Network, "talker", func(ctx actor.Context) {
		if _, ok := ctx.Message().(*messages.GetStatus); ok {
			for i := range count { // some are too large to be written by the sender
				ctx.Request(ctx.Sender(), &messages.Update{Version: uint64(i), Data: &messages.Data{Inline: make([]byte, i%100*1000)}})
			}
			panic("so that it is stopped")
		}
	})
	peer := newNetwork(t, s.node)
	heard := watcher(peer, actor.NewPID(peer.Connect("server", s.address), "talker"), &messages.GetStatus{})
	for i := range count {
		if m, ok := (<-heard).(*messages.Update); !ok || m.Version != uint64(i) {
			t.Fatalf("message %d is %v", i, m.GetVersion())
		}
	}
	expectTerminated(t, heard)
}

func TestWatchersHearOfWhatIsGone(t *testing.T) {
	s := newServer(t)
	spawn(s.Network, "echo", func(ctx actor.Context) {
		if m, ok := ctx.Message().(*messages.Close); ok {
			ctx.Request(ctx.Sender(), m)
		}
	})
	peer := newNetwork(t, s.node)
	address := peer.Connect("server", s.address)
	expectTerminated(t, watcher(peer, actor.NewPID(address, "nobody"), &messages.Close{}))
	expectTerminated(t, watcher(peer, actor.NewPID(peer.Connect("an earlier run", s.address), "echo"), &messages.Close{}))

	heard := watcher(peer, actor.NewPID(address, "echo"), &messages.Close{})
	<-heard
	s.Disconnect("peer", net.ErrClosed)
	expectTerminated(t, heard)
	// The old PID stays dead, although the node can be reached again.
	if _, ok := (<-watcher(peer, actor.NewPID(peer.Connect("server", s.address), "echo"), &messages.Close{})).(*messages.Close); !ok {
		t.Error("no answer on a new link")
	}
	expectTerminated(t, watcher(peer, actor.NewPID(address, "echo"), &messages.Close{}))
}

func TestSendNeverBlocksOnAPeerThatDoesNotRead(t *testing.T) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer func() { _ = listener.Close() }()
	link := NewLink()
	defer link.Close(net.ErrClosed)
	conn := must(Plain(must(net.Dial("tcp", listener.Addr().String()))))
	go func() { _ = link.Serve(conn, nil) }()

	const count = 2000 // of 32 KiB, far more than the kernel's buffers hold
	for i := range count {
		link.Send(messages.Frame{Body: &messages.Update{Version: uint64(i), Data: &messages.Data{Inline: bytes.Repeat([]byte{byte(i)}, 32<<10)}}})
	}
	reader := must(listener.Accept())
	defer func() { _ = reader.Close() }()
	for i := range count {
		if m := must(messages.Expect[*messages.Update](reader)); m.Version != uint64(i) || bytes.Count(m.Data.Inline, []byte{byte(i)}) != 32<<10 {
			t.Fatalf("frame %d is damaged", i)
		}
	}
}

func TestAClientKeyDoesNothingThatBelongsToANode(t *testing.T) {
	s := newServer(t)
	reached := make(chan any, 10)
	for _, id := range []string{messages.Reception, "slots"} {
		spawn(s.Network, id, func(ctx actor.Context) {
			if ctx.Sender() != nil {
				reached <- ctx.Message()
			}
		})
	}
	send := func(protocol Protocol, frame messages.Frame) *Conn {
		conn := must(s.client.Dial(t.Context(), s.address, protocol))
		t.Cleanup(func() { _ = conn.Close() })
		_, _ = conn.Write(frame.Append(nil))
		return conn
	}
	for _, conn := range []*Conn{
		send(Actors, messages.Frame{Target: "slots", Body: &messages.Tasks{}}),
		send(Actors, messages.Frame{Target: messages.Reception, Body: &messages.Attach{}}),
		send(Gossip, messages.Frame{Body: &messages.Heartbeat{}}),
	} {
		_, _ = io.Copy(io.Discard, conn) // until the node hangs up
	}
	if len(reached)+len(s.gossiped) > 0 {
		t.Error("a forbidden message got through")
	}
	send(Actors, messages.Frame{Target: messages.Reception, Body: &messages.GetStatus{}})
	<-reached

	// Nor does it pass as a node when it listens.
	port := must(Listen("127.0.0.1:0"))
	defer port.Close()
	go port.Serve(t.Context(), s.client, map[Protocol]func(*Conn){Actors: nil}, hclog.NewNullLogger())
	if _, err := s.node.Dial(t.Context(), port.Address().String(), Actors); !errors.Is(err, ErrRefused) {
		t.Errorf("dialling a client gave %v", err)
	}
}

func TestStrangersAreRefused(t *testing.T) {
	s, other := newServer(t), newServer(t)
	if _, err := other.node.Dial(t.Context(), s.address, Actors); !errors.Is(err, ErrRefused) || !strings.Contains(err.Error(), "another grid's key") {
		t.Errorf("another grid's node: %v", err)
	}

	// These do not check the server, so it is the server that must refuse.
	for name, certificates := range map[string][]tls.Certificate{"no key": nil, "another grid's key": other.node.Identity.TLS().Certificates} {
		conn := must(tls.Dial("tcp", s.address, &tls.Config{InsecureSkipVerify: true, Certificates: certificates, NextProtos: []string{string(Actors)}}))
		if hello, err := messages.Expect[*messages.Hello](conn); err == nil {
			t.Errorf("%s was told %v", name, hello)
		}
		_ = conn.Close()
	}

	// A handshake message that is sent a byte to a record, and so never gets to its end within the limit.
	raw := must(net.Dial("tcp", s.address))
	defer func() { _ = raw.Close() }()
	_, _ = raw.Write(append([]byte("\x16\x03\x01\x00\x04\x01\x00\xff\x00"), bytes.Repeat([]byte("\x16\x03\x01\x00\x01\x00"), 20_000)...))
	_ = raw.SetReadDeadline(time.Now().Add(StrangerTime / 2))
	if _, err := io.Copy(io.Discard, raw); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("the node read on past 64 KiB")
	}
}

func TestAnotherProtocolIsRefusedWithBothVersions(t *testing.T) {
	s := newServer(t)
	listener := must(tls.Listen("tcp", "127.0.0.1:0", s.node.Identity.TLS(string(Actors))))
	defer func() { _ = listener.Close() }()
	go func() {
		conn := must(listener.Accept())
		_ = messages.Write(conn, &messages.Hello{Protocol: 99})
		_, _ = io.Copy(io.Discard, conn)
		_ = conn.Close()
	}()
	if _, err := s.client.Dial(t.Context(), listener.Addr().String(), Actors); err == nil || !strings.Contains(err.Error(), "protocol 99 and we speak 1") {
		t.Errorf("got %v", err)
	}
}

func TestParseAddresses(t *testing.T) {
	got, err := ParseAddresses(" host1 ,host2:7500,,::1", "[fe80::1%eth0]:1")
	if want := []string{"host1:7400", "host2:7500", "[::1]:7400", "[fe80::1%eth0]:1"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
	for _, bad := range []string{"host:port", "host:70000", "http://host:7400", "a b", "host:"} {
		if _, err := ParseAddresses(bad); err == nil || !strings.Contains(err.Error(), bad) {
			t.Errorf("%q: %v", bad, err)
		}
	}
}
