package gossip

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/actorgrid/actorgrid/cluster/transport"
)

// packetVersion starts each packet that a node sends. The key does not cover it, and memberlist
// panics on some packets in which it has been changed to that of its older, padded format.
const packetVersion = 1

// streams is memberlist's transport on the node's one port: its packets go by
// UDP under the gossip key, its streams by TLS like every other.
type streams struct {
	endpoint   *transport.Endpoint
	socket     *net.UDPConn
	advertised *net.UDPAddr
	packets    chan *memberlist.Packet
	accepted   chan net.Conn
	ctx        context.Context
	stop       context.CancelFunc
}

func newStreams(endpoint *transport.Endpoint, socket *net.UDPConn, advertised *net.UDPAddr) *streams {
	s := &streams{
		endpoint: endpoint, socket: socket, advertised: advertised,
		packets: make(chan *memberlist.Packet), accepted: make(chan net.Conn),
	}
	s.ctx, s.stop = context.WithCancel(context.Background())
	go s.readPackets()
	return s
}

func (s *streams) readPackets() {
	buffer := make([]byte, 64<<10)
	for {
		n, from, err := s.socket.ReadFromUDP(buffer)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil || n == 0 || buffer[0] != packetVersion {
			continue
		}
		select {
		case s.packets <- &memberlist.Packet{Buf: slices.Clone(buffer[:n]), From: from, Timestamp: time.Now()}:
		case <-s.ctx.Done():
			return
		}
	}
}

func (s *streams) accept(conn net.Conn) {
	select {
	case s.accepted <- conn:
	case <-s.ctx.Done():
		_ = conn.Close()
	}
}

func (s *streams) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	if ip := s.advertised.IP.To4(); ip != nil {
		return ip, s.advertised.Port, nil
	}
	return s.advertised.IP, s.advertised.Port, nil
}

func (s *streams) WriteTo(packet []byte, address string) (time.Time, error) {
	to, err := netip.ParseAddrPort(address)
	if err == nil && s.endpoint.Reaches(address) {
		_, err = s.socket.WriteToUDPAddrPort(packet, to)
	}
	return time.Now(), err
}

func (s *streams) DialTimeout(address string, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(s.ctx, timeout)
	defer cancel()
	conn, err := s.endpoint.Dial(ctx, address, transport.Gossip)
	if err != nil {
		return nil, err
	}
	conn.CloseWith(s.ctx) // or a frozen peer would hold up Shutdown
	return conn, nil
}

func (s *streams) PacketCh() <-chan *memberlist.Packet { return s.packets }
func (s *streams) StreamCh() <-chan net.Conn           { return s.accepted }

func (s *streams) Shutdown() error {
	s.stop()
	return nil
}
