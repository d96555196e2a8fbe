//go:build scale && linux

package scale

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"strings"
	"time"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
)

// chore is one round of one kind of load. It uses new names, and leaves nothing that the grid has to keep.
type chore struct {
	*hosts
	ctx    context.Context
	node   *node
	client *client.Client
}

func noise(bytes int) []byte {
	data := make([]byte, bytes)
	_, _ = rand.Read(data)
	return data
}

// expect checks that there are count results, each as want has it for its index.
func expect(results iter.Seq2[client.Result[int], error], count int, want func(int) int) error {
	for r, err := range results {
		if count--; err != nil || r.Value != want(int(r.Index)) {
			return fmt.Errorf("task %d gave %d: %w", r.Index, r.Value, err)
		}
	}
	if count != 0 {
		return fmt.Errorf("%d results are missing", count)
	}
	return nil
}

func double(n int) int { return 2 * n }

func (c chore) doubles(service *actors.Service[actors.None, actors.None, int, int], tasks int, options ...client.SessionOption) error {
	s, err := client.Open(c.ctx, c.client, service, actors.None{}, options...)
	if err != nil {
		return err
	}
	return errors.Join(expect(s.Map(c.ctx, upTo(tasks)), tasks, double), s.Close(c.ctx))
}

func (c chore) plainSession() error { return c.doubles(doubler, 500) }
func (c chore) nestedTasks() error  { return c.doubles(nester, 4) }

// abandonedTasks closes a session whose tasks have spread to other nodes.
func (c chore) abandonedTasks() error {
	s, err := client.Open(c.ctx, c.client, sleeper, actors.None{})
	if err != nil {
		return err
	}
	for r, failure := range s.Map(c.ctx, func(yield func(time.Duration) bool) {
		for i := 0; i < 1000 && yield(10*time.Millisecond); i++ {
		}
	}) {
		if err = failure; err != nil || r.Index == 30 {
			break
		}
	}
	return errors.Join(err, s.Close(c.ctx))
}

func (c chore) commonData() error {
	const initial, update = 1 << 20, 100 << 10
	s, err := client.Open(c.ctx, c.client, sizer, noise(initial), client.Pinned())
	if err != nil {
		return err
	}
	_, updated := s.Update(c.ctx, noise(update))
	_, replaced := s.Replace(c.ctx, noise(update))
	return errors.Join(updated, replaced, expect(s.Map(c.ctx, upTo(20)), 20, func(n int) int { return n + initial + update }), s.Close(c.ctx))
}

func (c chore) durableSession() error {
	const initial, tasks = 300 << 10, 50
	name := rand.Text()
	s, err := client.Open(c.ctx, c.client, sizer, noise(initial), client.Durable(name))
	for i := 0; i < tasks && err == nil; i++ {
		_, err = s.Submit(c.ctx, i)
	}
	if err == nil {
		err = s.Detach(c.ctx)
	}
	if err == nil {
		s, err = client.Attach(c.ctx, c.client, sizer, name)
	}
	if err != nil {
		return err
	}
	return errors.Join(expect(s.Results(c.ctx), tasks, func(n int) int { return n + initial }), s.Close(c.ctx))
}

func (c chore) expiringPEs() (err error) {
	for i := 0; i < 30 && err == nil; i++ {
		err = client.Emit(c.ctx, c.client, visits, hit{Key: rand.Text(), Text: noise(1000)})
	}
	return errors.Join(err, c.client.Settle(c.ctx))
}

func (c chore) deletedPE() error {
	key := rand.Text()
	if err := errors.Join(client.Emit(c.ctx, c.client, hits, hit{Key: key, Text: noise(50 << 10)}), c.client.Flush(c.ctx)); err != nil {
		return err
	}
	if n, err := client.Ask(c.ctx, c.client, count, key, actors.None{}); err != nil || n != 1 {
		return fmt.Errorf("the PE has counted %d: %w", n, err)
	}
	return errors.Join(client.Emit(c.ctx, c.client, hits, hit{Key: key, Delete: true}), c.client.Flush(c.ctx))
}

func (c chore) queries() error {
	_, gathered := client.Gather(c.ctx, c.client, total, actors.None{})
	_, queried := c.client.QueryPrototypes(c.ctx, visitors.Name(), "count")
	_, listed := c.client.Sessions(c.ctx)
	return errors.Join(gathered, queried, listed)
}

func (c chore) subscription() error {
	for _, err := range client.Subscribe(c.ctx, c.client, echoes) {
		return err
	}
	return errors.New("the subscription ended without an event")
}

func (c chore) deadLetter() error {
	bad := hit{Key: rand.Text(), Delete: true, FailUntil: time.Now().Add(3 * time.Second)}
	if err := errors.Join(client.Emit(c.ctx, c.client, hits, bad), c.client.Flush(c.ctx)); err != nil {
		return err
	}
	time.Sleep(time.Until(bad.FailUntil))
	letters, _, err := c.client.DeadLetters(c.ctx)
	if err != nil {
		return err
	}
	return errors.Join(c.client.Replay(c.ctx, letters...), c.client.Flush(c.ctx))
}

// receive waits until a listener has handled that many messages.
func (c chore) receive(l *client.Listener, count int) error {
	for count > 0 {
		handled, err := l.Wait(c.ctx, client.Filter{}, time.Minute)
		if err != nil {
			return err
		}
		count -= handled
	}
	return nil
}

var ignoreOrders = order.Handle(func(context.Context, actors.Message, []byte) error { return nil })

func (c chore) queue() error {
	const posts = 10
	to, l := actors.Address{Queue: rand.Text()}, c.client.Listener(ignoreOrders)
	err := l.Listen(c.ctx, to.Queue)
	for i := 0; i < posts && err == nil; i++ {
		err = client.Send(c.ctx, c.client, to, order, noise(4<<10))
	}
	if err == nil {
		err = c.receive(l, posts)
	}
	return errors.Join(err, l.Close())
}

func (c chore) passingClient() (err error) {
	if c.client, err = c.dial(c.node); err != nil {
		return err
	}
	return errors.Join(c.plainSession(), c.expiringPEs(), c.queue(), c.client.Close())
}

func (c chore) killedClient() error {
	cmd := c.command("doomed", c.node.address)
	output := must(cmd.StdoutPipe())
	cmd.Stderr = cmd.Stdout
	if err := cmd.Start(); err != nil {
		return err
	}
	defer kill(cmd)
	if line, err := bufio.NewReader(output).ReadString('\n'); line != "busy\n" {
		return fmt.Errorf("the client said %q: %w", line, err)
	}
	return nil
}

// doomedClient holds a session, a listener and sequence numbers until it is killed.
func doomedClient(address string) {
	ctx := context.Background()
	c := chore{ctx: ctx, client: must(client.Dial(ctx, address))}
	s := must(client.Open(ctx, c.client, sizer, noise(200<<10)))
	must(s.Call(ctx, 1))
	must(0, c.client.Listener(ignoreOrders).Listen(ctx, rand.Text()))
	must(0, c.deletedPE())
	must(s.Submit(ctx, 2))
	fmt.Println("busy")
	time.Sleep(time.Hour)
}

func (c chore) httpRequests() error {
	var failures error
	request := func(method, path, body string) (id string) {
		r := must(http.NewRequestWithContext(c.ctx, method, "http://"+c.node.http+path, strings.NewReader(body)))
		r.Header.Set("Authorization", "Bearer "+httpToken)
		response, err := http.DefaultClient.Do(r)
		if err != nil {
			failures = errors.Join(failures, err)
			return ""
		}
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		if err != nil || response.StatusCode >= http.StatusBadRequest {
			failures = errors.Join(failures, err, fmt.Errorf("%s %s: %s: %s", method, path, response.Status, text))
		}
		var opened struct{ ID string }
		_ = json.Unmarshal(text, &opened) // only some responses have an ID
		return opened.ID
	}
	session := "/v1/sessions/" + request("POST", "/v1/sessions", `{"service":"double"}`)
	request("POST", session+"/tasks", "1\n2\n3\n")
	request("DELETE", session, "")
	request("POST", "/v1/streams/visits/events?settle", fmt.Sprintf(`{"Key":%q}`, rand.Text()))
	request("POST", "/v1/pes/counter/methods/count?key=asked", "{}")
	request("DELETE", "/v1/listeners/"+request("POST", "/v1/listeners", fmt.Sprintf(`{"queue":%q}`, rand.Text())), "")
	request("GET", "/v1/status", "")
	request("GET", "/metrics", "")
	return failures
}
