package router

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/actorgrid/actorgrid/actors/element"
	"github.com/actorgrid/actorgrid/actors/process"
	"github.com/actorgrid/actorgrid/messages"
)

const (
	loadBytes = 1 << 20
	// leaseWait allows for clocks that run at different rates.
	leaseWait = element.Lease + element.Lease/10
	// restartPause keeps a worker that dies young, with nothing to blame, from flooding the journal with tables.
	restartPause = time.Second
	// strikeLife keeps unrelated crashes from adding up against a bystander.
	strikeLife = 10 * time.Minute
)

// life is one run of the element worker. It owns shards as a host of its own, so the next starts from the journal.
type life struct {
	host    uint64
	worker  *process.Worker
	lanes   int
	started bool              // the process starts with its first shard
	epochs  map[uint64]uint64 // of the shards that it has been given
	ctx     context.Context
	cancel  context.CancelFunc
	census  census

	// The lanes' commits gather here while one is under way, and share the next log entry.
	batcher   messages.Batcher
	mu        sync.Mutex
	fragments []*messages.Fragment
	waiting   []int
}

// Messages that the router sends to itself.
type (
	fromLane struct {
		life    *life
		lane    int
		message messages.Message
	}
	committed struct {
		life  *life
		lanes []int
	}
)

func (r *router) beginLife() {
	// The low bits are for its lanes, and the top one is for clients.
	l := &life{host: (rand.Uint64()>>17 + 1) << 16, worker: process.New(r.config.Worker), lanes: r.config.Worker.Lanes, epochs: map[uint64]uint64{}}
	l.ctx, l.cancel = context.WithCancel(r.ctx)
	l.batcher.Drain = func(bool) bool {
		l.mu.Lock()
		fragments, lanes := l.fragments, l.waiting
		l.fragments, l.waiting = nil, nil
		l.mu.Unlock()
		if len(lanes) > 0 && r.config.Journal.Commit(l.ctx, fragments) == nil {
			r.post(committed{l, lanes})
		}
		return true
	}
	r.life = l
	r.config.Journal.SetHost(&messages.Host{Id: l.host, Node: r.config.Node, Name: r.config.Name, Address: r.config.Address})
}

func (l *life) end() {
	l.cancel()
	l.worker.Stop()
}

func (l *life) broadcast(m messages.Message) {
	for lane := 0; l.started && lane < l.lanes; lane++ {
		l.worker.Send(lane, m)
	}
}

func (r *router) startWorker() {
	l := r.life
	l.started = true
	l.broadcast(&messages.Setup{
		Host: l.host, Name: r.config.Name, PayloadLimit: r.config.PayloadLimit, LetterLimit: r.config.LetterLimit, Suspects: maps.Clone(r.suspects),
	})
	r.config.Running.Go(func() {
		began := time.Now()
		exit := l.worker.Run(func(lane int, m messages.Message) {
			commit, ok := m.(*messages.Commit)
			if !ok {
				r.post(fromLane{l, lane, m})
				return
			}
			l.mu.Lock()
			l.fragments, l.waiting = append(l.fragments, commit.Fragments...), append(l.waiting, lane)
			l.mu.Unlock()
			l.batcher.Soon()
		})
		if !slices.ContainsFunc(slices.Collect(maps.Values(exit.Notes)), func(note uint64) bool { return note != 0 }) && time.Since(began) < restartPause {
			messages.Sleep(l.ctx, restartPause)
		}
		r.post(exit)
	})
}

func (r *router) crashed(exit *process.Exit) {
	r.config.Log.Warn("the element worker ended; its shards will be loaded again", "cause", exit.Cause.Message)
	if time.Since(r.crashedAt) > strikeLife {
		clear(r.suspects)
	}
	r.crashedAt = time.Now()
	for _, running := range exit.Notes {
		if running != 0 {
			r.suspects[running] = &messages.Suspect{Strikes: r.suspects[running].GetStrikes() + 1, Crash: exit.Cause}
		}
	}
	r.life.end()
	r.beginLife()
}

// loadShards gives the worker the table, and the shards that are new to it.
func (r *router) loadShards() {
	l := r.life
	var atOnce, afterLease []*messages.Load
	for _, t := range r.table.Types {
		for id, shard := range t.All() {
			if t.Signature.Native || shard.Owner != l.host || l.epochs[id] == shard.Epoch {
				continue
			}
			l.epochs[id] = shard.Epoch
			// A durable shard's old owner can commit nothing more. A volatile one's can answer until its lease ends.
			if load := (&messages.Load{Shard: id, Epoch: shard.Epoch}); shard.Seized && t.Signature.Volatile {
				afterLease = append(afterLease, load)
			} else {
				atOnce = append(atOnce, load)
			}
		}
	}
	if len(atOnce)+len(afterLease) == 0 {
		l.broadcast(r.table)
		return
	}
	if !l.started {
		r.startWorker()
	}
	l.broadcast(r.table)
	leaseEnd := time.Now().Add(leaseWait)
	r.config.Running.Go(func() {
		r.load(l, atOnce)
		if len(afterLease) > 0 {
			messages.Sleep(l.ctx, time.Until(leaseEnd))
			r.load(l, afterLease)
		}
	})
}

func (r *router) load(l *life, shards []*messages.Load) {
	for _, load := range shards {
		lane, size := r.laneOf(load.Shard), 0
		err := r.config.Journal.Load(load.Shard, func(f *messages.Fragment) {
			load.Fragments = append(load.Fragments, f)
			size += len(f.Data)
			if size >= loadBytes {
				l.worker.Send(lane, &messages.Load{Shard: load.Shard, Epoch: load.Epoch, Fragments: load.Fragments, More: true})
				load.Fragments, size = nil, 0
			}
		})
		if l.ctx.Err() != nil {
			return
		}
		if err != nil { // a new life gets its shards anew
			r.config.Log.Error("cannot load a shard", "error", err)
			l.worker.Stop()
			return
		}
		l.worker.Send(lane, load)
	}
}
