package journal

import (
	"io"
	"testing"
	"time"

	"github.com/hashicorp/raft"
)

// refusingFollower returns a pipeline to one, and the requests that it has got.
func refusingFollower(t *testing.T) (raft.AppendPipeline, <-chan *raft.AppendEntriesRequest) {
	listen := func() *raft.NetworkTransport {
		transport := check(raft.NewTCPTransport("127.0.0.1:0", nil, 1, time.Minute, io.Discard))
		t.Cleanup(func() { _ = transport.Close() })
		return transport
	}
	leader, follower, requests := listen(), listen(), make(chan *raft.AppendEntriesRequest, 100)
	go func() {
		for {
			select {
			case rpc := <-follower.Consumer():
				requests <- rpc.Command.(*raft.AppendEntriesRequest)
				rpc.Respond(&raft.AppendEntriesResponse{}, nil)
			case <-t.Context().Done():
				return
			}
		}
	}()
	p := check(replicator{NetworkTransport: leader}.AppendEntriesPipeline("follower", follower.LocalAddr()))
	t.Cleanup(func() { _ = p.Close() })
	return p, requests
}

func TestAPipelineEndsAtARefusalThoughNobodyReadsItsAnswers(t *testing.T) {
	p, _ := refusingFollower(t)
	go func() { <-p.Consumer() }() // as Raft does
	for range 10 {
		if _, err := p.AppendEntries(&raft.AppendEntriesRequest{Entries: []*raft.Log{{}}}, &raft.AppendEntriesResponse{}); err != nil {
			return
		}
	}
	t.Error("it has taken ten requests")
}

func TestAFollowerCommitsNoFurtherThanARequestReaches(t *testing.T) {
	p, requests := refusingFollower(t)
	check(p.AppendEntries(&raft.AppendEntriesRequest{PrevLogEntry: 5, Entries: []*raft.Log{{Index: 6}}, LeaderCommitIndex: 20}, &raft.AppendEntriesResponse{}))
	if got := (<-requests).LeaderCommitIndex; got != 6 {
		t.Errorf("it is told to commit up to %d", got)
	}
}
