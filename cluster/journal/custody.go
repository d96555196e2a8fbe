package journal

import (
	"context"
	"sync"
	"time"

	"github.com/actorgrid/actorgrid/messages"
)

// CellBytes is the size at which callers should cut a value into several cells, so that it does not hold up Raft.
const CellBytes = 512 << 10

// Custody is the shards of one native type that this node owns. Follow and
// Close belong to one goroutine. All that its tenures write shares log entries.
type Custody struct {
	journal *Journal
	name    string
	node    string
	version uint64 // of the table that it has followed
	tenures map[uint64]*Tenure

	batcher   messages.Batcher
	mu        sync.Mutex
	fragments []*messages.Fragment
	waiting   []write
}

type write struct {
	tenure *Tenure
	last   uint64 // of its fragments
	done   func()
}

// Tenure is one epoch of a shard. It keeps cells, whose keys must start with a letter, and is safe for concurrent use.
type Tenure struct {
	Shard, Epoch uint64
	// Context ends with the tenure.
	Context context.Context
	end     context.CancelFunc
	custody *Custody

	// These are under the custody's lock.
	written, committed uint64
	handedOver         bool
}

// Custody starts with no shard. Node is this node's ID. An earlier custody of the type must have been closed.
func (j *Journal) Custody(typeName, node string) *Custody {
	c := &Custody{journal: j, name: typeName, node: node, tenures: map[uint64]*Tenure{}}
	c.batcher.Drain = c.commit
	if earlier, found := j.custodies.LoadOrStore(typeName, c); found {
		// Its shards need new epochs, or the journal would take what is written now for repeats.
		c = earlier.(*Custody)
		for _, t := range c.tenures {
			t.HandOver()
		}
	}
	return c
}

// Locate finds the shard of a key in a native type, and its owner if it has one.
func (j *Journal) Locate(typeName, key string) (shard, epoch uint64, owner *messages.Host) {
	table, _ := j.Table()
	shard = messages.KeyShard(messages.NameHash(typeName), key)
	placed := placementOf(table, typeName, shard)
	return shard, placed.GetEpoch(), table.Host(placed.GetOwner())
}

func placementOf(table *messages.Table, typeName string, shard uint64) *messages.Shard {
	if t := table.Type(typeName); t != nil {
		return t.Shards[messages.ShardIndex(shard)]
	}
	return nil
}

// Follow takes up the latest table. It has ended the tenures that it returns as lost.
func (c *Custody) Follow() (lost, gained []*Tenure) {
	table, _ := c.journal.Table()
	if table.Version == c.version || table.Type(c.name) == nil {
		return nil, nil
	}
	c.version = table.Version
	for id, shard := range table.Type(c.name).All() {
		ours := table.Host(shard.Owner).GetNode() == c.node
		if t := c.tenures[id]; t != nil && t.Epoch != shard.Epoch {
			t.end()
			delete(c.tenures, id)
			lost = append(lost, t)
		}
		if ours && c.tenures[id] == nil {
			t := &Tenure{Shard: id, Epoch: shard.Epoch, custody: c}
			t.Context, t.end = context.WithCancel(c.journal.ctx)
			c.tenures[id], gained = t, append(gained, t)
			if litter := c.journal.state.unfinished(id); litter != nil {
				t.Write(nil, litter, func() {})
			}
		}
	}
	return lost, gained
}

// Close ends every tenure. What has not committed may or may not.
func (c *Custody) Close() {
	for _, t := range c.tenures {
		t.end()
	}
}

func (c *Custody) commit(bool) bool {
	c.mu.Lock()
	fragments, waiting := c.fragments, c.waiting
	c.fragments, c.waiting = nil, nil
	c.mu.Unlock()
	if len(waiting) == 0 || c.journal.Commit(c.journal.ctx, fragments) != nil {
		return true
	}
	table, _ := c.journal.Table()
	for _, w := range waiting {
		if placementOf(table, c.name, w.tenure.Shard).Epoch != w.tenure.Epoch {
			continue // it may have been fenced off
		}
		c.mu.Lock()
		w.tenure.committed = w.last
		c.mu.Unlock()
		w.done()
	}
	return true
}

// Write stores bulk, which may be large, and then, all or nothing, atomic. If there is an atomic,
// the keys of bulk must be new, and are deleted again unless it commits. Write calls done, which
// must not block, once all has committed: so never if the shard is lost first. With no cells,
// done shows that the shard was ours at some time after the call.
func (t *Tenure) Write(bulk, atomic []*messages.Cell, done func()) {
	c := t.custody
	c.mu.Lock()
	defer c.mu.Unlock()
	if t.handedOver {
		return
	}
	for _, cells := range fragmentsOf(bulk, atomic) {
		t.append(cells)
	}
	c.waiting = append(c.waiting, write{t, t.written, done})
	c.batcher.Soon()
}

func (t *Tenure) append(cells []*messages.Cell) *messages.Fragment {
	t.written++
	f := &messages.Fragment{Shard: t.Shard, Epoch: t.Epoch, Number: t.written, Keyed: true, Cells: cells}
	t.custody.fragments = append(t.custody.fragments, f)
	return f
}

// Wanted reports whether the table asks for the shard to be handed over.
func (t *Tenure) Wanted() bool {
	table, _ := t.custody.journal.Table()
	return placementOf(table, t.custody.name, t.Shard).Next != 0
}

// HandOver ends the tenure after what has been written. If no other node wants the shard, this one gets it anew.
func (t *Tenure) HandOver() {
	c := t.custody
	c.mu.Lock()
	defer c.mu.Unlock()
	if !t.handedOver {
		t.handedOver, t.append(nil).Handover = true, true
		c.waiting = append(c.waiting, write{t, t.written, func() {}})
		c.batcher.Soon()
	}
}

// Get returns a cell, or nil. It sees every write that is done, and may wait for this replica to apply those.
func (t *Tenure) Get(key []byte) ([]byte, error) {
	if err := t.catchUp(); err != nil {
		return nil, err
	}
	return t.custody.journal.state.get(cellKey(t.Shard, key))
}

// Scan is Get for the cells whose keys start with prefix, in the order of those.
func (t *Tenure) Scan(prefix []byte, each func(key, value []byte) error) error {
	if err := t.catchUp(); err != nil {
		return err
	}
	return t.custody.journal.state.scanCells(t.Shard, prefix, each)
}

func (t *Tenure) catchUp() error {
	t.custody.mu.Lock()
	committed := t.committed
	t.custody.mu.Unlock()
	for committed > 0 && t.Context.Err() == nil {
		head, err := t.custody.journal.state.applied(t.Shard)
		if err != nil || head.epoch > t.Epoch || (head.epoch == t.Epoch && head.number >= committed) {
			return err
		}
		time.Sleep(time.Millisecond)
	}
	return t.Context.Err()
}
