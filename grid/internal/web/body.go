package web

import (
	"errors"
	"io"
	"net/http"
	"sync/atomic"
	"time"
)

const (
	// The unwanted rest of a body is read for up to discardTime, unless it pauses for discardPause.
	discardTime  = 30 * time.Second
	discardPause = 2 * time.Second
)

// body is a request's body that knows whether it has been read to its end.
type body struct {
	source io.Reader
	ended  atomic.Bool
}

func (b *body) Read(p []byte) (int, error) {
	n, err := b.source.Read(p)
	if errors.Is(err, io.EOF) {
		b.ended.Store(true)
	}
	return n, err
}

// discard reads the rest beside the writing of the response. Most clients read nothing until they have
// sent it all, and would get a broken pipe in place of their error. Wait also ends any other reader of the body.
func (b *body) discard(control *http.ResponseController) (wait func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		buffer := make([]byte, 64<<10)
		for began, err := time.Now(), error(nil); err == nil && time.Since(began) < discardTime; {
			_ = control.SetReadDeadline(time.Now().Add(discardPause))
			_, err = b.Read(buffer)
		}
		deadline := time.Now()
		if b.ended.Load() {
			deadline = time.Time{} // the connection may serve another request
		}
		_ = control.SetReadDeadline(deadline)
	}()
	return func() { <-done }
}
