package main

import (
	"bytes"
	"net"
	"sync"
	"time"
)

// linkTo returns the address at which others reach a port, which is a forwarder's if the row delays its links.
func (l *lab) linkTo(address string) (string, error) {
	if l.delay == 0 {
		return address, nil
	}
	return l.startServer("slow-link", address, l.delay.String())
}

// widened keeps a peer's window as full over delayed links as it is without them, at up to two million messages a second.
func (l *lab) widened(window int) int {
	return window * int(1+l.delay/time.Millisecond)
}

// slowLink forwards TCP and UDP to one address, and holds every byte for the same time in each direction.
type slowLink struct {
	target string
	delay  time.Duration
}

func serveSlowLink(args []string) error {
	delay, err := time.ParseDuration(args[2])
	if err != nil {
		return err
	}
	packets, err := net.ListenPacket("udp", args[0])
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", args[0])
	if err != nil {
		return err
	}
	link, failed := slowLink{args[1], delay}, make(chan error)
	go func() { failed <- link.forwardPackets(packets) }()
	go func() { failed <- link.forwardStreams(listener) }()
	return <-failed
}

func (s slowLink) forwardStreams(listener net.Listener) error {
	for {
		near, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer near.Close()
			far, err := net.Dial("tcp", s.target)
			if err != nil {
				return
			}
			defer far.Close()
			var directions sync.WaitGroup
			directions.Go(func() { s.stream(near, far) })
			directions.Go(func() { s.stream(far, near) })
			directions.Wait()
		}()
	}
}

// stream goes on reading while earlier bytes wait, so the delay does not limit the bandwidth.
func (s slowLink) stream(from, to net.Conn) {
	type chunk struct {
		data []byte
		due  time.Time
	}
	waiting := make(chan chunk, 1<<14)
	go func() {
		defer close(waiting)
		for buffer := make([]byte, 256<<10); ; {
			n, err := from.Read(buffer)
			waiting <- chunk{bytes.Clone(buffer[:n]), time.Now().Add(s.delay)}
			if err != nil {
				return
			}
		}
	}()
	for c := range waiting {
		time.Sleep(time.Until(c.due))
		if _, err := to.Write(c.data); err != nil {
			_ = from.Close() // which ends the reader
		}
	}
	_ = to.(*net.TCPConn).CloseWrite()
}

// forwardPackets gives each sender a socket of its own, so that replies find their way back.
func (s slowLink) forwardPackets(near net.PacketConn) error {
	sockets := map[string]net.Conn{}
	for buffer := make([]byte, 64<<10); ; {
		n, sender, err := near.ReadFrom(buffer)
		if err != nil {
			return err
		}
		far := sockets[sender.String()]
		if far == nil {
			if far, err = net.Dial("udp", s.target); err != nil {
				return err
			}
			sockets[sender.String()] = far
			go s.returnPackets(far, near, sender)
		}
		packet := bytes.Clone(buffer[:n])
		time.AfterFunc(s.delay, func() { _, _ = far.Write(packet) })
	}
}

func (s slowLink) returnPackets(far net.Conn, near net.PacketConn, sender net.Addr) {
	for buffer := make([]byte, 64<<10); ; {
		// A read fails once for each packet that found the target's port closed.
		if n, err := far.Read(buffer); err == nil {
			packet := bytes.Clone(buffer[:n])
			time.AfterFunc(s.delay, func() { _, _ = near.WriteTo(packet, sender) })
		}
	}
}
