// Package journal keeps what must survive: the shard table, and each shard's
// records. It is one Raft group in which every node has a replica and a few vote.
//
// A record is opaque here. The journal only fences it: it applies the next
// number of a shard's current epoch and ignores anything else.
package journal

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/actorgrid/actorgrid/cluster/gossip"
	"github.com/actorgrid/actorgrid/cluster/journal/raftlog"
	"github.com/actorgrid/actorgrid/cluster/transport"
	"github.com/actorgrid/actorgrid/messages"
)

// leaderTimeout sets how soon a dead leader is replaced. Much lower, and a busy host would lose its lead.
const leaderTimeout = 300 * time.Millisecond

// Config is what the journal needs from its node.
type Config struct {
	Folder   *Folder
	Scratch  string // a folder that is empty at the start
	Endpoint *transport.Endpoint
	Gossip   *gossip.Gossip
	Founding Founding
	Voters   int
	Types    []*messages.ElementSignature
	Log      hclog.Logger
}

// Journal is one node's replica.
type Journal struct {
	config    Config
	raft      *raft.Raft
	log       *logStore
	state     *state
	streams   *raftStreams
	transport *raft.NetworkTransport
	leader    leader
	started   time.Time

	host       atomic.Pointer[messages.Host]
	hostSignal chan struct{}
	// reign ends when the leader changes.
	reign              atomic.Pointer[reign]
	commits            caller
	health             health
	draining, released atomic.Bool

	custodies sync.Map // by the name of their type

	ctx      context.Context
	stop     context.CancelFunc
	running  sync.WaitGroup
	applying sync.RWMutex  // read-locked by each wait for Raft
	stopped  chan struct{} // closed once Raft has
}

// Open reads the replica from disk. Call Run once the node has tried to join.
func Open(config Config) (*Journal, error) {
	j := &Journal{config: config, started: time.Now(), hostSignal: make(chan struct{}, 1), stopped: make(chan struct{})}
	j.ctx, j.stop = context.WithCancel(context.Background())
	j.leader.reset()
	j.leader.wake = make(chan struct{}, 1)
	j.beginReign("")
	if err := j.open(); err != nil {
		j.Close()
		return nil, fmt.Errorf("open the journal in %s: %w", config.Folder.dir, withRemedy(err))
	}
	return j, nil
}

func withRemedy(err error) error {
	if errors.Is(err, raftlog.ErrDamaged) {
		return fmt.Errorf("%w; empty the data folder and join the grid again, or restore a backup", err)
	}
	return err
}

func (j *Journal) open() (err error) {
	// Raft logs an error for each heartbeat to a dead node. We say what matters ourselves.
	log := hclog.NewNullLogger()
	if j.config.Log.IsDebug() {
		log = j.config.Log.Named("raft")
	}
	dir := j.config.Folder.dir
	if j.log, err = j.config.Folder.openLog(); err != nil {
		return err
	}
	if j.state, err = openState(filepath.Join(j.config.Scratch, "state"), j.config.Log); err != nil {
		return err
	}
	snapshots, err := openSnapshots(dir, j.log, log)
	if err != nil {
		return err
	}
	if _, last := j.log.Extent(); last == 0 && j.log.covered.Load() == 0 && j.config.Folder.Standing().Grid == "" {
		// A crash while founding can leave a term without an entry, after which Raft would never found.
		if err := j.log.SetUint64([]byte("CurrentTerm"), 0); err != nil {
			return err
		}
	}
	cache, err := raft.NewLogCache(16, j.log) // an entry may have a megabyte
	if err != nil {
		return err
	}
	j.streams = &raftStreams{journal: j, accepted: make(chan *transport.Conn)}
	j.transport = raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream: j.streams, MaxPool: 3, Timeout: 5 * time.Second, Logger: log, MsgpackUseNewTimeFormat: true,
	})

	settings := raft.DefaultConfig()
	settings.LocalID, settings.Logger, settings.NoLegacyTelemetry = raft.ServerID(j.store()), log, true
	settings.HeartbeatTimeout, settings.ElectionTimeout, settings.LeaderLeaseTimeout = leaderTimeout, leaderTimeout, leaderTimeout
	settings.MaxAppendEntries = 16
	settings.ShutdownOnRemove = false
	settings.SnapshotInterval = 1000 * time.Hour // compact decides, by bytes
	j.log.leads = j.leads
	network := &replicator{NetworkTransport: j.transport, journal: j, tail: &j.log.tail, follows: j.follows, requests: make(chan raft.RPC)}
	if j.raft, err = raft.NewRaft(settings, behindTail{j.state, &j.log.tail}, cache, j.log, snapshots, network); err != nil {
		return err
	}
	j.running.Go(func() { network.passRequests(j.ctx, j.snapshotted) })
	return nil
}

// Run starts the node's part in founding, leading and following. SetHost comes first.
func (j *Journal) Run() {
	for _, loop := range []func(){j.followLeaders, j.found, j.announce, j.lead, j.compact, j.rememberPeers, j.banish} {
		j.running.Go(loop)
	}
}

// Close stops the replica, as a crash would.
func (j *Journal) Close() {
	j.stop()
	if j.raft != nil {
		// Raft never answers a command that is committed but not applied when it stops.
		for deadline := time.Now().Add(time.Second); !j.applying.TryLock() && time.Now().Before(deadline); {
			time.Sleep(time.Millisecond)
		}
		_ = j.raft.Shutdown().Error()
		close(j.stopped)
	}
	j.running.Wait()
	var failures error
	if j.transport != nil {
		j.transport.CloseStreams()
		failures = j.transport.Close()
	}
	if j.state != nil {
		failures = errors.Join(failures, j.state.close())
	}
	if j.log != nil {
		failures = errors.Join(failures, j.log.Close())
	}
	if failures != nil {
		j.config.Log.Warn("the journal did not close cleanly", "error", failures)
	}
}

// SetHost says that the node's element worker has a new life. The old one loses its shards.
func (j *Journal) SetHost(host *messages.Host) {
	j.host.Store(host)
	messages.Wake(j.hostSignal)
}

// Table returns the shard table as far as this replica has applied, and a channel that closes when it changes.
func (j *Journal) Table() (*messages.Table, <-chan struct{}) {
	current := j.state.table.Load()
	return current.table, current.changed
}

// Watch calls f at once, at each change of the table and at least once a period, until ctx ends.
func (j *Journal) Watch(ctx context.Context, period time.Duration, f func()) {
	for ctx.Err() == nil {
		_, changed := j.Table()
		f()
		select {
		case <-changed:
		case <-time.After(period):
		case <-ctx.Done():
		}
	}
}

// Load passes on a shard's fragments, oldest first.
func (j *Journal) Load(shard uint64, each func(*messages.Fragment)) error {
	return j.state.load(shard, each)
}

// Grid is the ID of the node's grid, or empty while it has none.
func (j *Journal) Grid() string { return j.config.Endpoint.Grid() }

// leads is never wrongly true on Raft's goroutine. It asks the reign first, since Raft may call it before NewRaft has returned.
func (j *Journal) leads() bool {
	return j.reign.Load().leader == j.store() && j.raft.State() == raft.Leader
}

func (j *Journal) follows(term uint64) bool {
	return j.raft.CurrentTerm() == term && j.raft.State() == raft.Follower
}

// snapshotted is how far the replica has its state from a snapshot, and its current term.
func (j *Journal) snapshotted() Reach {
	return Reach{Term: j.raft.CurrentTerm(), Index: min(j.log.covered.Load(), j.raft.AppliedIndex())}
}

func (j *Journal) store() string { return j.config.Folder.identity.Store }

// every calls f, then again after each period or signal, until the journal closes.
func (j *Journal) every(period time.Duration, signal <-chan struct{}, f func()) {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for j.ctx.Err() == nil {
		f()
		select {
		case <-ticker.C:
		case <-signal:
		case <-j.ctx.Done():
		}
	}
}
