package client_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/grid/gridtest"
)

// The subtests follow the Uniface manual's page on asynchronous messaging.
func TestUnifaceMessaging(t *testing.T) {
	t.Parallel()
	g := gridtest.New(t, gridtest.Config{Nodes: 1})
	run, other := staging(t, g.Client()), g.Client()

	run("a message to the same process waits until the running handler has returned", func(s stage) {
		h := s.listenThen(func(_ context.Context, h *hearer, n int) {
			if n == 1 {
				s.post(actors.Priority, 3)
				h.heard <- 2
			}
		}).serve()
		s.post(0, 1)
		h.expect(1, 2, 3)
	})

	run("a message names an application and an instance, and a receipt is a reply to its sender", func(s stage) {
		var request, receipt actors.Message
		keep := func(m *actors.Message) actors.Handler {
			return actors.Fallback(func(_ context.Context, got actors.Message) error {
				*m = got
				return nil
			})
		}
		from, to := actors.Address{Queue: s.queue + "/shop", Instance: "till"}, actors.Address{Queue: s.queue, Instance: "stock"}
		sender, receiver := s.listener(), stage{s.T, other, ""}.listener()
		sender.Instance(from.Instance, keep(&receipt))
		receiver.Instance(to.Instance, numbered.Handle(func(ctx context.Context, m actors.Message, n int) error {
			request = m
			return client.Post(ctx, other, m.From, numbered, n)
		}))
		must(0, errors.Join(sender.Listen(s.Context(), from.Queue), receiver.Listen(s.Context(), to.Queue)))
		must(0, client.Post(client.PostingAs(s.Context(), from), s.c, to, numbered, 1))
		if must(sender.Wait(s.Context(), client.Filter{}, 0)) != 0 {
			s.Error("there is a receipt before the message is handled")
		}
		must(receiver.Wait(s.Context(), client.Filter{}, long))
		must(sender.Wait(s.Context(), client.Filter{}, long))
		if request.From != from || request.To != to || receipt.From != to || receipt.To != from || request.ID == receipt.ID || request.Attempts != 1 {
			s.Errorf("the request is %+v, and the receipt %+v", request, receipt)
		}
	})

	run("messages wait for an application to register, and only the first gets them", func(s stage) {
		s.post(0, 1, 2)
		first, second := s.listen(), s.listen()
		s.post(0, 3)
		second.poll(client.Filter{}, 3)
		first.poll(client.Filter{}, 1, 2, 3)
	})

	run("a message can expire", func(s stage) {
		to := actors.Address{Queue: s.queue}
		must(0, client.Post(s.Context(), s.c, to, numbered.Expiring(time.Millisecond), 1))
		must(0, client.Post(s.Context(), s.c, to, numbered.Expiring(time.Hour), 2))
		eventually(s.T, "one has expired", func() bool { return s.status().Expired == 1 })
		s.listen().poll(client.Filter{}, 2)
	})

	run("dispatch goes to the instance, the application and then the fallback", func(s stage) {
		var got []string
		note := func(who string) actors.Handler {
			return numbered.Handle(func(context.Context, actors.Message, int) error {
				got = append(got, who)
				return nil
			})
		}
		l := s.listener(note("application"), actors.Fallback(func(_ context.Context, m actors.Message) error {
			got = append(got, "fallback for "+m.Procedure)
			return nil
		}))
		remove := l.Instance("form", note("form"))
		l.Instance("empty")
		must(0, l.Listen(s.Context(), s.queue))
		send := func(instance string, p *actors.Procedure[int]) {
			must(0, client.Post(s.Context(), s.c, actors.Address{Queue: s.queue, Instance: instance}, p, 0))
			must(l.Wait(s.Context(), client.Filter{}, long))
		}
		send("form", numbered)
		send("empty", numbered)
		send("missing", numbered)
		send("form", actors.NewProcedure[int]("other"))
		remove()
		send("form", numbered)
		if !slices.Equal(got, []string{"form", "application", "application", "fallback for other", "application"}) {
			s.Errorf("got %q", got)
		}
	})

	run("what nothing handles, or what fails, is a dead letter that can be replayed", func(s stage) {
		l := s.listener()
		l.Instance("bad", numbered.Handle(func(context.Context, actors.Message, int) error { panic("broken") }))
		must(0, l.Listen(s.Context(), s.queue))
		s.post(0, 1)
		must(0, client.Post(s.Context(), s.c, actors.Address{Queue: s.queue, Instance: "bad"}, numbered, 2))
		must(l.Wait(s.Context(), client.Filter{}, long))
		must(0, l.Close())
		letters := s.letters()
		if len(letters) != 2 || !strings.Contains(letters[0].Error, `no handler for procedure "numbered"`) || !strings.Contains(letters[1].Error, "broken") {
			s.Fatalf("got %+v", letters)
		}
		must(0, s.c.Replay(s.Context(), append(letters, letters...)...))
		s.listen().poll(client.Filter{}, 1, 2)
		if len(s.letters()) > 0 {
			s.Error("they are still dead letters")
		}
	})

	run("an exclusive name has one holder", func(s stage) {
		holder, rival := s.listen(client.Exclusive()), stage{s.T, other, s.queue}
		for _, opts := range [][]client.ListenOption{{client.Exclusive()}, {client.Group("g")}, nil} {
			if err := rival.listener().Listen(s.Context(), s.queue, opts...); !errors.Is(err, client.ErrTaken) || !strings.Contains(err.Error(), s.queue) {
				s.Errorf("a second got %v", err)
			}
		}
		s.post(0, 1)
		must(0, holder.Close())
		rival.listen(client.Exclusive()).poll(client.Filter{}, 1)
	})

	run("a group shares the work, and keeps its messages while it has no member", func(s stage) {
		first, second, plain := s.listen(client.Group("g")), stage{s.T, other, s.queue}.listen(client.Group("g")), s.listen()
		s.post(0, 1, 2)
		first.poll(client.Filter{}, 1, 2)
		s.post(0, 3)
		second.poll(client.Filter{}, 3)
		must(0, errors.Join(first.Close(), second.Close()))
		s.post(0, 4)
		plain.poll(client.Filter{}, 1, 2, 3, 4)
		s.listen(client.Group("g")).poll(client.Filter{}, 4)
	})

	run("a busy receiver costs nobody else on its connection", func(s stage) {
		gate := make(chan struct{})
		defer close(gate)
		busy := s.listenThen(func(ctx context.Context, _ *hearer, _ int) { hold(ctx, gate) }).serve()
		free := s.listen().serve()
		s.post(0, numbers(0, 3000)...)
		busy.expect(0)
		free.expect(numbers(0, 3000)...)
	})

	// This is the last, since it restarts the grid.
	run("after a restart messages still wait, and a client has its name back by itself", func(s stage) {
		holder, unheard := s.listen(client.Exclusive()).serve(), s.at(s.queue+"2")
		unheard.post(0, 1, 2)
		s.post(0, 1)
		holder.expect(1)
		g.Restart(0)
		s.post(0, 2)
		holder.expect(2)
		if err := s.listener().Listen(s.Context(), s.queue); !errors.Is(err, client.ErrTaken) {
			s.Errorf("a second got %v", err)
		}
		unheard.listen().poll(client.Filter{}, 1, 2)
	})
}
