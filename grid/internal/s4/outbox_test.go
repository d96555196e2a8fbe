package s4

import (
	"net"
	"testing"
)

func TestAClientThatReadsNothingIsCutOffAndBlocksNoSender(t *testing.T) {
	ours, theirs := net.Pipe()
	defer theirs.Close()
	o := newOutbox(ours)
	go o.run()
	o.send([]byte("ab"))
	if _, err := theirs.Read(make([]byte, 1)); err != nil { // the writer is now stuck in this frame
		t.Fatal(err)
	}
	o.mu.Lock()
	o.frames = make([]byte, outboxBytes, outboxBytes+1)
	o.mu.Unlock()
	if !o.send([]byte("c")) || o.send([]byte("d")) {
		t.Fatal("it was not cut off at the limit")
	}
	<-o.closed
}
