package s4_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"go.uber.org/goleak"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/examples/speech/speeches"
	"github.com/actorgrid/actorgrid/grid"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/hashicorp/memberlist.(*Memberlist).probeNode"))
}

const (
	prototype = "io.s4.message.PrototypeRequest"
	singlePE  = "io.s4.message.SinglePERequest"
	noteClass = "io.s4.test.Outer$Note"
	keyed     = `"keys":["key"]`
)

type note struct {
	Key  string  `json:"key"`
	ID   int64   `json:"id"`
	Text *string `json:"text"`
	// Publish names the public stream that the note goes on to.
	Publish string `json:"publish,omitempty"`
}

// keeper has what one key has been sent.
type keeper struct {
	IDs  []int64
	Last note
	Text *string
}

func (k *keeper) keep(ctx *actors.Context, n note) error {
	k.IDs, k.Last, k.Text = append(k.IDs, n.ID), n, n.Text
	if stream := published[n.Publish]; stream != nil {
		stream.Emit(ctx, n)
	}
	return nil
}

var (
	notes     = actors.NewStream[note]("Notes").Class(noteClass)
	keyedOnly = actors.NewStream[note]("KeyedOnly")
	relayed   = actors.NewStream[note]("Relayed")
	published = map[string]*actors.Stream[note]{
		"Left":  actors.NewStream[note]("Left").Class(noteClass).Public(),
		"Right": actors.NewStream[note]("Right").Class(noteClass).Public(),
	}
)

func keyOf(n note) string { return n.Key }

var definitions = append([]actors.Definition{
	actors.NewPE("keeper", actors.On(notes, keyOf, (*keeper).keep), actors.On(keyedOnly, keyOf, (*keeper).keep)).Class("io.s4.test.KeeperPE"),
	actors.NewReroute("wildcard", notes, relayed, func(n note) (note, bool) { return n, strings.HasPrefix(n.Key, "wild") }),
	// It keeps what the wildcard has seen, and what is injected into a public stream. Its name starts with another's.
	actors.NewPE("keeper2", actors.On(relayed, keyOf, (*keeper).keep),
		actors.On(published["Right"], keyOf, func(*keeper, *actors.Context, note) error { return nil })),
}, speeches.Definitions...)

const nodes = 3

// lab is a grid whose nodes each have an adapter.
type lab struct {
	port, otherPort string
	client          *client.Client
}

func start(t *testing.T, config grid.Config, defs ...actors.Definition) *grid.Node {
	config.Listen, config.S4, config.Slots, config.Logger = "127.0.0.1:0", "127.0.0.1:0", 1, hclog.NewNullLogger()
	config.Data = filepath.Join(config.Keys, config.Name)
	n, err := grid.Start(t.Context(), config, defs...)
	must(t, err)
	t.Cleanup(func() { _ = n.Close() })
	return n
}

func newLab(t *testing.T) (*lab, *grid.Node) {
	keys := t.TempDir()
	all := []*grid.Node{start(t, grid.Config{Name: "node0", Keys: keys}, definitions...)}
	for i := 1; i < nodes; i++ {
		all = append(all, start(t, grid.Config{Name: fmt.Sprint("node", i), Keys: keys, Join: []string{all[0].Address()}}, definitions...))
	}
	c, err := client.Dial(t.Context(), all[0].Address(), client.Keys(keys))
	must(t, err)
	t.Cleanup(func() { _ = c.Close() })
	unspread := func(e client.ElementStatus) bool { return e.Moving > 0 || (!e.Volatile && len(e.Shards) < nodes) }
	for deadline := time.Now().Add(patience); ; time.Sleep(5 * time.Millisecond) {
		status, err := c.Status(t.Context())
		must(t, err)
		if len(status.Elements) >= len(definitions) && !slices.ContainsFunc(status.Elements, unspread) {
			return &lab{port: all[0].S4(), otherPort: all[1].S4(), client: c}, all[2]
		}
		if time.Now().After(deadline) {
			t.Fatalf("the shards have not spread: %+v", status.Elements)
		}
	}
}

// takeLetters returns the dead letters' errors in alphabetical order, and leaves none for the next test.
func (l *lab) takeLetters(t *testing.T) (causes []string) {
	t.Helper()
	letters, _, err := l.client.DeadLetters(t.Context())
	must(t, err)
	must(t, l.client.Discard(t.Context(), letters...))
	for _, letter := range letters {
		causes = append(causes, letter.Error)
	}
	slices.Sort(causes)
	return causes
}

// wantLetters wants one dead letter for each part of an error, and no other.
func (l *lab) wantLetters(t *testing.T, parts ...string) {
	t.Helper()
	causes := l.takeLetters(t)
	for _, part := range parts {
		if at := slices.IndexFunc(causes, func(cause string) bool { return strings.Contains(cause, part) }); at >= 0 {
			causes = slices.Delete(causes, at, at+1)
		} else {
			t.Errorf("no dead letter says %q", part)
		}
	}
	if len(causes) > 0 {
		t.Errorf("there are other dead letters: %q", causes)
	}
}

// The subtests run in turn, since they share the public streams and the dead letters.
func TestTheAdapterOnThreeNodes(t *testing.T) {
	l, last := newLab(t)
	for _, test := range []struct {
		name string
		run  func(*lab, *testing.T)
	}{
		{"an empty first frame gets the greeting and a close", (*lab).greeting},
		{"a bad handshake gets its reason and a close", (*lab).refusals},
		{"the handshakes of the three drivers are accepted", (*lab).handshakes},
		{"a frame past 10 MiB closes the connection", (*lab).longFrame},
		{"each read mode gets its own public events", (*lab).readModes},
		{"a response goes only to the newest socket of its UUID", (*lab).responsesArePrivate},
		{"injected events are not echoed", (*lab).noEcho},
		{"objects are bound by name and keep 64 bits", (*lab).binding},
		{"an event without keys reaches only wildcard PEs", (*lab).keyless},
		{"a bad event is a dead letter and the session goes on", (*lab).badEvents},
		{"a session that cannot write has no effect and no goodbye", (*lab).readOnly},
		{"all frames before the end take effect in order", (*lab).departure},
		{"stalled, broken and endless clients stop no other", (*lab).badNeighbours},
		{"each node answers a prototype request", (*lab).prototypeRequests},
		{"a control stream matches names by prefix in any case", (*lab).controlStreams},
		{"a request that has no answer is a dead letter", (*lab).unanswered},
		{"a single PE answers with values and exceptions", (*lab).singleRequests},
		{"rinfo is echoed but for the requester and the stream", (*lab).returnInfo},
		{"the later spelling of classes is answered in kind", (*lab).spelling},
		{"the speech application gives the responses that S4 documents", (*lab).speech},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(l, t) })
	}
	t.Run("a node that stops keeps what an injector has sent", func(t *testing.T) {
		d := connect(t, last.S4())
		want := d.sendMany("parting", 200)
		must(t, d.conn.Close())
		must(t, last.Close())
		connect(t, l.port).wantProperty("keeper", "parting", "$IDs", want)
	})
}

func TestThePortBindsBeyondLoopbackOnlyWithItsFlag(t *testing.T) {
	_, err := grid.Start(t.Context(), grid.Config{Listen: "127.0.0.1:0", S4: "0.0.0.0:0", Keys: t.TempDir()})
	if err == nil || !strings.Contains(err.Error(), "--s4-insecure") {
		t.Fatalf("got %v, want an error that names the flag", err)
	}
}
