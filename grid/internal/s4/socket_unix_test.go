//go:build unix

package s4

import (
	"context"
	"errors"
	"net"
	"testing"
	"time"
)

func TestASessionIsNotDrainedWhileItsReaderHasYetToWake(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	driver, dialErr := net.Dial("tcp", listener.Addr().String())
	conn, err := listener.Accept()
	if err := errors.Join(dialErr, err); err != nil {
		t.Fatal(err)
	}
	defer driver.Close()
	defer conn.Close()

	s := newSession(nil, conn)
	s.waitingSince.Store(time.Now().UnixNano())
	if !s.drain(t.Context(), time.Now()) {
		t.Error("with nothing sent, it is not drained")
	}
	_, err = driver.Write([]byte("event"))
	if err := errors.Join(err, s.socket.Read(readable)); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 10*quiet)
	defer cancel()
	if s.drain(ctx, time.Now()) {
		t.Error("with an event unread, it is drained")
	}
}
