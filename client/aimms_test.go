package client_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/grid/gridtest"
)

// script is what an instance of scripted does. Its common data is its name in scripts, which works since the nodes are in this process.
type script struct {
	actors.NoUpdates
	enter  func(context.Context) error
	invoke func(context.Context, int) (int, error)
}

func (s *script) Invoke(ctx context.Context, n int) (int, error) { return s.invoke(ctx, n) }

var (
	scripts  sync.Map
	scripted = actors.NewService("scripted", func(ctx context.Context, name string) (*script, error) {
		found, _ := scripts.Load(name)
		s := found.(*script)
		if s.enter != nil {
			return s, s.enter(ctx)
		}
		return s, nil
	})
)

func (s stage) open(does script, opts ...client.SessionOption) *client.Session[actors.None, int, int] {
	scripts.Store(s.queue, &does)
	session := must(client.Open(s.Context(), s.c, scripted, s.queue, opts...))
	s.Cleanup(func() { _ = session.Abort(context.Background()) })
	return session
}

func (s stage) at(queue string) stage { return stage{s.T, s.c, queue} }

func (s stage) expectResult(f *client.Future[int], want int) {
	s.Helper()
	if r, err := f.Wait(s.Context()); err != nil || r.Value != want {
		s.Errorf("the task gave %d, %v; want %d", r.Value, err, want)
	}
}

// hear listens in a task or an instance, and passes on the numbers that it handles.
func hear(ctx context.Context, queue string, heard chan<- int) (*client.Listener, error) {
	l := client.From(ctx).Listener(numbered.Handle(func(_ context.Context, _ actors.Message, n int) error {
		heard <- n
		return nil
	}))
	return l, l.Listen(ctx, queue)
}

func tellClient(ctx context.Context, n int) error {
	return client.Post(ctx, client.From(ctx), actors.Address{Queue: client.Task(ctx).Queues.Client}, numbered, n)
}

// notices gives a function that waits for the next notice with a flag.
func (s stage) notices(queue string) func(actors.Flags) actors.Notice {
	var got []actors.Notice
	l := s.listener(actors.Notices.Handle(func(_ context.Context, _ actors.Message, n actors.Notice) error {
		got = append(got, n)
		return nil
	}))
	must(0, l.Listen(s.Context(), queue))
	return func(flag actors.Flags) actors.Notice {
		s.Helper()
		got = nil
		if must(l.Wait(s.Context(), client.Filter{Flags: flag}, long)) == 0 {
			s.Fatalf("no notice with flag %d", flag)
		}
		return got[0]
	}
}

func echoNumber(_ context.Context, n int) (int, error) { return n, nil }

// The subtests follow the AIMMS PRO manual's page on communication between sessions.
func TestAIMMSDelegation(t *testing.T) {
	t.Parallel()
	g := gridtest.New(t, gridtest.Config{Nodes: 2}, scripted)
	run, peer := staging(t, g.Client()), g.Client()

	run("a peer runs a delegated call with its argument, later", func(s stage) {
		h := stage{s.T, peer, s.queue}.listen()
		s.post(0, 7)
		if len(h.heard) > 0 {
			s.Error("it ran outside Serve and Wait")
		}
		h.poll(client.Filter{}, 7)
	})

	run("every listener on a queue runs it", func(s stage) {
		all := []*hearer{s.listen().serve(), s.listen().serve(), stage{s.T, peer, s.queue}.listen().serve()}
		s.post(0, 1, 2, 3)
		for _, h := range all {
			h.expect(1, 2, 3)
		}
	})

	run("a client delegates to its session's instances, and Request reaches one that starts later", func(s stage) {
		heard := &hearer{stage: s, heard: make(chan int, 10)}
		session := s.open(script{invoke: echoNumber, enter: func(ctx context.Context) error {
			l, err := hear(ctx, client.Task(ctx).Queues.Instances, heard.heard)
			go func() { _ = l.Serve(ctx) }()
			return err
		}})
		instances := s.at(session.Queues().Instances)
		instances.post(actors.Request, 1)
		must(session.Call(s.Context(), 0))
		instances.post(0, 2)
		heard.expect(1)
		eventually(s.T, "an instance has had 2", func() bool { return heard.take(1)[0] == 2 }) // a second instance has 1 too
		instances.listen().poll(client.Filter{Flags: actors.Request}, 1)
	})

	run("a Request that is posted before an instance starts is handled as it does", func(s stage) {
		heard, posted := make(chan int, 10), make(chan struct{})
		session := s.open(script{
			invoke: func(context.Context, int) (int, error) { return <-heard, nil },
			enter: func(ctx context.Context) error {
				hold(ctx, posted)
				l, err := hear(ctx, client.Task(ctx).Queues.Instances, heard)
				if err == nil {
					_, err = l.Wait(ctx, client.Filter{Flags: actors.Request}, 0)
				}
				return err
			},
		})
		s.at(session.Queues().Instances).post(0, 4)
		s.at(session.Queues().Instances).post(actors.Request, 5)
		close(posted)
		s.expectResult(must(session.Submit(s.Context(), 0)), 5)
	})

	run("a task delegates to its client, and both know the session's queues", func(s stage) {
		infos := make(chan client.TaskInfo, 1)
		session := s.open(script{invoke: func(ctx context.Context, n int) (int, error) {
			infos <- client.Task(ctx)
			return n, tellClient(ctx, n)
		}})
		task := must(session.Submit(s.Context(), 6))
		s.expectResult(task, 6)
		if info := <-infos; info.Queues != session.Queues() || info.Inbox != task.Queue() || info.Session == "" || info.Attempt != 1 {
			s.Errorf("the task has %+v, and the client %+v", info, session.Queues())
		}
		s.at(session.Queues().Client).listen().poll(client.Filter{}, 6) // notices that nobody asks for do not count
	})

	run("in a chain of sessions a task's client is the one that opened its session", func(s stage) {
		session := s.open(script{invoke: func(ctx context.Context, depth int) (int, error) {
			if depth == 0 {
				return 0, tellClient(ctx, 0)
			}
			child, err := client.Open(ctx, client.From(ctx), scripted, s.queue)
			if err != nil {
				return 0, err
			}
			heard := make(chan int, 10)
			l, err := hear(ctx, child.Queues().Client, heard)
			if err == nil {
				_, err = child.Call(ctx, depth-1)
			}
			if err != nil || must(l.Wait(ctx, client.Filter{}, long)) != 1 {
				return 0, errors.Join(err, errors.New("no word from the child"))
			}
			return 0, tellClient(ctx, 10*<-heard+depth)
		}})
		must(session.Call(s.Context(), 2))
		s.at(session.Queues().Client).listen().poll(client.Filter{}, 12)
	})

	run("a Priority message reaches one task while it runs", func(s stage) {
		started := make(chan struct{}, 2)
		session := s.open(script{invoke: func(ctx context.Context, _ int) (int, error) {
			heard := make(chan int, 1)
			l, err := hear(ctx, client.Task(ctx).Inbox, heard)
			started <- (struct{}{})
			if err != nil {
				return 0, err
			}
			go func() { _ = l.Serve(ctx) }()
			return <-heard, nil
		}})
		first, second := must(session.Submit(s.Context(), 0)), must(session.Submit(s.Context(), 0))
		<-started
		s.at(second.Queue()).post(actors.Priority, 2)
		s.at(first.Queue()).post(actors.Priority, 1)
		s.expectResult(first, 1)
		s.expectResult(second, 2)
	})

	run("a task asks its client and waits for the answer", func(s stage) {
		session := s.open(script{invoke: func(ctx context.Context, n int) (int, error) {
			heard := make(chan int, 1)
			l, err := hear(ctx, client.Task(ctx).Inbox, heard)
			if err = errors.Join(err, tellClient(ctx, n)); err != nil || must(l.Wait(ctx, client.Filter{Flags: actors.User}, long)) != 1 {
				return 0, err
			}
			return <-heard, nil
		}})
		l := s.listener(numbered.Handle(func(ctx context.Context, m actors.Message, n int) error {
			return client.Post(ctx, s.c, m.From, numbered, 2*n, actors.User, actors.SyncOnly)
		}))
		must(0, l.Listen(s.Context(), session.Queues().Client))
		go func() { _ = l.Serve(s.Context()) }()
		s.expectResult(must(session.Submit(s.Context(), 21)), 42)
	})

	run("Session, Response and Failure tell of a session", func(s stage) {
		session := s.open(script{invoke: func(ctx context.Context, _ int) (int, error) {
			<-ctx.Done()
			return 0, ctx.Err()
		}}, client.Timeout(10*time.Millisecond))
		next := s.notices(session.Queues().Client)
		events := []string{next(actors.Session).Event}
		must(session.Submit(s.Context(), 0))
		events = append(events, next(actors.Failure).Event, next(actors.Response).Event)
		must(0, session.Close(s.Context()))
		events = append(events, next(actors.Session).Event)
		if !slices.Equal(events, []string{"opened", "timed out", "completed", "closed"}) {
			s.Errorf("got %q", events)
		}
	})

	run("the grid posts the Response of a durable session that has no client", func(s stage) {
		gate := make(chan struct{})
		session := s.open(script{invoke: func(ctx context.Context, n int) (int, error) {
			hold(ctx, gate)
			return n, nil
		}}, client.Durable("night"))
		next := stage{s.T, peer, ""}.notices(session.Queues().Client)
		must(session.Submit(s.Context(), 0))
		must(0, session.Detach(s.Context()))
		close(gate)
		if n := next(actors.Response); n.Event != "completed" || n.Done != 1 {
			s.Errorf("got %+v", n)
		}
	})

	run("a session's queues end with it", func(s stage) {
		session := s.open(script{invoke: echoNumber})
		instances := s.at(session.Queues().Instances)
		instances.post(0, 1)
		must(0, session.Close(s.Context()))
		eventually(s.T, "the queue is gone", func() bool { return instances.status().Name == "" })
	})
}

func TestAIMMSFlagsWaitsAndLimits(t *testing.T) {
	t.Parallel()
	g := gridtest.New(t, gridtest.Config{Nodes: 1})
	run := staging(t, g.Client())

	run("Priority overtakes", func(s stage) {
		s.post(0, 1, 2)
		s.post(actors.Priority, 3, 4)
		s.listen().serve().expect(3, 4, 1, 2)
	})

	run("SyncOnly is handled only inside Wait", func(s stage) {
		h := s.listen().serve()
		s.post(actors.SyncOnly, 1)
		s.post(0, 2)
		h.expect(2)
		must(h.Wait(s.Context(), client.Filter{}, long))
		h.expect(1)
	})

	run("Live goes to present listeners, in its turn, and is never stored", func(s stage) {
		s.post(actors.Live, 1)
		h := s.listen()
		s.post(0, 2)
		s.post(actors.Live, 3)
		s.post(0, 4)
		h.poll(client.Filter{}, 2, 3, 4)
		s.post(actors.Live, 5)
		must(0, h.Close())
		s.listen().poll(client.Filter{})
	})

	run("users' flags add up, and a Wait leaves what it does not pick", func(s stage) {
		const red, round = actors.User, actors.User << 40
		h := s.listen()
		s.post(0, 1)
		s.post(red, 2)
		s.post(red+round, 3)
		s.post(round, 4)
		h.poll(client.Filter{Flags: red | round}, 3)
		h.poll(client.Filter{Flags: round}, 4)
		h.poll(client.Filter{}, 1, 2)
	})

	run("Wait takes one queue, or without one all", func(s stage) {
		h, other := s.listen(), s.at(s.queue+"2")
		must(0, h.Listen(s.Context(), other.queue))
		s.post(0, 1)
		other.post(0, 2)
		h.poll(client.Filter{Queue: other.queue}, 2)
		other.post(actors.Priority, 3)
		h.poll(client.Filter{}, 3, 1)
		if _, err := h.Wait(s.Context(), client.Filter{Queue: "unknown"}, long); !errors.Is(err, client.ErrNotFound) {
			s.Errorf("another queue gave %v", err)
		}
	})

	run("Wait handles all that is there before it returns their number", func(s stage) {
		s.post(0, numbers(0, 5000)...)
		s.listen().poll(client.Filter{}, numbers(0, 5000)...)
	})

	run("Wait gives 0 once its time is up", func(s stage) {
		const timeout = 30 * time.Millisecond
		h, began := s.listen(), time.Now()
		s.post(0, 1)
		if handled, err := h.Wait(s.Context(), client.Filter{Flags: actors.User}, timeout); handled != 0 || err != nil || time.Since(began) < timeout {
			s.Errorf("got %d, %v after %v", handled, err, time.Since(began))
		}
	})

	run("under a rate limit stored messages queue up", func(s stage) {
		s.c = g.Client()
		must(0, s.c.LimitPosts(100))
		began := time.Now()
		s.post(0, numbers(0, 11)...)
		if time.Since(began) < 90*time.Millisecond {
			s.Errorf("they took only %v", time.Since(began))
		}
		s.listen().poll(client.Filter{}, numbers(0, 11)...)
	})

	run("under a rate limit only the latest live message is kept, and the limit can change", func(s stage) {
		s.c = g.Client()
		h := s.listen()
		must(0, s.c.LimitPosts(0.001))
		s.post(0, 0)
		for n := 1; n <= 100; n++ {
			must(0, client.Post(s.Context(), s.c, actors.Address{Queue: s.queue}, numbered, n, actors.Live))
		}
		must(0, s.c.LimitPosts(0))
		must(0, s.c.Flush(s.Context()))
		h.poll(client.Filter{}, 0, 100)
	})

	run("an argument may be large, and past the limit gives an error", func(s stage) {
		blob, to, size := actors.NewProcedure[[]byte]("blob"), actors.Address{Queue: s.queue}, 0
		err := client.Post(s.Context(), s.c, to, blob, make([]byte, 64<<20+1))
		if !errors.Is(err, client.ErrLimit) || !strings.Contains(err.Error(), "--max-payload") {
			s.Errorf("got %v", err)
		}
		must(0, client.Post(s.Context(), s.c, to, blob, make([]byte, 3<<20)))
		l := s.listener(blob.Handle(func(_ context.Context, _ actors.Message, data []byte) error {
			size = len(data)
			return nil
		}))
		must(0, l.Listen(s.Context(), s.queue))
		must(l.Wait(s.Context(), client.Filter{}, long))
		if size != 3<<20 {
			s.Errorf("%d bytes have come", size)
		}
	})
}
