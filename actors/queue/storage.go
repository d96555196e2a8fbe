package queue

import (
	"errors"
	"time"

	"github.com/actorgrid/actorgrid/actors/shelf"
	"github.com/actorgrid/actorgrid/messages"
)

// The kinds of key. They are part of the stored format.
const (
	rowKey      = 'r' // by sender
	lettersKey  = 'l'
	queueKey    = 'q' // a StoredQueue, by its ID
	shelvesKey  = 's' // a queue's shelves, by its ID, and then one of:
	payloadsKey = 'p'
	waitingKey  = 'w'
	requestsKey = 'r'
	pendingKey  = 'c' // by the copy's ID
)

// flush writes all that has changed. Rows that only live messages have moved go with whatever else is written.
func (s *shard) flush() {
	var changes shelf.Changes
	for q := range s.dirty {
		q.flush(&changes)
	}
	for sender := range s.dirtyRows {
		key := shelf.Key(nil, rowKey, int64(sender))
		if r := s.rows[sender]; r != nil {
			changes.Atomic = append(changes.Atomic, shelf.Put(key, r.Row))
		} else {
			changes.Atomic = append(changes.Atomic, &messages.Cell{Key: key, Change: messages.Cell_DELETE})
		}
	}
	letters, waiting := s.letters.Flush(&changes), s.waiting
	clear(s.dirty)
	clear(s.dirtyRows)
	s.writing, s.waiting = true, nil
	s.write(changes, func() {
		s.writing = false
		for _, box := range letters {
			box.Forget()
		}
		for _, do := range waiting {
			do()
		}
	})
}

func (q *queue) flush(changes *shelf.Changes) {
	q.payloads.Flush(changes)
	for holder := range q.holders {
		holder.Flush(changes)
	}
	for _, retired := range q.retired {
		retired.Flush(changes)
	}
	key := shelf.Key(nil, queueKey, q.id)
	switch {
	case q.empty() && q.saved:
		changes.Atomic = append(changes.Atomic, &messages.Cell{Key: key, Change: messages.Cell_DELETE})
	case !q.empty() && (q.changed || !q.saved):
		stored := &messages.StoredQueue{Id: q.id, Name: q.name}
		for _, c := range q.copies {
			entry := &messages.StoredQueue_Copy{Id: c.id, Group: c.group, Exclusive: c.exclusive}
			for _, l := range c.listeners {
				entry.Listeners = append(entry.Listeners, l.id)
			}
			stored.Copies = append(stored.Copies, entry)
		}
		changes.Atomic = append(changes.Atomic, shelf.Put(key, stored))
	}
	q.saved, q.changed, q.retired = !q.empty(), false, nil
}

// load reads the shard's index. It uses nothing that the shard shares, so it can run on any goroutine.
func (s *shard) load(now time.Time) error {
	var queues []*messages.StoredQueue
	err := errors.Join(
		s.store.Scan([]byte{queueKey}, func(_, value []byte) error {
			queues = append(queues, &messages.StoredQueue{})
			return queues[len(queues)-1].UnmarshalVTUnsafe(value)
		}),
		s.store.Scan([]byte{rowKey}, func(_, value []byte) error {
			r := &row{Row: &messages.Row{}}
			err := r.UnmarshalVTUnsafe(value)
			s.rows[r.Sender] = r
			return err
		}),
		s.letters.Load(s.store))
	for box := range s.letters.From(0) {
		s.weighLetter(box, 1)
	}
	for _, stored := range queues {
		if err == nil {
			err = s.newQueue(stored.Id, stored.Name, now).load(stored, now)
		}
	}
	return err
}

func (q *queue) load(stored *messages.StoredQueue, now time.Time) error {
	s := q.shard
	for _, entry := range stored.Copies {
		c := &copyOf{id: entry.Id, group: entry.Group, exclusive: entry.Exclusive, pending: q.newShelf(pendingKey, entry.Id)}
		for _, id := range entry.Listeners {
			s.listeners[id] = &listener{id: id, queue: q, copy: c, heard: now, last: &messages.Poll{}}
			c.listeners = append(c.listeners, s.listeners[id])
		}
		q.copies = append(q.copies, c)
	}
	err := q.payloads.Load(s.store)
	for holder := range q.holders {
		err = errors.Join(err, holder.Load(s.store))
	}
	for box := range q.payloads.From(0) {
		q.noteExpiry(box)
	}
	for _, c := range q.copies {
		for label := range c.pending.From(0) {
			q.offer(c, label)
		}
	}
	q.saved = true
	s.stir(q)
	return err
}

// cacheBytes of the latest payloads stay in memory, so that listeners who keep up never wait for the disk.
const cacheBytes = 32 << 20

type cache struct {
	boxes []*shelf.Box
	bytes int64
}

func (c *cache) keep(box *shelf.Box) {
	c.boxes, c.bytes = append(c.boxes, box), c.bytes+box.Weight()
	for len(c.boxes) > 0 && (c.bytes > cacheBytes || len(c.boxes[0].Kept) == 0) {
		c.boxes[0].Forget()
		c.bytes -= c.boxes[0].Weight()
		c.boxes[0], c.boxes = nil, c.boxes[1:]
	}
}
