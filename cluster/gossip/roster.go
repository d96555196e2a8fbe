package gossip

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/memberlist"
	"google.golang.org/protobuf/proto"

	"github.com/actorgrid/actorgrid/messages"
)

// remembered is how long a node that is gone is listed and redialled.
const remembered = 24 * time.Hour

// roster turns memberlist's callbacks into Views. They run under memberlist's
// lock, so it calls nothing back and only signals changed.
type roster struct {
	self     *messages.NodeMeta
	leaving  atomic.Bool
	draining atomic.Bool
	banished atomic.Pointer[[]string]
	standing atomic.Pointer[messages.Standing]
	view     atomic.Pointer[View] // nil after a change
	changed  chan struct{}

	mu       sync.Mutex
	entries  map[string]*entry            // by ID
	catalogs map[string]*messages.Catalog // by digest
}

type entry struct {
	meta *messages.NodeMeta
	gone time.Time // zero while it is alive
}

func newRoster(config Config) *roster {
	catalog := &messages.Catalog{Services: config.Services, Labels: config.Labels}
	encoded, _ := catalog.MarshalVT() // marshalling has no way to fail
	hash := sha256.Sum256(encoded)
	digest := hex.EncodeToString(hash[:16])
	r := &roster{
		self: &messages.NodeMeta{
			Name: config.Name, Address: config.Address, Slots: uint32(config.Slots),
			Started: time.Now().UnixNano(), Catalog: digest,
		},
		changed:  make(chan struct{}, 1),
		entries:  map[string]*entry{},
		catalogs: map[string]*messages.Catalog{digest: catalog},
	}
	r.standing.Store(config.Standing)
	r.banished.Store(&[]string{})
	return r
}

func (r *roster) NodeMeta(int) []byte {
	meta := proto.CloneOf(r.self)
	meta.Leaving, meta.Draining, meta.Standing = r.leaving.Load(), r.draining.Load(), r.standing.Load()
	encoded, _ := meta.MarshalVT()
	return encoded
}

// LocalState gives the catalogs of the known nodes to a node that exchanges state with this one.
func (r *roster) LocalState(bool) []byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	used := map[string]bool{r.self.Catalog: true}
	for _, e := range r.entries {
		used[e.meta.Catalog] = true
	}
	maps.DeleteFunc(r.catalogs, func(digest string, _ *messages.Catalog) bool { return !used[digest] })
	encoded, _ := (&messages.Catalogs{ByDigest: r.catalogs}).MarshalVT()
	return encoded
}

func (r *roster) MergeRemoteState(state []byte, _ bool) {
	var remote messages.Catalogs
	if remote.UnmarshalVTUnsafe(slices.Clone(state)) != nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.Copy(r.catalogs, remote.ByDigest)
	r.publish()
}

// NotifyAlive keeps out the nodes of another grid with the same keys, whose packets decrypt all the same.
func (r *roster) NotifyAlive(node *memberlist.Node) error {
	meta := &messages.NodeMeta{}
	if err := meta.UnmarshalVTUnsafe(node.Meta); err != nil {
		return err
	}
	if r.foreign(meta) {
		return errors.New("it is of another grid, or has been removed")
	}
	return nil
}

func (r *roster) foreign(meta *messages.NodeMeta) bool {
	ours, theirs := r.standing.Load().GetGrid(), meta.Standing.GetGrid()
	return (ours != "" && theirs != "" && ours != theirs) || slices.Contains(*r.banished.Load(), meta.Standing.GetStore())
}

func (r *roster) banish(stores []string) {
	own := r.standing.Load().GetStore()
	r.banished.Store(new(slices.DeleteFunc(slices.Clone(stores), func(store string) bool { return store == own })))
	r.mu.Lock()
	defer r.mu.Unlock()
	r.publish()
}

func (r *roster) NotifyMsg([]byte)                {}
func (r *roster) GetBroadcasts(int, int) [][]byte { return nil }

func (r *roster) NotifyJoin(node *memberlist.Node)   { r.record(node, time.Time{}) }
func (r *roster) NotifyUpdate(node *memberlist.Node) { r.record(node, time.Time{}) }
func (r *roster) NotifyLeave(node *memberlist.Node)  { r.record(node, time.Now()) }

func (r *roster) record(node *memberlist.Node, gone time.Time) {
	meta := &messages.NodeMeta{}
	if meta.UnmarshalVTUnsafe(slices.Clone(node.Meta)) != nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.entries[node.Name] = &entry{meta: meta, gone: gone}
	r.publish()
}

// publish leaves the next View to whoever asks for it, since a node that joins hears of every other in turn.
func (r *roster) publish() {
	r.view.Store(nil)
	messages.Wake(r.changed)
}

func (r *roster) current() *View {
	if view := r.view.Load(); view != nil {
		return view
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.view.Load() == nil {
		r.view.Store(r.makeView())
	}
	return r.view.Load()
}

// makeView shows one of several runs under one name or at one address: a living one if there is any, and then the latest.
func (r *roster) makeView() *View {
	maps.DeleteFunc(r.entries, func(_ string, e *entry) bool { return !e.gone.IsZero() && time.Since(e.gone) > remembered })
	ids := slices.SortedFunc(maps.Keys(r.entries), func(a, b string) int {
		return cmp.Compare(r.entries[b].meta.Started, r.entries[a].meta.Started)
	})

	view := &View{}
	shown := map[string]bool{}
	for _, alive := range []bool{true, false} {
		for _, id := range ids {
			e := r.entries[id]
			catalog := r.catalogs[e.meta.Catalog]
			if e.gone.IsZero() != alive || catalog == nil || r.foreign(e.meta) || shown["at "+e.meta.Address] || (!alive && shown["named "+e.meta.Name]) {
				continue
			}
			shown["at "+e.meta.Address], shown["named "+e.meta.Name] = true, true
			m := Member{
				ID: id, Name: e.meta.Name, Address: e.meta.Address, State: e.state(),
				Slots: int(e.meta.Slots), Started: e.meta.Started, Services: catalog.Services, Labels: catalog.Labels, Standing: e.meta.Standing,
			}
			if m.State == Alive || m.State == Draining {
				view.Alive = append(view.Alive, m)
			} else {
				view.Gone = append(view.Gone, m)
			}
		}
	}
	byName := func(a, b Member) int { return cmp.Compare(a.Name, b.Name) }
	slices.SortStableFunc(view.Alive, byName)
	slices.SortStableFunc(view.Gone, byName)
	return view
}

func (e *entry) state() string {
	switch {
	case e.meta.Leaving:
		return Left
	case e.gone.IsZero() && e.meta.Draining:
		return Draining
	case e.gone.IsZero():
		return Alive
	default:
		return Dead
	}
}

// strangers lists the addresses of living nodes whose catalog has not come yet.
func (r *roster) strangers() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var addresses []string
	for _, e := range r.entries {
		if e.gone.IsZero() && r.catalogs[e.meta.Catalog] == nil {
			addresses = append(addresses, e.meta.Address)
		}
	}
	return addresses
}
