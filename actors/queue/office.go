package queue

import (
	"context"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/hashicorp/go-hclog"

	"github.com/actorgrid/actorgrid/actors/shelf"
	"github.com/actorgrid/actorgrid/cluster/journal"
	"github.com/actorgrid/actorgrid/cluster/transport"
	"github.com/actorgrid/actorgrid/messages"
)

// ID is the office's name on every node. Only the node's router speaks to it.
const ID = "queues"

const (
	tickInterval = 250 * time.Millisecond
	// surveyInterval is how often the office asks whether the sessions of its idle queues still exist.
	surveyInterval = messages.ClientGrace / 2
)

// Config is what the office needs from its node.
type Config struct {
	Node, Name string
	Journal    *journal.Journal
	// Limit is the bytes of stored messages that may wait for one listener or group.
	Limit int64
	// LetterLimit is the bytes of a queue's dead letters at which it takes no more.
	LetterLimit int64
	// Sessions lists those of the whole grid. It blocks.
	Sessions func() *messages.Sessions
	Log      hclog.Logger
	// Running counts the office's goroutines, so that a node can wait for them to end.
	Running *sync.WaitGroup
}

// Signature is the native type that a node declares to the journal.
func Signature() *messages.ElementSignature {
	return &messages.ElementSignature{Name: messages.QueueShards, Native: true}
}

// Props describes the office.
func Props(config Config) *actor.Props {
	return transport.Props(func() actor.Actor {
		return &office{config: config, limit: config.Limit, letterLimit: config.LetterLimit, shards: map[uint64]*held{}}
	})
}

type office struct {
	surroundings
	config     Config
	custody    *journal.Custody
	post       func(message any)
	stop       context.CancelFunc
	shards     map[uint64]*held // those that are loaded
	surveyedAt time.Time
}

type held struct {
	*shard
	tenure *journal.Tenure
	closed bool // it is being handed over
}

// Messages that the office gets from its own node.
type (
	tick struct{}
	// continuation is work that another goroutine hands back, unless the shard is lost by then.
	continuation struct {
		*held
		do func()
	}
	surveyed struct{ *messages.Sessions }
)

func (o *office) Receive(ctx actor.Context) {
	o.now = time.Now()
	switch m := ctx.Message().(type) {
	case *messages.Events:
		o.receive(m)
	case *messages.Read:
		o.read(m)
	case continuation:
		if m.tenure.Context.Err() == nil {
			m.do()
			m.settle()
		}
	case tick:
		o.tick()
	case surveyed:
		o.retire(m.Sessions)
	case *actor.Started:
		o.post, o.custody, o.surveyedAt = transport.Poster(ctx), o.config.Journal.Custody(messages.QueueShards, o.config.Node), o.now
		var ticking context.Context
		ticking, o.stop = context.WithCancel(context.Background())
		o.config.Running.Go(func() { o.config.Journal.Watch(ticking, tickInterval, func() { o.post(tick{}) }) })
	case *actor.Stopping:
		o.stop()
		o.custody.Close()
	}
	for _, m := range o.out {
		ctx.Send(ctx.ActorSystem().NewLocalPID(messages.Elements), m)
	}
	clear(o.out)
	o.out = o.out[:0]
}

func (o *office) serving(id uint64) *held {
	if h := o.shards[id]; h != nil && !h.closed {
		return h
	}
	return nil
}

func (o *office) receive(m *messages.Events) {
	for _, part := range m.Parts {
		if h := o.serving(part.Shard); h != nil {
			h.receive(m.From, part)
		} else {
			o.acknowledge(m.From, messages.Refusal(part))
		}
	}
	for _, part := range m.Parts {
		if h := o.serving(part.Shard); h != nil {
			h.settle()
		}
	}
}

func (o *office) read(m *messages.Read) {
	refusal := &messages.Reading{To: m.From, Id: m.Id, Refused: true}
	room := int64(listBytes)
	for _, id := range m.Shards {
		h := o.serving(id)
		answer := &messages.Reading{To: m.From, Id: m.Id, Shards: []uint64{id}, Node: o.config.Name}
		switch {
		case h == nil:
			refusal.Shards = append(refusal.Shards, id)
		case m.Kind == messages.Read_LETTERS:
			room = h.listLetters(answer, room)
		case m.Kind == messages.Read_QUEUES:
			for _, q := range h.queues {
				if !q.empty() || q.expired+q.missed > 0 {
					answer.Queues = append(answer.Queues, q.status())
				}
			}
			o.out = append(o.out, answer)
		case m.Poll != nil && messages.CheckName("queue", m.Poll.Queue) == nil && messages.QueueShard(m.Poll.Queue) == id:
			h.poll(m)
			h.settle()
		}
	}
	if len(refusal.Shards) > 0 {
		o.out = append(o.out, refusal)
	}
}

func (o *office) tick() {
	lost, gained := o.custody.Follow()
	for _, tenure := range lost {
		delete(o.shards, tenure.Shard)
	}
	if len(gained) > 0 {
		o.config.Running.Go(func() {
			for _, tenure := range gained {
				o.load(tenure)
			}
		})
	}
	idleSessions := false
	for _, h := range o.shards {
		if h.closed {
			continue
		}
		h.tick()
		if h.settle(); h.tenure.Wanted() {
			h.handOver()
		}
		idleSessions = idleSessions || (o.now.Sub(o.surveyedAt) > surveyInterval && len(h.sessionQueues()) > 0)
	}
	if o.now.Sub(o.surveyedAt) > surveyInterval {
		if o.surveyedAt = o.now; idleSessions {
			go func() { o.post(surveyed{o.config.Sessions()}) }()
		}
	}
}

// handOver first writes what has gathered, and lets listeners have their live messages.
func (h *held) handOver() {
	h.closed = true
	h.afterCommit(func() {
		for _, q := range h.queues {
			q.release()
		}
		h.tenure.HandOver()
	})
	h.settle()
}

func (o *office) load(tenure *journal.Tenure) {
	h := &held{shard: newShard(&o.surroundings, tenure.Shard, tenure.Epoch, tenure), tenure: tenure}
	h.later = func(do func()) { o.post(continuation{h, do}) }
	h.write = func(changes shelf.Changes, done func()) {
		tenure.Write(changes.Bulk, changes.Atomic, func() { h.later(done) })
	}
	h.fail = func(cause error) {
		if tenure.Context.Err() == nil {
			o.config.Log.Error("a shard of queues fails and will be loaded again", "error", cause)
			time.AfterFunc(time.Second, tenure.HandOver)
		}
	}
	if err := h.load(time.Now()); err != nil {
		h.fail(err)
		return
	}
	h.later(func() { o.shards[tenure.Shard] = h })
}

func (s *shard) sessionQueues() (queues []*queue) {
	for name, q := range s.queues {
		if messages.QueueSession(name) != "" && !q.doomed {
			queues = append(queues, q)
		}
	}
	return queues
}

// retire dooms the queues of sessions that have been gone for longer than their clients take to rebuild them.
func (o *office) retire(list *messages.Sessions) {
	if len(list.Silent) > 0 || list.Shards < messages.KeyShards {
		return
	}
	living := map[string]bool{}
	for _, session := range list.Sessions {
		living[session.Id] = true
	}
	for _, h := range o.shards {
		for _, q := range h.sessionQueues() {
			switch {
			case living[messages.QueueSession(q.name)]:
				q.missingSince = time.Time{}
			case q.missingSince.IsZero():
				q.missingSince = o.now
			case o.now.Sub(q.missingSince) >= messages.ClientGrace:
				q.doomed = true
				h.stir(q)
			}
		}
	}
}
