package messages

import "time"

const (
	// PartBytes is where a sender starts a new part.
	PartBytes = 64 << 10
	// sequenceWindow is how many bytes may be on their way to one shard.
	sequenceWindow = 4 * PartBytes
	// queueWindow is that for a shard of queues. Keys spread over all shards, but a queue has only its own.
	queueWindow = 64 * PartBytes

	// ResendPause is how long a sender waits after a refusal or a Resend.
	ResendPause = 20 * time.Millisecond
	// LongPause is that after a refusal with a cause, which lasts.
	LongPause = 500 * time.Millisecond
	// RowLife is how long a shard remembers a silent client, and an idempotency key.
	RowLife = 24 * time.Hour
)

// Sequence is one sender's unacknowledged parts for one shard. Clients and
// shards use it alike. The zero value has sent nothing.
type Sequence struct {
	Acked uint64
	Parts []*Part // numbered from Acked+1
	// Repeated is set once a part has been sent twice, so that a copy may still be under way.
	Repeated bool

	sent, sentBytes int
	refused         bool
	watched         uint64 // the oldest open part at the last Stalled
}

// Last is the number of the latest part.
func (q *Sequence) Last() uint64 { return q.Acked + uint64(len(q.Parts)) }

// Push numbers a part and keeps it.
func (q *Sequence) Push(part *Part) {
	part.Number = q.Last() + 1
	q.Parts = append(q.Parts, part)
}

// Ack drops the parts up to number, after calling done for each.
func (q *Sequence) Ack(number uint64, done func(*Part)) {
	for ; q.Acked < number && len(q.Parts) > 0; q.Acked++ {
		part := q.Parts[0]
		q.Parts[0], q.Parts = nil, q.Parts[1:]
		if q.sent > 0 {
			q.sent--
			q.sentBytes -= len(part.Packed)
		}
		done(part)
	}
}

// Send appends the parts up to number limit that the window has room for.
func (q *Sequence) Send(parts []*Part, limit uint64) []*Part {
	window := sequenceWindow
	if len(q.Parts) > 0 && ShardType(q.Parts[0].Shard) == queueType {
		window = queueWindow
	}
	for !q.refused && q.sent < len(q.Parts) && q.sentBytes < window && q.Parts[q.sent].Number <= limit {
		p := q.Parts[q.sent]
		q.sent++
		q.sentBytes += len(p.Packed)
		parts = append(parts, &Part{Shard: p.Shard, Sender: p.Sender, Number: p.Number, Acked: q.Acked, Origin: p.Origin, Packed: p.Packed})
	}
	return parts
}

// UnderWay reports whether any part has been sent and not acknowledged since the last Rewind.
func (q *Sequence) UnderWay() bool { return q.sent > 0 }

// Refuse stops sending until Rewind.
func (q *Sequence) Refuse() { q.refused = true }

// Rewind starts again from the first unacknowledged part: if it was refused,
// or in any case if all is set. It reports whether it did.
func (q *Sequence) Rewind(all bool) bool {
	if !all && !q.refused {
		return false
	}
	q.Repeated = q.Repeated || q.sent > 0
	q.sent, q.sentBytes, q.refused = 0, 0, false
	return len(q.Parts) > 0
}

// Stalled reports whether the same part has been the oldest since the last call.
// Losses are announced, so a sender asks only now and then, as a last resort.
func (q *Sequence) Stalled() bool {
	earlier := q.watched
	if q.watched = 0; len(q.Parts) > 0 {
		q.watched = q.Acked + 1
	}
	return earlier != 0 && earlier == q.watched
}

// Refusal tells the sender of parts to try them again soon.
func Refusal(part *Part) *Ack { return &Ack{Shard: part.Shard, Sender: part.Sender, Refused: true} }

// Because adds a cause, if there is one, to a refusal.
func (a *Ack) Because(cause *Error) *Ack {
	a.Cause = cause
	return a
}
