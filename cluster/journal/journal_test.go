package journal

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/actorgrid/actorgrid/messages"
)

func check[T any](v T, err error) T {
	must(err)
	return v
}

type replica struct {
	*state
	t *testing.T
}

func newReplica(t *testing.T) replica {
	s := check(openState(t.TempDir(), hclog.NewNullLogger()))
	t.Cleanup(func() { must(s.close()) })
	return replica{s, t}
}

var shardID = messages.ShardID(messages.NameHash("t"), 0)

func (r replica) place(version uint64, volatile bool, shard *messages.Shard) {
	signature := &messages.ElementSignature{Name: "t", Volatile: volatile}
	table := &messages.Table{Version: version, Types: []*messages.ElementType{{Signature: signature, Shards: []*messages.Shard{shard}}}}
	r.Apply(&raft.Log{Data: check((&messages.Entry{Table: table}).MarshalVT())})
}

func (r replica) write(fragments ...*messages.Fragment) (tableVersion uint64) {
	for _, f := range fragments {
		f.Shard = shardID
	}
	return r.Apply(&raft.Log{Data: check((&messages.Entry{Fragments: fragments}).MarshalVT())}).(uint64)
}

func (r replica) expect(want string) {
	r.t.Helper()
	var got []string
	must(r.load(shardID, func(f *messages.Fragment) { got = append(got, fmt.Sprint(f.Epoch, ".", f.Number, string(f.Data))) }))
	if strings.Join(got, " ") != want {
		r.t.Errorf("the shard has %q, want %q", got, want)
	}
}

func fragment(epoch, number uint64, data string) *messages.Fragment {
	return &messages.Fragment{Epoch: epoch, Number: number, Data: []byte(data)}
}

type memorySink struct {
	raft.SnapshotSink
	bytes bytes.Buffer
}

func (s *memorySink) Write(p []byte) (int, error) { return s.bytes.Write(p) }

func TestOnlyTheNextNumberOfTheCurrentEpochApplies(t *testing.T) {
	r := newReplica(t)
	r.place(1, false, &messages.Shard{Owner: 1, Epoch: 1})
	r.write(fragment(1, 1, "a"), fragment(1, 1, "repeat"), fragment(1, 3, "gap"), fragment(1, 2, "b"), fragment(2, 1, "early"))
	r.place(1, false, &messages.Shard{Owner: 3, Epoch: 9}) // by a leader that had not seen version 1
	r.place(2, false, &messages.Shard{Owner: 2, Epoch: 2})
	if version := r.write(fragment(1, 3, "fenced"), fragment(2, 1, "c")); version != 2 {
		t.Errorf("the old owner is told of version %d", version)
	}
	r.expect("1.1a 1.2b 2.1c")

	// A replica that starts from a snapshot goes on alike.
	snapshot, sink, restored := check(r.Snapshot()), &memorySink{}, newReplica(t)
	must(snapshot.Persist(sink))
	snapshot.Release()
	restored.place(1, false, &messages.Shard{Epoch: 7})
	restored.write(fragment(7, 1, "stale"))
	must(restored.Restore(io.NopCloser(&sink.bytes)))
	restored.write(fragment(2, 1, "repeat"), fragment(2, 2, "d"))
	restored.expect("1.1a 1.2b 2.1c 2.2d")
	restored.write(&messages.Fragment{Epoch: 2, Number: 3, KeepFrom: 2})
	restored.expect("2.2d 2.3")
}

func TestAVolatileShardKeepsItsHandoverOnlyForItsNextOwner(t *testing.T) {
	r := newReplica(t)
	r.place(1, true, &messages.Shard{Owner: 1, Epoch: 1, Next: 2})
	r.write(&messages.Fragment{Epoch: 1, Number: 1, Handover: true}, fragment(1, 2, "late"))
	if s := r.table.Load().table.Types[0].Shards[0]; s.Owner != 2 || s.Epoch != 2 || s.Next != 0 {
		t.Errorf("after the handover: %v", s)
	}
	r.expect("1.1")
	r.place(3, true, &messages.Shard{Owner: 3, Epoch: 3, Seized: true})
	r.expect("")
}

func TestNodesFoundOnlyWhenAllAgreeAndNoneKnowsAGrid(t *testing.T) {
	nodes := []*messages.Standing{{Store: "b"}, {Store: "a"}, {Store: "c"}}
	founders := func(expect int) (stores []string) {
		for _, n := range nodes {
			var found bool
			if _, n.Proposal, found = choose(n.Store, nodes, expect); found {
				stores = append(stores, n.Store)
			}
		}
		return stores
	}
	if got := slices.Concat(founders(0), founders(4), founders(4), founders(3)); len(got) > 0 {
		t.Errorf("%v founded before all had agreed", got)
	}
	if got := founders(3); !slices.Equal(got, []string{"a"}) {
		t.Errorf("%v founded", got)
	}
	nodes[2].Grid = "old"
	if adopt, _, found := choose("a", nodes, 1); adopt != "old" || found {
		t.Errorf("beside a grid it adopts %q and founds: %v", adopt, found)
	}
}

func TestVotersFollowTheNodes(t *testing.T) {
	// A capital is a voter; "-" after it is dead, and "?" silent for a moment. The first leads.
	for _, c := range []struct {
		members, want string
		voters        int
	}{
		{"A b", "A b", 3},
		{"A b c?", "A b c?", 3},
		{"A b c d e", "A b c D E", 3},
		{"A B C d", "A B C d", 5},
		{"A B C d e", "A B C D E", 5},
		{"A B C? d", "A B C? d", 3},
		{"A B C-", "A B C-", 3},
		{"A B C- d", "A B c- D", 3},
		{"A B C D", "A B C d", 3},
		{"A B C D e-", "A B C d e-", 3},
	} {
		names := strings.Fields(c.members)
		for range 10 {
			var members []member
			for _, name := range names {
				m := member{store: name, voter: name[0] < 'a', healthy: len(name) == 1}
				if strings.HasSuffix(name, "-") {
					m.silence = time.Minute
				}
				members = append(members, m)
			}
			if next, needed := nextChange(members, "A", c.voters); needed {
				names[slices.Index(names, next.store)] = map[string]string{promote: strings.ToUpper(next.store), demote: strings.ToLower(next.store)}[next.kind]
			}
		}
		if got := strings.Join(names, " "); got != c.want {
			t.Errorf("%s became %s, want %s", c.members, got, c.want)
		}
	}
}

func TestAFolderIsRefusedWithOtherKeysOrALaterFormat(t *testing.T) {
	dir := t.TempDir()
	store := check(OpenFolder(dir, "keys")).Standing().Store
	if again := check(OpenFolder(dir, "keys")).Standing().Store; again != store {
		t.Errorf("store %s became %s", store, again)
	}
	if _, err := OpenFolder(dir, "others"); err == nil || !strings.Contains(err.Error(), "other keys") {
		t.Errorf("other keys: %v", err)
	}
	must(os.WriteFile(filepath.Join(dir, identityFile), []byte(`{"format":3}`), 0o600))
	if _, err := OpenFolder(dir, "keys"); err == nil || !strings.Contains(err.Error(), "format version 3") {
		t.Errorf("a later format: %v", err)
	}
}

// A new leader makes a replica drop the entries that were never committed.
func TestALogWhoseTailWasReplacedOpensWhole(t *testing.T) {
	dir := t.TempDir()
	log := check(openLog(dir))
	for index := range uint64(5) {
		must(log.StoreLog(&raft.Log{Index: index + 1, Term: 1, Type: raft.LogConfiguration, Data: []byte("old")}))
	}
	must(log.DeleteRange(3, 5))
	must(log.StoreLog(&raft.Log{Index: 3, Term: 2, Data: []byte("new")}))
	log.cover(1)
	must(log.DeleteRange(1, 1))
	must(log.SetUint64([]byte("term"), 2))
	must(log.Close())

	log = check(openLog(dir))
	defer log.Close()
	var second, third raft.Log
	must(log.GetLog(2, &second))
	must(log.GetLog(3, &third))
	got := fmt.Sprintf("%d-%d %v %s %d %s %d %v", check(log.FirstIndex()), check(log.LastIndex()),
		second.Type, second.Data, third.Term, third.Data, check(log.GetUint64([]byte("term"))), log.GetLog(4, &third))
	if got != "2-3 LogConfiguration old 2 new 2 log not found" {
		t.Errorf("got %s", got)
	}
}

func TestALeaderWithAFullDiskHandsOverTheLeadIfAnotherHasRoom(t *testing.T) {
	members := []member{{store: "a", voter: true, healthy: true, full: true}, {store: "b", voter: true, healthy: true, full: true}, {store: "c", voter: true}}
	if next, needed := nextChange(members, "a", 3); needed {
		t.Errorf("with no heir: %v", next)
	}
	members[2].healthy = true
	if next, _ := nextChange(members, "a", 3); next != (change{handLead, "c"}) {
		t.Errorf("with an heir: %v", next)
	}
}

func TestANodeThatSpeaksButDoesNotFollowTheLogCountsAsStalled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := &leader{}
		l.reset()
		speak := func(applied, committed uint64, lasting time.Duration) witness {
			for range lasting / presenceInterval {
				time.Sleep(presenceInterval)
				l.hear(&messages.Presence{Store: "a", Host: &messages.Host{}, Applied: applied}, committed)
			}
			return l.witnesses["a"]
		}
		if speak(5, 5, time.Minute).stalled() || speak(5, 9, replaceAfter/2).stalled() {
			t.Error("it is stalled while it is idle, or a little behind")
		}
		if !speak(5, 9, replaceAfter).stalled() {
			t.Error("it is not stalled")
		}
		if w := speak(6, 9, time.Second); w.stalled() || w.target != 9 {
			t.Errorf("as it catches up: %+v", w)
		}
	})
}

func TestTheLeadIsNotHandedToAVoterThatHasFallenSilent(t *testing.T) {
	for _, leader := range []member{{full: true}, {draining: true}} {
		leader.store, leader.voter, leader.healthy = "a", true, true
		members := []member{leader, {store: "b", voter: true, healthy: true, silence: time.Second}, {store: "c", voter: true}}
		if next, _ := nextChange(members, "a", 3); next.kind == handLead {
			t.Errorf("%+v: %v", leader, next)
		}
	}
}

func TestALeadersOwnPauseIsNobodysSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := &leader{}
		l.reset()
		hear := func(store string) { l.hear(&messages.Presence{Store: store, Host: &messages.Host{Node: store}}, 0) }
		hear("other")
		time.Sleep(2 * longSilence)
		for range 3 {
			hear("self")
			time.Sleep(presenceInterval)
		}
		if silence := time.Since(l.witnesses["other"].heard); silence != 3*presenceInterval {
			t.Errorf("the other has been silent for %v", silence)
		}
	})
}
