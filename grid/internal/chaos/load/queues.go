//go:build linux

package load

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/grid/internal/chaos/history"
)

// Every listener gets the news, and a group shares the jobs.
const newsQueue, jobsQueue = "news", "jobs"

var note = actors.NewProcedure[history.Message]("note")

func poster(_ context.Context, c *client.Client) []loop {
	postTo := func(queue string) loop {
		m := history.Message{Queue: queue, Sender: history.Process}
		return loop{25 * time.Millisecond, func(ctx context.Context) bool {
			m.Number++
			began := history.Now()
			err := client.Post(ctx, c, actors.Address{Queue: queue}, note, m)
			if err == nil {
				history.Add(history.Post{Span: history.Since(began), Message: m})
			}
			return allowed(12, err)
		}}
	}
	return []loop{postTo(newsQueue), postTo(jobsQueue)}
}

// listener makes progress when it gets news. The jobs may all go to the group's other member.
func listener(ctx context.Context, c *client.Client) []loop {
	var heard atomic.Bool
	listen(ctx, c, history.Listener{Queue: jobsQueue, Grouped: true}, func() {})
	listen(ctx, c, history.Listener{Queue: newsQueue}, func() { heard.Store(true) })
	return []loop{{0, func(context.Context) bool {
		heard.Store(false)
		time.Sleep(100 * time.Millisecond)
		return heard.Load()
	}}}
}

func releaseFile() string { return filepath.Join(os.Getenv(history.FolderVariable), "released") }

func stuckListener(ctx context.Context, c *client.Client) []loop {
	listen(ctx, c, history.Listener{Queue: newsQueue, Stuck: true}, sync.OnceFunc(func() {
		for _, err := os.Stat(releaseFile()); err != nil; _, err = os.Stat(releaseFile()) {
			time.Sleep(100 * time.Millisecond)
		}
	}))
	return []loop{{100 * time.Millisecond, func(context.Context) bool { return true }}}
}

func listen(ctx context.Context, c *client.Client, who history.Listener, beforeEach func()) {
	who.Name, who.PID = history.Process+"-"+who.Queue, os.Getpid()
	l := c.Listener(note.Handle(func(_ context.Context, _ actors.Message, m history.Message) error {
		beforeEach()
		history.Add(history.Handling{At: history.Now(), Listener: who.Name, Message: m})
		return nil
	}))
	var options []client.ListenOption
	if who.Grouped {
		options = append(options, client.Group("workers"))
	}
	persist(13, func() error { return l.Listen(ctx, who.Queue, options...) })
	who.At = history.Now()
	history.Add(who)
	go func() {
		if err := l.Serve(ctx); !errors.Is(err, client.ErrClosed) {
			complain(13, "listener %s has stopped: %v", who.Name, err)
		}
	}()
}
