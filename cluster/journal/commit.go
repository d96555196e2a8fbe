package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/actorgrid/actorgrid/cluster/transport"
	"github.com/actorgrid/actorgrid/messages"
)

const (
	entryBytes = 1 << 20
	// requestBytes go to the leader at once. Its entries then share round trips and syncs.
	requestBytes   = 4 * entryBytes
	requestTimeout = 10 * time.Second
	retryPause     = 20 * time.Millisecond
)

var errNoLeader = errors.New("the journal has no leader")

// reign is the time for which one leader is known, or none.
type reign struct {
	leader string // its store
	began  time.Time
	ctx    context.Context
	end    context.CancelFunc
}

func (j *Journal) beginReign(leader string) {
	r := &reign{leader: leader, began: time.Now()}
	r.ctx, r.end = context.WithCancel(j.ctx)
	if earlier := j.reign.Swap(r); earlier != nil {
		earlier.end()
	}
}

func (j *Journal) followLeaders() {
	observations := make(chan raft.Observation, 1)
	j.raft.RegisterObserver(raft.NewObserver(observations, false, func(o *raft.Observation) bool {
		_, is := o.Data.(raft.LeaderObservation)
		return is
	}))
	for {
		if _, leader := j.raft.LeaderWithID(); string(leader) != j.reign.Load().leader {
			j.beginReign(string(leader))
			messages.Wake(j.hostSignal)
		}
		select {
		case <-observations:
		case <-j.ctx.Done():
			return
		}
	}
}

// Commit returns once each fragment is applied or fenced off, and this
// replica's table shows which. With no fragments it proves that the table was
// current at some time after the call began. It fails only when ctx ends.
func (j *Journal) Commit(ctx context.Context, fragments []*messages.Fragment) error {
	var version uint64
	for request := range grouped(fragments, requestBytes) {
		outcome, err := j.insist(ctx, &messages.Entry{Fragments: request})
		if err != nil {
			return err
		}
		version = outcome.TableVersion
	}
	for {
		table, changed := j.Table()
		if table.Version >= version {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// grouped cuts fragments into groups of about some size. It yields one even if there are none.
func grouped(fragments []*messages.Fragment, bytes int) iter.Seq[[]*messages.Fragment] {
	return func(yield func([]*messages.Fragment) bool) {
		for more := true; more; {
			count := 0
			for size := 0; count < len(fragments) && size < bytes; count++ {
				size += fragments[count].SizeVT()
			}
			more = yield(fragments[:count]) && count < len(fragments)
			fragments = fragments[count:]
		}
	}
}

// insist repeats an entry whose outcome is unknown, which the numbers of its fragments make safe.
func (j *Journal) insist(ctx context.Context, entry *messages.Entry) (*messages.Outcome, error) {
	j.health.waiting.Store(new(time.Now()))
	defer j.health.waiting.Store(nil)
	for {
		outcome, err := j.commits.call(j, entry)
		if err == nil && outcome.Error == nil {
			return outcome, nil
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(retryPause):
		}
	}
}

// caller makes one request at a time of the leader.
type caller struct {
	mu    sync.Mutex
	reign *reign
	conn  *transport.Conn
}

func (c *caller) call(j *Journal, request messages.Message) (outcome *messages.Outcome, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := j.reign.Load()
	switch r.leader {
	case "":
		return nil, errNoLeader
	case j.store():
		return j.answer(request), nil
	}
	if c.reign != r {
		if c.conn, err = j.dial(r.ctx, r.leader, transport.Leader); err != nil {
			return nil, err
		}
		c.conn.CloseWith(r.ctx) // a frozen leader would hold the call long after it is replaced
		c.reign = r
	}
	_ = c.conn.SetDeadline(time.Now().Add(requestTimeout * time.Duration(1+request.SizeVT()/entryBytes)))
	if err = messages.Write(c.conn, request); err == nil {
		outcome, err = messages.Expect[*messages.Outcome](c.conn)
	}
	if err != nil {
		c.reign = nil
		_ = c.conn.Close()
	}
	return outcome, err
}

// ServeLeader takes over a connection on which another node makes requests of the leader.
func (j *Journal) ServeLeader(conn *transport.Conn) {
	// The port waits for its handlers, and a wait for Raft may outlast the node.
	go func() {
		defer conn.Close()
		for serving := j.ours(conn); serving; {
			frame, err := messages.ReadFrame(conn, messages.MaxFrame)
			serving = err == nil && messages.Write(conn, j.answer(frame.Body)) == nil
		}
	}()
}

func (j *Journal) answer(request messages.Message) *messages.Outcome {
	outcome := &messages.Outcome{}
	var err error
	switch m := request.(type) {
	case *messages.Entry:
		if err = checkTable(m.Table); err == nil && len(m.Fragments) > 0 {
			err = j.log.roomForRecords()
		}
		if err == nil {
			outcome, err = j.apply(m)
		}
	case *messages.Presence:
		if m.Host == nil {
			err = fmt.Errorf("%w: a presence without a host", messages.ErrMalformed)
			break
		}
		outcome.Released = j.leader.hear(m, j.raft.CommitIndex())
		err = j.log.roomForRecords()
	case *messages.Remove:
		outcome.Again, err = j.remove(m.Node)
	}
	outcome.Error = messages.ToError(err)
	return outcome
}

// apply logs a request as entries of bounded size, and succeeds only if all have committed.
func (j *Journal) apply(request *messages.Entry) (*messages.Outcome, error) {
	var entries futures
	if err := j.await(func() raft.Future {
		for fragments := range grouped(request.Fragments, entryBytes) {
			command, _ := (&messages.Entry{Table: request.Table, Fragments: fragments}).MarshalVT() // marshalling has no way to fail
			entries = append(entries, j.raft.Apply(command, requestTimeout))
		}
		return entries
	}); err != nil {
		return &messages.Outcome{}, err
	}
	last := entries[len(entries)-1]
	return &messages.Outcome{TableVersion: last.Response().(uint64), Index: last.Index()}, nil
}

type futures []raft.ApplyFuture

func (all futures) Error() (err error) {
	for _, future := range all {
		err = cmp.Or(err, future.Error())
	}
	return err
}

// await waits for Raft, unless the journal is closing.
func (j *Journal) await(start func() raft.Future) error {
	if j.ctx.Err() != nil || !j.applying.TryRLock() {
		return raft.ErrRaftShutdown
	}
	defer j.applying.RUnlock()
	future, answer := start(), make(chan error, 1)
	go func() { answer <- future.Error() }()
	select {
	case err := <-answer:
		return err
	case <-j.stopped:
		return raft.ErrRaftShutdown
	}
}
