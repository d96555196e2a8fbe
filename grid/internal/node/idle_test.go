package node_test

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/actorgrid/actorgrid/cluster/transport"
	"github.com/actorgrid/actorgrid/grid/internal/node"
	"github.com/actorgrid/actorgrid/messages"
	"github.com/actorgrid/actorgrid/messages/testkit"
)

func (s site) connect(address string) net.Conn {
	conn := must(net.Dial("tcp", address))
	s.Cleanup(func() { _ = conn.Close() })
	must(0, conn.SetDeadline(time.Now().Add(2*time.Minute)))
	return conn
}

// greetS4 sends a first frame that is padded to size, and returns the answer.
func (s site) greetS4(size int) (net.Conn, string) {
	conn, hello := s.connect(s.Config.S4), fmt.Sprintf("%-*s", size, `{"uuid":"c7c9df6e-754a-41c5-aa8b-a373dcf2b4a6"}`)
	must(conn.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(hello))), hello...)))
	var length uint32
	must(0, binary.Read(conn, binary.BigEndian, &length))
	return conn, string(must(io.ReadAll(io.LimitReader(conn, int64(length)))))
}

func (s site) wantS4(size int, part string) net.Conn {
	s.Helper()
	conn, answer := s.greetS4(size)
	if !strings.Contains(answer, part) {
		s.Fatalf("S4: got %s, want %q in it", answer, part)
	}
	return conn
}

func TestSilentConnectionsLockNobodyOut(t *testing.T) {
	t.Parallel()
	s := newSite(t, node.Config{})
	for address, use := range map[string]func(){
		s.Config.Advertise: func() { must(s.client().Status(t.Context())) },
		s.Config.HTTP:      func() { s.want("GET /v1/status", "", 200, "alive") },
		s.Config.S4:        func() { s.wantS4(transport.MaxStrangerBytes, `"ok"`) },
	} {
		var silent []net.Conn
		for range transport.MaxStrangers + 1 {
			silent = append(silent, s.connect(address))
		}
		wantHangUp(t, "the oldest of too many", silent[0])
		use()
		for _, conn := range silent {
			_ = conn.Close()
		}
	}
	s.wantS4(transport.MaxStrangerBytes+1, "the fixed limit of 64 KiB")
}

func TestAStrangerThatTricklesIsCutOff(t *testing.T) {
	testkit.OnlyIfLong(t)
	t.Parallel()
	s := newSite(t, node.Config{})
	began := time.Now()
	var conns []net.Conn
	for address, start := range map[string]string{s.Config.Advertise: "\x16\x03\x01\x10\x00", s.Config.HTTP: "GET /", s.Config.S4: "\x00\x00\x10\x00"} {
		conn := s.connect(address)
		conns = append(conns, conn)
		go func() {
			for _, err := io.WriteString(conn, start); err == nil; time.Sleep(100 * time.Millisecond) {
				_, err = io.WriteString(conn, "x")
			}
		}()
	}
	for _, conn := range conns {
		_, _ = io.Copy(io.Discard, conn)
		if stayed := time.Since(began); stayed < transport.StrangerTime || stayed > 2*transport.StrangerTime {
			t.Errorf("%v kept a stranger for %v", conn.RemoteAddr(), stayed)
		}
	}
}

func TestAClientThatSpeaksButDoesNotReadIsCutOff(t *testing.T) {
	testkit.OnlyIfLong(t)
	t.Parallel()
	conn := newSite(t, node.Config{}).dial(transport.Actors)
	began, name := time.Now(), strings.Repeat("n", 60_000) // each answer repeats it
	for range 500 {
		must(conn.Write(messages.Frame{Target: messages.Reception, Sender: name, Body: &messages.GetStatus{}}.Append(nil)))
	}
	for messages.Write(conn, &messages.Heartbeat{}) == nil {
		time.Sleep(100 * time.Millisecond)
	}
	if stayed := time.Since(began); stayed < 25*time.Second || stayed > 50*time.Second {
		t.Errorf("the node kept it for %v", stayed)
	}
}

func TestAnIdleS4SessionMakesRoom(t *testing.T) {
	testkit.OnlyIfLong(t)
	t.Parallel()
	s := newSite(t, node.Config{})
	idlest := s.wantS4(0, `"ok"`)
	time.Sleep(time.Second)
	for range 1023 {
		s.wantS4(0, `"ok"`)
	}
	s.wantS4(0, "1,024 busy sessions")
	time.Sleep(time.Minute)
	s.wantS4(0, `"ok"`)
	wantHangUp(t, "the idlest session", idlest)
}

func TestHTTPAnswersWhenAllItsRequestsHaveStalled(t *testing.T) {
	testkit.OnlyIfLong(t)
	t.Parallel()
	s := newSite(t, node.Config{})
	var stalled net.Conn
	for range 4096 {
		stalled = s.connect(s.Config.HTTP)
		fmt.Fprintf(stalled, "POST /v1/sessions HTTP/1.1\r\nHost: n\r\nAuthorization: Bearer %s\r\n", s.Config.HTTPToken)
		fmt.Fprint(stalled, "Expect: 100-continue\r\nContent-Length: 9\r\n\r\n")
		if line := must(bufio.NewReader(stalled).ReadString('\n')); !strings.Contains(line, "100") {
			t.Fatalf("within the limit: %s", line)
		}
	}
	s.want("GET /v1/status", "", 503, "4096 requests")
	s.want("GET /healthz", "", 200, "ok")
	must(0, stalled.Close())
	testkit.Eventually(t, "there is room", func() bool {
		status, _ := s.request("GET /v1/status", nil)
		return status == http.StatusOK
	})
}
