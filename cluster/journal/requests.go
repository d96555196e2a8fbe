package journal

import (
	"context"
	"io"
	"slices"

	"github.com/hashicorp/raft"
)

// Consumer gives Raft the requests that passRequests lets through.
func (r *replicator) Consumer() <-chan raft.RPC { return r.requests }

// passRequests takes out of a leader's requests what this replica has in its snapshot. That has
// committed, so every leader has the same. Raft would look for it in the log and refuse for ever,
// and would take an older snapshot in place of a newer one.
func (r *replicator) passRequests(ctx context.Context, snapshotted func() Reach) {
	for {
		select {
		case rpc := <-r.NetworkTransport.Consumer():
			switch request := rpc.Command.(type) {
			case *raft.AppendEntriesRequest:
				skipUpTo(snapshotted().Index, request)
				r.pass(ctx, rpc)
			case *raft.InstallSnapshotRequest:
				r.passSnapshot(ctx, rpc, request, snapshotted())
			default:
				r.pass(ctx, rpc)
			}
		case <-ctx.Done():
			return
		}
	}
}

func skipUpTo(index uint64, request *raft.AppendEntriesRequest) {
	if request.PrevLogEntry <= index {
		request.PrevLogEntry, request.PrevLogTerm = 0, 0
		request.Entries = slices.DeleteFunc(request.Entries, func(entry *raft.Log) bool { return entry.Index <= index })
	}
}

// passSnapshot waits for Raft's answer, so that the next request is judged by what this one has brought.
func (r *replicator) passSnapshot(ctx context.Context, rpc raft.RPC, request *raft.InstallSnapshotRequest, have Reach) {
	if request.LastLogIndex <= have.Index && request.Term >= have.Term {
		_, err := io.Copy(io.Discard, rpc.Reader)
		rpc.Respond(&raft.InstallSnapshotResponse{Term: request.Term, Success: err == nil}, err)
		return
	}
	answers := make(chan raft.RPCResponse, 1)
	r.pass(ctx, raft.RPC{Command: request, Reader: rpc.Reader, RespChan: answers})
	select {
	case answer := <-answers:
		rpc.RespChan <- answer
	case <-ctx.Done():
	}
}

func (r *replicator) pass(ctx context.Context, rpc raft.RPC) {
	select {
	case r.requests <- rpc:
	case <-ctx.Done():
	}
}
