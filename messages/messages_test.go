package messages

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"pgregory.net/rapid"
)

func TestEveryInstanceReachesTheSameUpdates(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var history History
		states := [][]uint64{nil} // the updates that each version stands for
		for i, replace := range rapid.SliceOf(rapid.Bool()).Draw(t, "replace") {
			version, state := uint64(i+1), states[i]
			if replace {
				state = nil
			}
			states = append(states, append(slices.Clone(state), version))
			if err := history.Add(&Update{Version: version, Replace: replace, Data: &Data{Inline: []byte{1}}}); err != nil {
				t.Fatal(err)
			}
			history.Advance(rapid.Uint64Range(0, version).Draw(t, "advance"))
			want := states[history.Version()]
			if waiting := int(version - history.Version()); history.Bytes() != int64(len(want)+waiting) {
				t.Fatalf("holds %d updates for %v and %d waiting", history.Bytes(), want, waiting)
			}

			for from, state := range states {
				updates, rewind := history.Since(uint64(from))
				state = slices.Clone(state)
				if rewind {
					state = nil
				}
				for _, update := range updates {
					state = append(state, update.Version)
				}
				if !slices.Equal(state, want) {
					t.Fatalf("from version %d an instance reaches %v, want %v", from, state, want)
				}
			}
		}
	})
}

func TestHistoryRefusesAGap(t *testing.T) {
	if err := new(History).Add(&Update{Version: 2}); !errors.Is(err, ErrMalformed) {
		t.Errorf("got %v", err)
	}
}

func TestSentinelsMatchAfterTwoHops(t *testing.T) {
	sent := fmt.Errorf("pricing: %w", errors.Join(Sentinel("no quote"), context.Canceled, &fs.PathError{Err: fs.ErrNotExist}))
	got := ToError(fmt.Errorf("relayed: %w", ToError(sent).Err())).Err()
	if got.Error() != "relayed: "+sent.Error() {
		t.Errorf("the text became %q", got)
	}
	for _, want := range []error{Sentinel("no quote"), context.Canceled, fs.ErrNotExist} {
		if !errors.Is(got, want) {
			t.Errorf("it no longer is %v", want)
		}
	}
	for _, other := range []error{ErrLimit, context.DeadlineExceeded, errors.New("no quote"), Sentinel(context.Canceled.Error())} {
		if errors.Is(got, other) {
			t.Errorf("it has become %v", other)
		}
	}
}

func FuzzReadFrame(f *testing.F) {
	for _, kind := range kinds {
		f.Add(Frame{Target: "to", Sender: "from", Body: reflect.New(kind).Interface().(Message)}.Append(nil))
	}
	f.Add(Frame{Body: &Tasks{Spans: []*Span{spanOf(1, 3)}}}.Append(nil))
	f.Add([]byte("GET / HTTP/1.1\r\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		frame, err := ReadFrame(bytes.NewReader(data), 1<<16)
		if err != nil {
			return
		}
		again, err := ReadFrame(bytes.NewReader(frame.Append(nil)), MaxFrame)
		if err != nil || again.Target != frame.Target || again.Sender != frame.Sender || reflect.TypeOf(again.Body) != reflect.TypeOf(frame.Body) {
			t.Errorf("%+v came back as %+v, %v", frame, again, err)
		}
	})
}

func TestBatcherSendsAtOnceWhenIdleAndGathersWhenBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			mu      sync.Mutex
			queued  int
			batches []int
		)
		release := make(chan struct{})
		batcher := &Batcher{Drain: func(borrowed bool) bool {
			mu.Lock()
			batches, queued = append(batches, queued), 0
			mu.Unlock()
			if !borrowed {
				<-release
			}
			return true
		}}
		add := func(wake func()) {
			mu.Lock()
			queued++
			mu.Unlock()
			wake()
		}

		add(batcher.Now)
		if len(batches) != 1 {
			t.Fatal("Now returned before an idle batcher had drained")
		}
		add(batcher.Soon)
		synctest.Wait()
		for range 100 {
			add(batcher.Now)
		}
		close(release)
		synctest.Wait()
		if !slices.Equal(batches, []int{1, 1, 100}) {
			t.Errorf("batches of %v", batches)
		}
	})
}
