package journal

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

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
	log := check(openLog(dir))
	defer log.Close()
	log.leads = func() bool { return true }
	must(log.StoreLog(&raft.Log{Index: 1, Data: []byte("record")}))
	log.tail.await(1)
	must(os.CopyFS(crashed, os.DirFS(dir)))

	survivor := check(openLog(crashed))
	defer survivor.Close()
	if last := check(survivor.LastIndex()); last != 1 {
		t.Errorf("the last entry is %d", last)
	}
}

// followerWithSnapshot has one up to index 5, in term 2. It returns what reaches its Raft.
func followerWithSnapshot(t *testing.T) (raft.ServerAddress, <-chan raft.RPC) {
	follower, reached := &replicator{NetworkTransport: listen(t), requests: make(chan raft.RPC)}, make(chan raft.RPC, 1)
	go follower.passRequests(t.Context(), func() Reach { return Reach{Term: 2, Index: 5} })
	go func() {
		for {
			select {
			case rpc := <-follower.Consumer():
				if rpc.Reader != nil {
					check(io.ReadAll(rpc.Reader))
				}
				reached <- rpc
				rpc.Respond(&raft.AppendEntriesResponse{}, nil)
			case <-t.Context().Done():
				return
			}
		}
	}()
	return follower.LocalAddr(), reached
}

func TestAFollowerIsNotAskedForWhatItsSnapshotHas(t *testing.T) {
	leader := listen(t)
	follower, reached := followerWithSnapshot(t)
	for previous, want := range map[uint64]string{1: "0 0", 4: "0 1", 5: "0 2", 6: "6 2"} {
		request := &raft.AppendEntriesRequest{PrevLogEntry: previous, PrevLogTerm: 1, Entries: []*raft.Log{{Index: previous + 1}, {Index: previous + 2}}}
		must(leader.AppendEntries("follower", follower, request, &raft.AppendEntriesResponse{}))
		if got := (<-reached).Command.(*raft.AppendEntriesRequest); fmt.Sprint(got.PrevLogEntry, len(got.Entries)) != want {
			t.Errorf("after entry %d it gets %+v", previous, got)
		}
	}
}

func TestAFollowerTakesNoSnapshotThatBringsNothingNew(t *testing.T) {
	leader := listen(t)
	follower, reached := followerWithSnapshot(t)
	for offered, needless := range map[Reach]bool{{2, 4}: true, {3, 5}: true, {2, 6}: false, {1, 5}: false} {
		request, response := &raft.InstallSnapshotRequest{Term: offered.Term, LastLogIndex: offered.Index, Size: 5}, &raft.InstallSnapshotResponse{}
		must(leader.InstallSnapshot("follower", follower, request, response, strings.NewReader("state")))
		if response.Success != needless || (len(reached) == 0) != needless {
			t.Fatalf("%+v is answered with %+v", offered, response)
		}
		if !needless {
			<-reached
		}
	}
}

func TestAHeartbeatOfAnotherTermDoesNotBypassTheMainLoop(t *testing.T) {
	leader, follower := listen(t), &replicator{NetworkTransport: listen(t), follows: func(term uint64) bool { return term == 1 }}
	follower.SetHeartbeatHandler(func(rpc raft.RPC) { rpc.Respond(&raft.AppendEntriesResponse{Success: true}, nil) })
	for term, handled := range map[uint64]bool{1: true, 2: false} {
		heartbeat, response := &raft.AppendEntriesRequest{Addr: []byte("leader"), Term: term}, &raft.AppendEntriesResponse{}
		if err := leader.AppendEntries("follower", follower.LocalAddr(), heartbeat, response); response.Success != handled || (err == nil) != handled {
			t.Errorf("term %d: %+v, %v", term, response, err)
		}
	}
}
