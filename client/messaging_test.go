package client_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/big"
	"net/netip"
	"reflect"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/grid"
	"github.com/actorgrid/actorgrid/grid/gridtest"
)

// long is a timeout that a test reaches only when it fails.
const long = 20 * time.Second

var numbered = actors.NewProcedure[int]("numbered")

// stage is a subtest's use of a shared grid. Its queue has the subtest's name.
type stage struct {
	*testing.T
	c     *client.Client
	queue string
}

// staging gives a function that runs subtests on one client.
func staging(t *testing.T, c *client.Client) func(string, func(stage)) {
	return func(name string, test func(stage)) {
		t.Run(name, func(t *testing.T) { test(stage{t, c, t.Name()}) })
	}
}

func (s stage) post(flags actors.Flags, numbers ...int) {
	for _, n := range numbers {
		must(0, client.Send(s.Context(), s.c, actors.Address{Queue: s.queue}, numbered, n, flags))
	}
	must(0, s.c.Flush(s.Context()))
}

func (s stage) listener(handlers ...actors.Handler) *client.Listener {
	l := s.c.Listener(handlers...)
	s.Cleanup(func() { _ = l.Close() })
	return l
}

// hearer is a listener that notes the numbers that it handles.
type hearer struct {
	*client.Listener
	stage
	heard chan int
}

func (s stage) listen(opts ...client.ListenOption) *hearer { return s.listenThen(nil, opts...) }

// listenThen has a function called after each number is noted.
func (s stage) listenThen(then func(context.Context, *hearer, int), opts ...client.ListenOption) *hearer {
	h := &hearer{stage: s, heard: make(chan int, 10_000)}
	h.Listener = s.listener(numbered.Handle(func(ctx context.Context, _ actors.Message, n int) error {
		h.heard <- n
		if then != nil {
			then(ctx, h, n)
		}
		return nil
	}))
	must(0, h.Listen(s.Context(), s.queue, opts...))
	return h
}

func (h *hearer) serve() *hearer {
	var serving sync.WaitGroup
	serving.Go(func() { _ = h.Serve(h.Context()) })
	h.Cleanup(serving.Wait)
	return h
}

func (h *hearer) take(count int) (got []int) {
	h.Helper()
	for range count {
		select {
		case n := <-h.heard:
			got = append(got, n)
		case <-time.After(long):
			h.Fatalf("it has handled only %v", got)
		}
	}
	return got
}

func (h *hearer) expect(want ...int) {
	h.Helper()
	if got := h.take(len(want)); !slices.Equal(got, want) {
		h.Errorf("it has handled %v, want %v", got, want)
	}
}

// poll expects a Wait without a timeout to handle just some numbers.
func (h *hearer) poll(f client.Filter, want ...int) {
	h.Helper()
	began := time.Now()
	handled, err := h.Wait(h.Context(), f, 0)
	for err == nil && handled < len(want) && time.Since(began) >= client.AnswerWait { // a stalled host has not answered in time
		var more int
		began = time.Now()
		more, err = h.Wait(h.Context(), f, 0)
		handled += more
	}
	if err != nil || handled != len(want) {
		h.Fatalf("Wait gave %d, %v; want %d", handled, err, len(want))
	}
	h.expect(want...)
}

func (s stage) status() (status client.QueueStatus) {
	for _, q := range must(s.c.Queues(s.Context())) {
		if q.Name == s.queue {
			status = q
		}
	}
	return status
}

func (s stage) letters() []client.DeadLetter {
	all, _, err := s.c.DeadLetters(s.Context())
	return slices.DeleteFunc(must(all, err), func(l client.DeadLetter) bool { return l.Queue != s.queue })
}

func numbers(from, to int) []int { return slices.Collect(upTo(to))[from:] }

func hold(ctx context.Context, gate chan struct{}) {
	select {
	case <-gate:
	case <-ctx.Done():
	}
}

func TestListeners(t *testing.T) {
	t.Parallel()
	run := staging(t, gridtest.New(t, gridtest.Config{Nodes: 1}).Client())

	run("a Serve or a Wait gets a queue that is added after it began", func(s stage) {
		for name, receive := range map[string]func(*client.Listener){
			"/serve": func(l *client.Listener) { _ = l.Serve(s.Context()) },
			"/wait": func(l *client.Listener) {
				for err := error(nil); err == nil; {
					_, err = l.Wait(s.Context(), client.Filter{}, time.Hour)
				}
			},
		} {
			first, second := stage{s.T, s.c, s.queue + name}, stage{s.T, s.c, s.queue + name + "2"}
			h := first.listen()
			go receive(h.Listener)
			first.post(0, 1)
			h.expect(1)
			second.post(0, 2, 3)
			must(0, h.Listen(s.Context(), second.queue))
			h.expect(2, 3)
		}
	})

	run("Close in a handler counts its message and leaves the rest", func(s stage) {
		s.post(0, 1, 2, 3)
		h := s.listenThen(func(_ context.Context, h *hearer, _ int) { must(0, h.Close()) })
		if err := h.Serve(s.Context()); !errors.Is(err, client.ErrClosed) {
			s.Errorf("Serve gave %v", err)
		}
		h.expect(1)
		s.listen(client.Exclusive()).poll(client.Filter{}, 2, 3)
	})

	run("a Wait in a handler gets its answer from behind a backlog", func(s stage) {
		s.post(0, numbers(0, 50)...)
		h := s.listenThen(func(ctx context.Context, h *hearer, n int) {
			if n == 0 {
				s.post(actors.User|actors.SyncOnly, -1)
				_, _ = h.Wait(ctx, client.Filter{Flags: actors.User}, long)
			}
		}).serve()
		h.expect(slices.Concat([]int{0, -1}, numbers(1, 50))...)
	})

	run("a Wait ends although messages keep coming", func(s stage) {
		h := s.listenThen(func(_ context.Context, _ *hearer, n int) { s.post(0, n+1) })
		s.post(0, 1)
		if handled, err := h.Wait(s.Context(), client.Filter{}, long); handled != 1 || err != nil {
			s.Errorf("Wait gave %d, %v", handled, err)
		}
	})

	run("a Priority message that comes during a Wait does not end it", func(s stage) {
		s.post(0, 1, 2, 3)
		h := s.listenThen(func(_ context.Context, _ *hearer, n int) {
			if n == 1 {
				s.post(actors.Priority, 9)
			}
		})
		if handled, err := h.Wait(s.Context(), client.Filter{}, 0); handled != 4 || err != nil {
			s.Errorf("Wait gave %d, %v", handled, err)
		}
	})

	run("what a filter has fetched and left keeps its turn", func(s stage) {
		s.post(0, 1)
		s.post(actors.User, 2)
		h := s.listenThen(func(_ context.Context, _ *hearer, n int) {
			if n == 2 {
				s.post(actors.User, 3)
			}
		})
		h.poll(client.Filter{Flags: actors.User}, 2)
		h.poll(client.Filter{}, 1, 3)
	})

	run("a member of a group that is stuck holds only the message in hand", func(s stage) {
		gate := make(chan struct{})
		defer close(gate)
		s.post(0, numbers(0, 200)...)
		s.listenThen(func(ctx context.Context, _ *hearer, n int) {
			if n == 100 {
				hold(ctx, gate)
			}
		}, client.Group("g")).serve().expect(numbers(0, 101)...)
		got := s.listen(client.Group("g")).serve().take(99)
		slices.Sort(got)
		if !slices.Equal(got, numbers(101, 200)) {
			s.Errorf("the other has handled %v", got)
		}
	})

	run("an argument shows as JSON without its type", func(s stage) {
		type report struct {
			At    []*time.Time
			Big   big.Int
			Extra map[string]any
			From  netip.Addr
			Gap   float64
			Pair  []int
		}
		at, extra := time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC), map[string]any{"list": []any{1, "a"}, "n": int64(7)}
		var got []actors.Message
		l := s.listener(actors.Fallback(func(_ context.Context, m actors.Message) error {
			got = append(got, m)
			return nil
		}))
		to := actors.Address{Queue: s.queue}
		must(0, client.Post(s.Context(), s.c, to, actors.NewProcedure[report]("report"),
			report{[]*time.Time{&at, nil}, *big.NewInt(12), extra, netip.MustParseAddr("10.0.0.1"), math.Inf(1), []int{5, 7}}))
		must(0, client.Post(s.Context(), s.c, to, actors.NewProcedure[map[string]any]("extra"), extra))
		must(0, l.Listen(s.Context(), s.queue))
		must(l.Wait(s.Context(), client.Filter{}, long))
		const want = `{"At":["2030-01-02T03:04:05Z",null],"Big":12,"Extra":{"list":[1,"a"],"n":7},"From":"10.0.0.1","Gap":"+Inf","Pair":[5,7]}`
		if text := string(must(got[0].JSON())); text != want {
			s.Errorf("got %s", text)
		}
		var decoded map[string]any
		if err := got[1].Decode(&decoded); err != nil || !reflect.DeepEqual(decoded, extra) {
			s.Errorf("decoded %#v, %v", decoded, err)
		}
	})
}

func TestSettleDoesAllThatFlushDoes(t *testing.T) {
	t.Parallel()
	ctx, dir := t.Context(), t.TempDir()
	n := must(grid.Start(ctx, grid.Config{Listen: "127.0.0.1:0", Keys: dir, MaxQueue: 1 << 20}))
	defer n.Close()
	s := stage{t, must(client.Dial(ctx, n.Address(), client.Keys(dir))), "paced"}
	defer s.c.Close()

	for range 3 {
		must(0, client.Send(ctx, s.c, actors.Address{Queue: "full"}, actors.NewProcedure[[]byte]("large"), make([]byte, 600_000)))
	}
	if err := s.c.Settle(ctx); !errors.Is(err, client.ErrLimit) {
		t.Errorf("with refused messages it gave %v", err)
	}

	h := s.listen()
	defer h.Close()
	s.post(0, 0)
	must(0, s.c.LimitPosts(2))
	must(0, client.Send(ctx, s.c, actors.Address{Queue: s.queue}, numbered, 1))
	must(0, client.Send(ctx, s.c, actors.Address{Queue: s.queue}, numbered, 2, actors.Live))
	must(0, s.c.Settle(ctx))
	h.poll(client.Filter{}, 0, 1, 2)
}

func TestLiveMessagesThatWaitForAListenerOutlastTheMoveOfTheirQueue(t *testing.T) {
	t.Parallel()
	g := gridtest.New(t, gridtest.Config{Nodes: 1})
	c, all := g.Client(), []*hearer{}
	for i := range 16 {
		s := stage{t, c, fmt.Sprint("queue", i)}
		all = append(all, s.listen())
		s.post(actors.Live, 1, 2, 3)
	}
	g.Add()
	if !slices.ContainsFunc(must(c.Queues(t.Context())), func(q client.QueueStatus) bool { return q.Node == g.Name(1) }) {
		t.Fatal("no queue has moved")
	}
	for _, h := range all {
		h.serve().expect(1, 2, 3)
	}
}
