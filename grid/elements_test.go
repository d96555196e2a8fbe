//go:build linux

package grid_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/grid/gridtest"
)

type transfer struct {
	From, To string
	Amount   int64
	// The how-manieth this is of its sender's to the payer, and of the payer's to the payee.
	Sender string
	Number int
}

type account struct {
	Balance    int64
	From, To   map[string]int
	OutOfOrder int
}

func (a *account) note(t transfer) {
	a.From[t.Sender]++
	if a.From[t.Sender] != t.Number {
		a.OutOfOrder++
	}
}

var (
	debits, credits = actors.NewStream[transfer]("debits"), actors.NewStream[transfer]("credits")

	accounts = actors.NewPE("account",
		actors.On(debits, func(t transfer) string { return t.From }, func(a *account, ctx *actors.Context, t transfer) error {
			a.note(t)
			a.Balance -= t.Amount
			a.To[t.To]++
			credits.Emit(ctx, transfer{t.From, t.To, t.Amount, t.From, a.To[t.To]})
			if t.Amount < 0 {
				overflow()
			}
			return nil
		}),
		actors.On(credits, func(t transfer) string { return t.To }, func(a *account, _ *actors.Context, t transfer) error {
			if t.Sender == "nobody" {
				return errors.New("it is from nobody")
			}
			a.note(t)
			a.Balance += t.Amount
			return nil
		}),
	).Prototype(account{From: map[string]int{}, To: map[string]int{}})

	adjust = actors.NewMethod(accounts, "adjust", func(a *account, _ *actors.Context, by int64) (int64, error) {
		if by < 0 {
			os.Exit(3)
		}
		a.Balance += by
		return a.Balance, nil
	})
	statement = actors.NewQuery(accounts, "statement", func(_ actors.None, all iter.Seq2[string, *account]) (lines []string) {
		for key, a := range all {
			lines = append(lines, fmt.Sprint(key, " has ", a.Balance, " and ", a.OutOfOrder, " out of order"))
		}
		return lines
	}, func(_ actors.None, a, b []string) []string { return append(a, b...) })
)

func newElementHosts(t *testing.T, count int) *hosts {
	h := newHosts(t, 0)
	h.env = append(h.env, "ELEMENTS=1")
	for range count {
		h.add("--listen", freeAddress())
	}
	return h
}

// restart kills a node, if it lives, and runs its command again.
func (h *hosts) restart(i int) {
	h.nodes[i].kill()
	h.nodes[i] = h.start(exec.Command(h.nodes[i].Path, h.nodes[i].Args[1:]...))
}

func (h *hosts) awaitTolerance(c *client.Client) {
	eventually(h.T, "the grid tolerates a death", func() bool { return must(c.Status(h.Context())).Tolerates == 1 })
}

func expectBalances(t *testing.T, c *client.Client, balances map[string]int64) {
	t.Helper()
	var want []string
	for key, balance := range balances {
		want = append(want, fmt.Sprint(key, " has ", balance, " and 0 out of order"))
	}
	must(0, c.Settle(t.Context()))
	got := must(client.Gather(t.Context(), c, statement, actors.None{}))
	slices.Sort(want)
	slices.Sort(got)
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

// registerModel is a balance that an Ask adds to and returns, and that a query reads.
var registerModel = porcupine.Model{
	Init: func() any { return int64(0) },
	Step: func(state, added, returned any) (bool, any) {
		next := state.(int64) + added.(int64)
		return returned == next, next
	},
}

// outlast repeats a call that has met no quorum, as it may while every node restarts on a busy machine.
func outlast[T any](call func() (T, error)) T {
	for attempt := 1; ; attempt++ {
		if v, err := call(); !errors.Is(err, client.ErrNoQuorum) || attempt == 5 {
			return must(v, err)
		}
	}
}

// runBank makes transfers and Asks from two clients while each fault passes in turn, and checks everything afterwards.
func runBank(t *testing.T, dial func() *client.Client, faults ...func()) {
	const registers = 6
	ctx, cancel := context.WithCancel(t.Context())
	clients := []*client.Client{dial(), dial()}
	var (
		mu        sync.Mutex
		balances  = map[string]int64{}
		histories [registers][]porcupine.Operation
		steps     [2 * registers]atomic.Int64
		done      atomic.Bool
		running   sync.WaitGroup
	)
	defer running.Wait()
	defer cancel()
	start := func(caller func()) {
		running.Go(func() {
			defer func() { // a panic here would end the tests before they show the nodes' logs
				if failure := recover(); failure != nil && ctx.Err() == nil {
					t.Error(failure)
				}
			}()
			caller()
		})
	}
	for number, c := range clients {
		start(func() {
			random, sent := rand.New(rand.NewPCG(1, uint64(number))), map[string]int{}
			for count := 1; !done.Load(); count++ {
				time.Sleep(2 * time.Millisecond)
				if count%50 == 0 { // or on a busy machine the backlog would grow without end
					outlast(func() (int, error) { return 0, c.Settle(ctx) })
				}
				from, to, amount := strconv.Itoa(random.IntN(40)), strconv.Itoa(random.IntN(40)), random.Int64N(100)
				sent[from]++
				must(0, client.Emit(ctx, c, debits, transfer{from, to, amount, fmt.Sprint("client", number), sent[from]}))
				mu.Lock()
				balances[from] -= amount
				balances[to] += amount
				mu.Unlock()
			}
			outlast(func() (int, error) { return 0, c.Settle(ctx) })
		})
	}
	for caller := range steps {
		c, register := clients[caller/registers], caller%registers
		key := fmt.Sprint("register", register)
		start(func() {
			for ; !done.Load(); time.Sleep(5 * time.Millisecond) {
				op := porcupine.Operation{ClientId: caller, Input: int64(0), Call: time.Now().UnixNano()}
				if step := steps[caller].Add(1); step%2 == 1 {
					op.Input, op.Output = step, outlast(func() (int64, error) {
						return client.Ask(ctx, c, adjust, key, step, client.IdempotencyKey(fmt.Sprint(caller, " ", step)))
					})
				} else {
					op.Output = outlast(func() (client.Answer, error) { return c.QueryPE(ctx, "account", key, "Balance") }).Values["Balance"]
				}
				op.Return = time.Now().UnixNano()
				mu.Lock()
				histories[register], balances[key] = append(histories[register], op), balances[key]+op.Input.(int64)
				mu.Unlock()
			}
		})
	}

	for passed, fault := range append(faults, func() { done.Store(true) }) {
		for caller := range steps { // so that each fault meets traffic, and the grid gets over each
			from := steps[caller].Load()
			eventually(t, fmt.Sprint("caller ", caller, " goes on after ", passed, " faults"), func() bool { return steps[caller].Load() > from+2 })
		}
		fault()
	}
	running.Wait()
	expectBalances(t, clients[0], balances)
	for register, history := range histories {
		if !porcupine.CheckOperations(registerModel, history) {
			t.Errorf("the %d calls on register %d are not linearizable", len(history), register)
		}
	}
}

func TestTransfersAreExactThroughKillsPausesAJoinAndRestarts(t *testing.T) {
	t.Parallel()
	h := newElementHosts(t, 3)
	observer := h.client()
	healed := func() { h.awaitTolerance(observer) }
	healed()
	signal := func(i int, s syscall.Signal) func() { return func() { must(0, h.nodes[i].Process.Signal(s)) } }
	runBank(t, h.client,
		func() { h.nodes[0].kill() },
		func() { h.restart(0) }, healed,
		signal(1, syscall.SIGSTOP), signal(1, syscall.SIGCONT), healed,
		func() { must(0, must(os.FindProcess(h.nodes[2].worker())).Kill()) },
		func() { h.add("--listen", freeAddress()) },
		func() {
			for _, n := range h.nodes {
				n.kill()
			}
			for i := len(h.nodes) - 1; i > 0; i-- { // without the node that the others name in --join
				h.restart(i)
			}
		},
	)
}

func TestTransfersAreExactThroughPartitions(t *testing.T) {
	t.Parallel()
	g := gridtest.New(t, gridtest.Config{}, accounts)
	runBank(t, func() *client.Client { return g.Client() }, func() { g.Partition(0) }, g.Heal, func() { g.Partition(2) }, g.Heal)
}

func TestAHandlerThatKillsItsWorkerLeavesNoTraceAndKillsNoNode(t *testing.T) {
	t.Parallel()
	ctx, h := t.Context(), newElementHosts(t, 0)
	h.add("--slots", "2")
	c := h.client()
	for _, fatal := range []transfer{{"a", "b", 5, "me", 1}, {"a", "b", -100, "me", 2}, {"a", "b", 6, "me", 2}} {
		must(0, client.Emit(ctx, c, debits, fatal))
	}
	if _, err := client.Ask(ctx, c, adjust, "c", -1); err == nil || !strings.Contains(err.Error(), "crashed the worker 3 times") {
		t.Errorf("an Ask that exits gave %v", err)
	}
	expectBalances(t, c, map[string]int64{"a": -11, "b": 11})
	if letters, _, _ := c.DeadLetters(ctx); len(letters) != 1 || !strings.Contains(letters[0].Error, "stack overflow") {
		t.Errorf("dead letters %+v", letters)
	}
}

func TestAFanOutWithAFrozenNodeNamesWhatIsMissingOrIsComplete(t *testing.T) {
	t.Parallel()
	ctx, h := t.Context(), newElementHosts(t, 3)
	c, balances := h.client(), map[string]int64{}
	h.awaitTolerance(c)
	for key := range 50 {
		balances[strconv.Itoa(key)] = must(client.Ask(ctx, c, adjust, strconv.Itoa(key), 1))
	}
	must(c.QueryPrototypes(ctx, "account")) // which waits for the shards to spread
	must(0, h.nodes[2].Process.Signal(syscall.SIGSTOP))
	brief, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
	defer cancel()
	_, err := client.Gather(brief, c, statement, actors.None{})
	if missing, _ := errors.AsType[*client.IncompleteError](err); missing == nil || !slices.Contains(missing.Nodes, "node2") || len(missing.Shards) < 85 {
		t.Errorf("got %v", err)
	}
	expectBalances(t, c, balances)
}

func TestAWipedFounderJoinsAsANewNodeAndReplacesItsOldVote(t *testing.T) {
	t.Parallel()
	ctx, h := t.Context(), newElementHosts(t, 0)
	data := t.TempDir()
	h.add("--listen", freeAddress(), "--data", data)
	h.add()
	h.add()
	c := h.client()
	h.awaitTolerance(c)
	must(client.Ask(ctx, c, adjust, "k", 5))
	founded := must(c.Status(ctx)).Grid

	h.nodes[0].kill()
	must(0, os.RemoveAll(data))
	h.restart(0)
	fresh := h.client() // it knows only the wiped node
	if got := must(client.Ask(ctx, fresh, adjust, "k", 1)); got != 6 || must(fresh.Status(ctx)).Grid != founded {
		t.Fatalf("through the wiped founder: %d", got)
	}
	eventually(t, "it votes in place of its old self", func() bool {
		status := must(fresh.Status(ctx))
		return status.Voters == 3 && status.Tolerates == 1 && status.Nodes[0].Voter
	})
	h.nodes[1].kill()
	expectBalances(t, fresh, map[string]int64{"k": 6})
}

func TestNodesFoundTogetherAndTwoGridsNeverMerge(t *testing.T) {
	t.Parallel()
	ctx, h := t.Context(), newElementHosts(t, 0)
	must(h.command("keygen"))
	addresses := []string{freeAddress(), freeAddress(), freeAddress()}
	for i, address := range addresses {
		h.nodes = append(h.nodes, h.start(exec.Command(os.Args[0], "node", "--listen", address, "--expect", "3", "--join", strings.Join(addresses, ","))))
		if grid := must(h.client().Status(ctx)).Grid; i < 2 && grid != "" {
			t.Fatalf("%d nodes founded grid %s", i+1, grid)
		}
	}
	c := h.client()
	must(client.Ask(ctx, c, adjust, "k", 1))
	if voters := must(c.Status(ctx)).Voters; voters != 3 {
		t.Errorf("the first write had %d voters", voters)
	}

	data := t.TempDir()
	other := h.start(exec.Command(os.Args[0], "node", "--listen", "127.0.0.1:0", "--data", data))
	eventually(t, "it has founded a grid", func() bool { return strings.Contains(other.log(), "belongs to a grid") })
	other.kill()
	output, err := h.command("node", "--listen", "127.0.0.1:0", "--data", data, "--join", addresses[0])
	if err == nil || !strings.Contains(output, "founded apart") {
		t.Errorf("joining gave %v and %s", err, output)
	}
}

func TestEmitQueryAndDeadLettersOnTheCommandLine(t *testing.T) {
	t.Parallel()
	h := newElementHosts(t, 1)
	h.env = append(h.env, "ACTORGRID_GRID="+h.nodes[0].address)
	file := func(content string) string {
		f := must(os.CreateTemp(h.home, "events"))
		must(f.WriteString(content))
		must(0, f.Close())
		return f.Name()
	}
	const event = `{"From":"a","To":"b","Amount":9007199254740993}`
	for _, c := range []struct {
		args  []string
		fails bool
		want  string
	}{
		{[]string{"emit", "debits", "--settle", file("\uFEFF" + event + "\r\n\r\n" + event)}, false, ""},
		{[]string{"emit", "debits", file(event + "\n\n" + `{"Amont":1}` + "\n" + event)}, true, `line 3: json: unknown field "Amont"; the 1 events before it`},
		{[]string{"emit", "debits", file(`{"From":"caf` + "\xe9" + `"}`)}, true, "line 1: it is not UTF-8"},
		{[]string{"emit", "debits", file("{\n" + `"From":"a"}`)}, true, "line 1: it is not exactly one JSON value"},
		{[]string{"emit", "debits", file(event + event)}, true, "line 1: it is not exactly one JSON value"},
		{[]string{"emit", "debit", file(event)}, true, `nothing reads stream "debit" (the grid reads: credits, debits)`},
		{[]string{"query", "account", "--key", "a", "--json", "Balance"}, false, `"values":{"Balance":-27021597764222979}`},
		{[]string{"query", "account", "--key", "z", "Balance"}, true, `there is no account with key "z"`},
		{[]string{"query", "account", "count"}, false, "node0  count     2"},
		{[]string{"emit", "credits", file(`{"To":"` + strings.Repeat("k", 5000) + `"}`)}, true, "line 1: past a limit: a key of 5000 bytes"},
		{[]string{"emit", "credits", file(`{"To":"k","Sender":"nobody"}`)}, false, ""},
		{[]string{"deadletters"}, false, "it is from nobody"},
		{[]string{"deadletters", "replay", "--all"}, false, "now has 1 dead letters"},
		{[]string{"deadletters", "discard", "feed"}, true, `there is no dead letter "feed"`},
		{[]string{"deadletters", "discard", "--all"}, false, "now has 0 dead letters"},
		{[]string{"status", "--json"}, false, `"voters":1,"tolerates":0`},
	} {
		if output, err := h.command(c.args...); (err != nil) != c.fails || !strings.Contains(output, c.want) {
			t.Errorf("%v gave %v and %q; want %q in it", c.args, err, output, c.want)
		}
	}
}
