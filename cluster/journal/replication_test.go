package journal

import (
	"io"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

func listen(t *testing.T) *raft.NetworkTransport {
	transport := check(raft.NewTCPTransport("127.0.0.1:0", nil, 1, time.Minute, io.Discard))
	t.Cleanup(func() { _ = transport.Close() })
	return transport
}

// refusingFollower returns a pipeline to one, and the requests that it has got.
func refusingFollower(t *testing.T, unsynced *tail) (raft.AppendPipeline, <-chan *raft.AppendEntriesRequest) {
	leader, follower, requests := listen(t), listen(t), make(chan *raft.AppendEntriesRequest, 100)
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
	p := check((&replicator{NetworkTransport: leader, tail: unsynced}).AppendEntriesPipeline("follower", follower.LocalAddr()))
	t.Cleanup(func() { _ = p.Close() })
	return p, requests
}

func TestAPipelineEndsAtARefusalThoughNobodyReadsItsAnswers(t *testing.T) {
	p, _ := refusingFollower(t, &tail{})
	go func() { <-p.Consumer() }() // as Raft does
	for range 10 {
		if _, err := p.AppendEntries(&raft.AppendEntriesRequest{Entries: []*raft.Log{{}}}, &raft.AppendEntriesResponse{}); err != nil {
			return
		}
	}
	t.Error("it has taken ten requests")
}

func TestAFollowerCommitsNoFurtherThanARequestReaches(t *testing.T) {
	p, requests := refusingFollower(t, &tail{})
	check(p.AppendEntries(&raft.AppendEntriesRequest{PrevLogEntry: 5, Entries: []*raft.Log{{Index: 6}}, LeaderCommitIndex: 20}, &raft.AppendEntriesResponse{}))
	if got := (<-requests).LeaderCommitIndex; got != 6 {
		t.Errorf("it is told to commit up to %d", got)
	}
}

func TestNothingTakesEffectBeforeTheLeaderHasSyncedIt(t *testing.T) {
	unsynced, disk := &tail{}, make(chan struct{})
	unsynced.begin(6, func() { <-disk })
	p, requests := refusingFollower(t, unsynced)
	check(p.AppendEntries(&raft.AppendEntriesRequest{PrevLogEntry: 6, Entries: []*raft.Log{{Index: 7}}, LeaderCommitIndex: 6}, &raft.AppendEntriesResponse{}))
	if got := (<-requests).LeaderCommitIndex; got != 5 {
		t.Errorf("a follower is told to commit up to %d", got)
	}

	synctest.Test(t, func(t *testing.T) {
		unsynced, disk := &tail{}, make(chan struct{})
		unsynced.begin(6, func() { <-disk })
		state := &raft.MockFSM{}
		go func() {
			for index := range uint64(2) {
				behindTail{state, unsynced}.Apply(&raft.Log{Index: 5 + index})
			}
		}()
		synctest.Wait()
		before := len(state.Logs())
		close(disk)
		synctest.Wait()
		if before != 1 || len(state.Logs()) != 2 {
			t.Errorf("the leader has applied %d entries before its sync, and %d after", before, len(state.Logs()))
		}
	})
	close(disk)
}

func TestALeadersEntryIsOnDiskOnceItsTailIsPast(t *testing.T) {
	dir, crashed := t.TempDir(), t.TempDir()
	log := check(openLog(dir, hclog.NewNullLogger()))
	defer log.Close()
	log.leads = func() bool { return true }
	must(log.StoreLog(&raft.Log{Index: 1, Data: []byte("record")}))
	log.tail.await(1)
	must(os.CopyFS(crashed, os.DirFS(dir)))

	survivor := check(openLog(crashed, hclog.NewNullLogger()))
	defer survivor.Close()
	if last := check(survivor.LastIndex()); last != 1 {
		t.Errorf("the last entry is %d", last)
	}
}

func TestAFollowerIsNotAskedForTheLastEntryOfTheSnapshotThatItHasTaken(t *testing.T) {
	r := &replicator{tail: &tail{}}
	r.installed.Store(raft.ServerID("follower"), uint64(5))
	for id, want := range map[raft.ServerID]uint64{"follower": 0, "other": 5} {
		request := &raft.AppendEntriesRequest{PrevLogEntry: 5, PrevLogTerm: 1, Entries: []*raft.Log{{Index: 6}}, LeaderCommitIndex: 9}
		if r.amend(id, request); request.PrevLogEntry != want || request.LeaderCommitIndex != 6 {
			t.Errorf("%s is sent %+v", id, request)
		}
	}
}

func TestAHeartbeatOfAnotherTermDoesNotBypassTheMainLoop(t *testing.T) {
	leader, follower := listen(t), &replicator{NetworkTransport: listen(t), follows: func(term uint64) bool { return term == 1 }}
	follower.SetHeartbeatHandler(func(rpc raft.RPC) { rpc.Respond(&raft.AppendEntriesResponse{Success: true}, nil) })
	for term, handled := range map[uint64]bool{1: true, 2: false} {
		heartbeat, response := &raft.AppendEntriesRequest{RPCHeader: raft.RPCHeader{Addr: []byte("leader")}, Term: term}, &raft.AppendEntriesResponse{}
		if err := leader.AppendEntries("follower", follower.LocalAddr(), heartbeat, response); response.Success != handled || (err == nil) != handled {
			t.Errorf("term %d: %+v, %v", term, response, err)
		}
	}
}
