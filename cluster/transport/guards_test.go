package transport

import (
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actorgrid/actorgrid/messages"
)

type guestConn struct {
	net.Conn
	host   byte
	closed chan struct{}
}

func (c *guestConn) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, c.host)} }

func (c *guestConn) Close() error {
	close(c.closed)
	return nil
}

func TestAFullLobbyClosesTheOldestOfTheHostThatHasMost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lobby := NewLobby(3, time.Second)
		var conns []*guestConn
		want := func(open ...int) {
			t.Helper()
			synctest.Wait()
			for i, conn := range conns {
				select {
				case <-conn.closed:
					if slices.Contains(open, i) {
						t.Errorf("%d is closed", i)
					}
				default:
					if !slices.Contains(open, i) {
						t.Errorf("%d is open", i)
					}
				}
			}
		}
		for _, host := range []byte{1, 2, 2, 2, 3} {
			conns = append(conns, &guestConn{host: host, closed: make(chan struct{})})
			lobby.Enter(conns[len(conns)-1])
		}
		want(0, 3, 4)
		lobby.Leave(conns[0])
		time.Sleep(time.Second)
		want(0)
	})
}

func TestAnActorThatPanicsAgainAsItStopsStillEnds(t *testing.T) {
	t.Parallel()
	n, ended := newNetwork(t, &Endpoint{}), make(chan struct{})
	spawn(n, "fragile", func(ctx actor.Context) {
		if _, started := ctx.Message().(*actor.Started); !started {
			panic("at everything")
		}
	})
	spawn(n, "watcher", func(ctx actor.Context) {
		switch ctx.Message().(type) {
		case *actor.Started:
			ctx.Watch(n.System.NewLocalPID("fragile"))
			ctx.Send(n.System.NewLocalPID("fragile"), "anything")
		case *actor.Terminated:
			close(ended)
		}
	})
	select {
	case <-ended:
	case <-time.After(10 * time.Second):
		t.Error("its watcher does not hear of its end")
	}
}

func TestPassingARemoteRequestToADeadActorHarmsNobody(t *testing.T) {
	t.Parallel()
	n := newNetwork(t, &Endpoint{})
	n.routes["link"] = newRoute(n.System, "link", Peer{})
	n.System.Root.RequestWithCustomSender(n.System.NewLocalPID("dead"), &messages.Open{}, actor.NewPID("link", "asker"))
	if queued := n.routes["link"].link.queue; len(queued) > 0 {
		t.Errorf("the link has %v", queued)
	}
}

func FuzzAddresses(f *testing.F) {
	f.Add("host1, host2:7500,[::1],[fe80::1%eth0]:1")
	f.Add("[fe80::1%e]h")
	f.Fuzz(func(t *testing.T, list string) {
		addresses, err := ParseAddresses(list)
		if err != nil {
			return
		}
		for _, address := range addresses {
			if _, _, err := net.SplitHostPort(address); err != nil {
				t.Errorf("%q has passed as %q: %v", list, address, err)
			}
		}
	})
}
