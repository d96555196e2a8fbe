package journal

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/hashicorp/raft"
)

// replicator is Raft's transport. It steers round traps in hashicorp/raft 1.7.
type replicator struct {
	*raft.NetworkTransport
	journal *Journal
	tail    *tail
	follows func(term uint64) bool
	// requests are those of other replicas, for Raft's main loop.
	requests chan raft.RPC
}

var errNotFollowing = errors.New("the replica does not follow in that term yet")

// SetHeartbeatHandler lets only those heartbeats bypass Raft's main loop that change nothing. One that raised the term
// beside it could have a deposed leader log an entry in its successor's term, which would then pass for the successor's own.
func (r *replicator) SetHeartbeatHandler(handle func(raft.RPC)) {
	r.NetworkTransport.SetHeartbeatHandler(func(rpc raft.RPC) {
		if r.follows(rpc.Command.(*raft.AppendEntriesRequest).Term) {
			handle(rpc)
		} else { // the leader's next entries go to the main loop
			rpc.Respond(&raft.AppendEntriesResponse{}, errNotFollowing)
		}
	})
}

// AppendEntries keeps trying a replica that is away or has no room. If Raft saw each
// failure it would back off for up to ten seconds, and leave the replica behind that long once it is back.
func (r *replicator) AppendEntries(id raft.ServerID, to raft.ServerAddress, request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) error {
	r.amend(request)
	for {
		err := r.NetworkTransport.AppendEntries(id, to, request, response)
		if err == nil && !response.Success && !response.NoRetryBackoff && response.Term == request.Term {
			response.NoRetryBackoff = r.pause(id, request.Term) // it could not store the entries
		}
		if err == nil || !r.pause(id, request.Term) {
			return err
		}
	}
}

// pause reports whether this node still leads the replica afterwards.
func (r *replicator) pause(id raft.ServerID, term uint64) bool {
	current := r.journal.reign.Load()
	if current.leader != r.journal.store() {
		return false
	}
	select {
	case <-current.ctx.Done():
		return false
	case <-time.After(leaderTimeout / 2):
	}
	return r.journal.raft.CurrentTerm() == term && slices.ContainsFunc(r.journal.servers(), func(s raft.Server) bool { return s.ID == id })
}

func (r *replicator) amend(request *raft.AppendEntriesRequest) {
	// A follower may commit only what the leader has synced and the request proves that
	// they share. Raft's own limit is the end of the follower's log, which may be stale.
	request.LeaderCommitIndex = min(r.tail.limit(request.LeaderCommitIndex), request.PrevLogEntry+uint64(len(request.Entries)))
}

func (r *replicator) AppendEntriesPipeline(id raft.ServerID, to raft.ServerAddress) (raft.AppendPipeline, error) {
	inner, err := r.NetworkTransport.AppendEntriesPipeline(id, to)
	if err != nil {
		return nil, err
	}
	return newPipeline(inner, r.amend), nil
}

// pipeline closes itself at the first refusal. Raft reads no answers after that, but may
// go on sending, and would then wait for ever and never bring that replica up to date.
type pipeline struct {
	raft.AppendPipeline
	amend   func(*raft.AppendEntriesRequest)
	answers chan raft.AppendFuture
	stop    context.CancelFunc

	// What the last request said was committed, and when. These belong to the one goroutine that sends.
	committed uint64
	sent      time.Time
}

func newPipeline(inner raft.AppendPipeline, amend func(*raft.AppendEntriesRequest)) *pipeline {
	ctx, stop := context.WithCancel(context.Background())
	p := &pipeline{AppendPipeline: inner, amend: amend, answers: make(chan raft.AppendFuture), stop: stop}
	go p.passAnswers(ctx)
	return p
}

func (p *pipeline) passAnswers(ctx context.Context) {
	defer p.Close()
	for accepted := true; accepted; {
		var answer raft.AppendFuture
		select {
		case answer = <-p.AppendPipeline.Consumer():
			accepted = answer.Response().Success
		case <-ctx.Done():
			return
		}
		select {
		case p.answers <- answer:
		case <-ctx.Done():
			return
		}
	}
}

// AppendEntries leaves out most requests that have no news, which Raft makes a dozen times a second. It ignores the future.
func (p *pipeline) AppendEntries(request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) (raft.AppendFuture, error) {
	p.amend(request)
	if len(request.Entries) == 0 && request.LeaderCommitIndex == p.committed && time.Since(p.sent) < 2*leaderTimeout {
		return nil, nil
	}
	p.committed, p.sent = request.LeaderCommitIndex, time.Now()
	return p.AppendPipeline.AppendEntries(request, response)
}

func (p *pipeline) Consumer() <-chan raft.AppendFuture { return p.answers }

func (p *pipeline) Close() error {
	p.stop()
	return p.AppendPipeline.Close()
}
