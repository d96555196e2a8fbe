package worker

import (
	"bytes"
	"context"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/actorgrid/actorgrid/actors/hosting"
	"github.com/actorgrid/actorgrid/cluster/blobs"
	"github.com/actorgrid/actorgrid/messages"
)

// instance is a warm instance. The slot pool never lets a Prepare overlap
// other work on it; the lock only orders their memory.
type instance struct {
	id      uint64
	service string
	ctx     context.Context // ends when it leaves
	scope   *scope
	busy    sync.WaitGroup
	// preparing is set from the start of a Prepare until it ends, or has said that it waits.
	preparing bool
	saying    sync.Mutex // guards it, and orders what is said

	mu      sync.RWMutex
	entered hosting.Entered
	// exit ends the context that entered was given.
	exit  context.CancelFunc
	large bool // its common data is worth a garbage collection
	commonData
}

// commonData is what an instance has been given, which its tasks' forks start from.
type commonData struct {
	common  *messages.Data
	updates []*messages.Update
	version uint64
}

func (w *worker) prepare(m *messages.Prepare) {
	i := w.instances[m.Instance]
	if i == nil {
		i = &instance{id: m.Instance, service: m.Service, scope: w.newScope(context.Background(), nil, hosting.Situation{Origin: m.Session})}
		i.scope.instance = i
		i.ctx = context.WithValue(i.scope.ctx, hosting.RunningKey{}, i.scope)
		w.mu.Lock()
		w.instances[m.Instance] = i
		w.mu.Unlock()
	}
	i.saying.Lock()
	i.preparing = true
	i.saying.Unlock()
	i.busy.Go(func() {
		i.mu.Lock()
		answer := &messages.Prepared{Instance: m.Instance}
		answer.Error = w.advance(i, m, answer)
		answer.Version = i.version
		i.mu.Unlock()
		w.tell(i, answer)
	})
}

// tell passes on the end of a Prepare, and the first of its waits.
func (w *worker) tell(i *instance, news *messages.Prepared) {
	i.saying.Lock()
	defer i.saying.Unlock()
	if i.preparing || !news.Waits {
		i.preparing = false
		w.control.Send(messages.Frame{Body: news})
	}
}

// advance leaves i.version at the version that it reached or failed at.
func (w *worker) advance(i *instance, m *messages.Prepare, answer *messages.Prepared) *messages.Error {
	step := func(what string, f func(context.Context) error) *messages.Error {
		failure := guarded(i.ctx, f)
		if failure != nil {
			failure.Message = fmt.Sprintf("%s of service %q: %s", what, i.service, failure.Message)
		}
		return failure
	}

	// Read first: a replacement may free an update's blob while enter runs.
	payloads := make([][]byte, len(m.Updates))
	for n, update := range m.Updates {
		var err error
		payloads[n], err = w.read(update.Data, answer)
		if err != nil && i.entered != nil {
			return nil // it stays warm, as it was
		}
		if err != nil {
			return answer.ReadError
		}
	}

	if m.Common != nil {
		i.commonData = commonData{common: m.Common}
		rewound := false
		if i.entered != nil {
			if failure := step("Reset", func(ctx context.Context) (err error) {
				rewound, err = i.entered.Reset(ctx)
				return err
			}); failure != nil {
				return failure
			}
		}
		if !rewound {
			w.close(i)
			began := time.Now()
			if failure := step("enter", func(ctx context.Context) error { return w.enter(ctx, i, m, answer) }); failure != nil {
				return failure
			}
			answer.EnterNanos = max(int64(time.Since(began)), 1)
		}
	}
	if len(m.Updates) == 0 {
		return nil
	}
	i.updates = append(i.updates, m.Updates...)
	return step("Update", func(ctx context.Context) error {
		for n, update := range m.Updates {
			i.version = update.Version
			if err := i.entered.Update(ctx, payloads[n]); err != nil {
				return fmt.Errorf("version %d: %w", update.Version, err)
			}
		}
		return nil
	})
}

func (w *worker) enter(ctx context.Context, i *instance, m *messages.Prepare, answer *messages.Prepared) error {
	hosted := w.registry.Services[i.service]
	if hosted == nil {
		return fmt.Errorf("%w: the worker lacks it; a node program must define the same services every time it starts", messages.ErrNotFound)
	}
	payload, err := w.read(m.Common, answer)
	if err != nil {
		return err
	}
	i.large = len(payload) >= 16<<20
	ctx, i.exit = context.WithCancel(ctx)
	i.entered, err = hosted.Enter(ctx, payload, m.Format)
	return err
}

// read returns a private copy, so an instance may change its common data and still be entered anew.
func (w *worker) read(data *messages.Data, answer *messages.Prepared) ([]byte, error) {
	if data.GetBlob() == nil {
		return bytes.Clone(data.GetInline()), nil
	}
	content, err := blobs.Read(w.dir, data.Blob)
	if err != nil {
		answer.Unreadable, answer.ReadError = blobs.ID(data.Blob), messages.ToError(err)
	}
	return content, err
}

// occupy keeps an instance from closing until busy.Done. It returns nil if Leave has come first.
func (w *worker) occupy(id uint64) *instance {
	w.mu.Lock()
	defer w.mu.Unlock()
	i := w.instances[id]
	if i != nil {
		i.busy.Add(1)
	}
	return i
}

// leave cancels an instance's work, and closes it once that has ended.
func (w *worker) leave(id uint64) {
	w.mu.Lock()
	i := w.instances[id]
	delete(w.instances, id)
	w.mu.Unlock()
	i.scope.cancel()
	w.leaving.Go(func() {
		i.busy.Wait()
		w.close(i)
		if err := i.scope.end(); err != nil {
			w.log.Warn("an instance's client failed to close", "service", i.service, "error", err)
		}
		messages.Wake(w.left)
	})
}

func (w *worker) close(i *instance) {
	if i.entered == nil {
		return
	}
	i.exit()
	if failure := guarded(i.ctx, func(context.Context) error { return i.entered.Close() }); failure != nil {
		w.log.Warn("an instance failed to close", "service", i.service, "error", failure.Message)
	}
	i.entered = nil
	if i.large { // an idle worker might not collect it for minutes
		runtime.GC()
	}
}
