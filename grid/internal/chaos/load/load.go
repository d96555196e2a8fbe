//go:build linux

// Package load is the work that a fault campaign keeps a grid busy with: what
// the nodes host, and clients that record what they do and see. It uses only the public API.
package load

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/grid/internal/chaos/history"
)

// step is one round of a client's work. It reports whether the round went through.
type step func(ctx context.Context) bool

// Role is a kind of client program.
type Role struct {
	Name string
	// Listens says that it must outlive the others, to get all that they have posted.
	Listens bool
	loops   func(ctx context.Context, c *client.Client) []loop
}

type loop struct {
	rest time.Duration
	step step
}

// Roles are the clients of a campaign. The last one is never killed.
var Roles = []Role{
	{Name: "sessions", loops: plainSessions},
	{Name: "durable", loops: durableSessions},
	{Name: "elements1", loops: elements},
	{Name: "elements2", loops: elements},
	{Name: "poster", loops: poster},
	{Name: "listener1", Listens: true, loops: listener},
	{Name: "listener2", Listens: true, loops: listener},
	{Name: "stuck", Listens: true, loops: stuckListener},
}

// Run is a client program. It ends its rounds when its standard input is closed.
func (r Role) Run(addresses string) {
	ctx := context.Background()
	var c *client.Client
	persist(0, func() (err error) {
		c, err = client.Dial(ctx, addresses)
		return err
	})
	stop := make(chan struct{})
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		close(stop)
	}()

	loops := r.loops(ctx, c)
	began := make([]history.Time, len(loops)) // each loop's last round that went through
	var mu sync.Mutex
	var running sync.WaitGroup
	for at, l := range loops {
		running.Go(func() {
			for {
				if now := history.Now(); l.step(ctx) {
					mu.Lock()
					began[at] = now
					r.noteProgress(began)
					mu.Unlock()
				}
				select {
				case <-stop:
					return
				case <-time.After(l.rest):
				}
			}
		})
	}
	running.Wait()
	allowed(0, c.Close())
}

func (r Role) progressFile() string {
	return filepath.Join(os.Getenv(history.FolderVariable), r.Name+".progress")
}

func (r Role) noteProgress(began []history.Time) {
	text := ""
	for _, at := range began {
		text += fmt.Sprintf("%020d\n", at)
	}
	file, err := os.OpenFile(r.progressFile(), os.O_WRONLY|os.O_CREATE, 0o600) // not emptied first, since it may be read at any time
	if err == nil {
		_, err = file.WriteString(text)
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		panic(err)
	}
}

// Behind says which of the client's loops has not got through a round that began after a time.
func (r Role) Behind(since history.Time) error {
	text, err := os.ReadFile(r.progressFile())
	if err != nil || len(text) == 0 {
		return fmt.Errorf("client %s has made no progress", r.Name)
	}
	for at, line := range strings.Fields(string(text)) {
		if began, _ := strconv.ParseInt(line, 10, 64); history.Time(began) < since {
			return fmt.Errorf("loop %d of client %s has made no progress", at, r.Name)
		}
	}
	return nil
}

// allowed records an error that is not one of those which a fault may cause. It reports whether there was none at all.
func allowed(promise int, err error) (succeeded bool) {
	if err != nil && !errors.Is(err, client.ErrNoQuorum) && !errors.Is(err, client.ErrUnreachable) {
		complain(promise, "%v", err)
	}
	return err == nil
}

func complain(promise int, format string, args ...any) {
	history.Add(history.Trouble{At: history.Now(), Promise: promise, What: "client " + history.Process + ": " + fmt.Sprintf(format, args...)})
}

func persist(promise int, try func() error) {
	for !allowed(promise, try()) {
		time.Sleep(100 * time.Millisecond)
	}
}
