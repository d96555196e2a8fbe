package messages

import (
	"context"
	"time"
)

// Backoff is the pause after a number of failures in a row: first, doubled each time, up to limit.
func Backoff(first, limit time.Duration, failures uint32) time.Duration {
	return min(first<<min(failures-1, 20), limit)
}

// Sleep is the pause of a loop that tries again. It reports whether ctx has lasted through it.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// Wake has the loop that waits on a channel with room for one signal go round again. It never blocks.
func Wake(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
