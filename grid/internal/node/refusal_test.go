package node_test

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/memberlist"

	"github.com/actorgrid/actorgrid/actors/durable"
	"github.com/actorgrid/actorgrid/actors/queue"
	"github.com/actorgrid/actorgrid/actors/slots"
	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/cluster/access"
	"github.com/actorgrid/actorgrid/cluster/keys"
	"github.com/actorgrid/actorgrid/cluster/transport"
	"github.com/actorgrid/actorgrid/grid/internal/node"
	"github.com/actorgrid/actorgrid/messages"
)

// wantHangUp wants the node to close a connection, and returns what it said first.
func wantHangUp(t testing.TB, what string, conn net.Conn) []byte {
	t.Helper()
	_ = conn.SetReadDeadline(time.Now().Add(transport.StrangerTime / 2))
	said, err := io.ReadAll(conn)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("%s: the node keeps the connection", what)
	}
	_ = conn.Close()
	return said
}

var nodesProtocols = []transport.Protocol{transport.Gossip, transport.Raft, transport.Leader, transport.Admin, access.Protocol}

func TestEveryPortRefusesThoseWithoutTheRightKey(t *testing.T) {
	t.Parallel()
	s, otherKeys := newSite(t, node.Config{}), t.TempDir()
	must(keys.Create(otherKeys))
	foreign := must(keys.LoadNode(otherKeys))
	hello := messages.Frame{Body: &messages.Hello{Protocol: messages.Protocol}}.Append(nil)
	for _, protocol := range append([]transport.Protocol{transport.Actors, transport.Blobs}, nodesProtocols...) {
		for _, certificates := range [][]tls.Certificate{nil, foreign.TLS().Certificates} {
			conn := must(tls.Dial("tcp", s.Config.Advertise, &tls.Config{InsecureSkipVerify: true, Certificates: certificates, NextProtos: []string{string(protocol)}}))
			_, _ = conn.Write(hello)
			if said := wantHangUp(t, string(protocol), conn); len(said) > 0 {
				t.Errorf("%s with %d foreign keys was told %q", protocol, len(certificates), said)
			}
		}
	}
	for _, protocol := range nodesProtocols {
		if said := wantHangUp(t, string(protocol), s.dial(protocol)); len(said) > 0 {
			t.Errorf("a client key was told %q on %s", said, protocol)
		}
	}
	blobs := s.dial(transport.Blobs)
	must(0, messages.Write(blobs, &messages.BlobGet{Id: "any"}))
	if said := wantHangUp(t, "BlobGet", blobs); len(said) > 0 {
		t.Errorf("a client that fetches a blob was told %q", said)
	}

	for _, line := range []string{"GET /v1/status", "GET /metrics", "GET /", "GET /nothing", "OPTIONS *"} {
		for _, token := range []string{"", foreign.Token()} {
			conn := must(net.Dial("tcp", s.Config.HTTP))
			fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: n\r\nAuthorization: Bearer %s\r\n\r\n", line, token)
			if said := wantHangUp(t, line, conn); !bytes.HasPrefix(said, []byte("HTTP/1.1 401")) {
				t.Errorf("%s: %q", line, said)
			}
		}
	}
}

// capture is a memberlist transport that keeps what is sent.
type capture struct {
	*memberlist.MockTransport
	self   *net.UDPAddr
	packet []byte
}

func (c *capture) WriteToAddress(packet []byte, _ memberlist.Address) (time.Time, error) {
	c.packet = bytes.Clone(packet)
	return time.Now(), errors.New("it is only captured")
}

func (c *capture) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	return c.self.IP, c.self.Port, nil
}

// pingUnder is the packet of a gossip ping, which ends with its sender's name. Without a key it is in the clear.
func pingUnder(key []byte, to string, from net.PacketConn) []byte {
	wire := &capture{MockTransport: new(memberlist.MockNetwork).NewTransport(""), self: from.LocalAddr().(*net.UDPAddr)}
	settings := memberlist.DefaultLocalConfig()
	settings.Name, settings.SecretKey, settings.Transport, settings.EnableCompression = "\xff", key, wire, false
	settings.Logger = hclog.NewNullLogger().StandardLogger(nil)
	list := must(memberlist.Create(settings))
	defer func() { _ = list.Shutdown() }()
	_, _ = list.Ping(to, &net.UDPAddr{})
	return wire.packet
}

func TestGossipAnswersOnlyIntactPacketsUnderItsKey(t *testing.T) {
	t.Parallel()
	s := newSite(t, node.Config{})
	key := must(keys.LoadNode(s.Config.Keys)).GossipKeys()[0]
	stranger, member := must(net.ListenPacket("udp", "127.0.0.1:0")), must(net.ListenPacket("udp", "127.0.0.1:0"))
	defer stranger.Close()
	defer member.Close()
	to := must(net.ResolveUDPAddr("udp", s.Config.Advertise))
	altered := pingUnder(key, s.ID, stranger)
	altered[0] = 0 // the version, which the key does not cover
	for _, packet := range [][]byte{pingUnder(nil, s.ID, stranger), pingUnder(make([]byte, 32), s.ID, stranger), altered, {1}, {}} {
		must(stranger.WriteTo(packet, to))
	}

	// Packets are handled in order, so any answer to those would have come before this one's.
	must(member.WriteTo(pingUnder(key, s.ID, member), to))
	must(0, member.SetDeadline(time.Now().Add(time.Minute)))
	if _, _, err := member.ReadFrom(make([]byte, 1<<10)); err != nil {
		t.Fatalf("a ping under the key: %v", err)
	}
	must(0, stranger.SetDeadline(time.Now().Add(10*time.Millisecond)))
	if _, _, err := stranger.ReadFrom(make([]byte, 1<<10)); err == nil {
		t.Error("a stranger has had an answer")
	}
}

// clientsKinds are all that a client may send. A new kind is forbidden until it is added here.
var clientsKinds = strings.Fields(`Heartbeat Watch Unwatch Terminated GetStatus ListSessions
	Open Tasks Update Received Cancel Close Fetch GetLayout Events Read`)

// keeps reports whether the node still serves a client's link after a frame.
func (s site) keeps(conn *transport.Conn, frame messages.Frame) bool {
	_, _ = conn.Write(messages.Frame{Target: messages.Reception, Sender: "probe", Body: &messages.GetStatus{}}.Append(frame.Append(nil)))
	for {
		answer, err := messages.ReadFrame(conn, messages.MaxFrame)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			s.Fatalf("after %T for %q the node neither answers nor hangs up", frame.Body, frame.Target)
		}
		if err != nil || answer.Target == "probe" {
			return err == nil
		}
	}
}

func TestAClientKeySendsOnlyItsOwnKindsToItsOwnActors(t *testing.T) {
	t.Parallel()
	s := newSite(t, node.Config{})
	conn := s.dial(transport.Actors)
	try := func(target string, body messages.Message, allowed bool) {
		kept := s.keeps(conn, messages.Frame{Target: target, Sender: "test", Body: body})
		if kept != allowed {
			t.Errorf("%T for %q: allowed is %v", body, target, kept)
		}
		if !kept {
			conn = s.dial(transport.Actors)
		}
	}
	for _, body := range messages.OneOfEach() {
		allowed := slices.Contains(clientsKinds, strings.TrimPrefix(fmt.Sprintf("%T", body), "*messages."))
		if try(messages.Elements, body, allowed); allowed {
			try(messages.Reception, body, true)
		}
	}
	try(messages.Reception, &messages.Open{Resident: true}, false)

	registered := s.Network.System.ProcessRegistry.LocalPIDs.GetBucket("").Keys()
	for _, id := range []string{slots.ID, queue.ID, durable.ID} {
		if !slices.Contains(registered, id) {
			t.Fatalf("%q is not among the actors %q", id, registered)
		}
	}
	for _, id := range append(registered, "", "nodes", durable.ID+"/$1") {
		allowed := id == messages.Elements || id == messages.Reception || strings.HasPrefix(id, messages.Reception+"/")
		try(id, &messages.Watch{}, allowed)
		try(id, &messages.Close{}, allowed)
	}
	s.wantUnharmed()
}

func TestAClientCannotRunATimer(t *testing.T) {
	t.Parallel()
	s := newSite(t, node.Config{})
	c, conn := s.client(), s.dial(transport.Actors)
	must(client.Ask(t.Context(), c, fill, "k", 0))
	tick := &messages.Part{Shard: messages.KeyShard(messages.NameHash("book"), "k"), Number: 1, Packed: messages.AppendDelivery(nil, messages.Timer, 0, "k", nil)}
	must(conn.Write(messages.Frame{Target: messages.Elements, Body: &messages.Events{From: messages.Transient, Parts: []*messages.Part{tick}}}.Append(nil)))
	for acknowledged := false; !acknowledged; {
		_, acknowledged = must(messages.ReadFrame(conn, messages.MaxFrame)).Body.(*messages.Acks)
	}
	if ticks := must(c.QueryPE(t.Context(), "book", "k", "Ticks")).Values["Ticks"]; ticks != 0 {
		t.Errorf("the timer has run %v times", ticks)
	}
}
