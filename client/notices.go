package client

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/actors/hosting"
	"github.com/actorgrid/actorgrid/actors/wire"
	"github.com/actorgrid/actorgrid/messages"
)

const (
	// noticeGap keeps a session of many short calls from posting a notice for each.
	noticeGap = 100 * time.Millisecond
	// noticeLife keeps those that nobody listens for from filling the queue.
	noticeLife = time.Hour
)

// Queues names a session's own queues, which end with it.
type Queues struct {
	// Client is for messages to the program that opened the session, and has its notices.
	Client string
	// Instances is for messages to the session's instances, which listen from their enter.
	Instances string
}

func queuesOf(session, origin string) Queues {
	return Queues{
		Client:    messages.SessionQueues + session + messages.ClientQueue,
		Instances: messages.SessionQueues + cmp.Or(origin, session) + messages.InstancesQueue,
	}
}

func inboxOf(session string, task int64) string {
	return messages.SessionQueues + session + "/task/" + strconv.FormatInt(task, 10)
}

// TaskInfo says where a task is in its session.
type TaskInfo struct {
	Session string // its ID
	Index   int64  // in the session; -1 in enter and Update
	Attempt int    // from 1
	Node    string
	Inbox   string // the queue for this task alone
	// Queues are those of the task's own session. So in a nested one, Client is the queue to the parent task.
	Queues Queues
}

// Task describes the task that ctx belongs to. In enter and Update it has no Inbox, and with any other context it is zero.
func Task(ctx context.Context) TaskInfo {
	running := hosting.RunningIn(ctx)
	if running == nil {
		return TaskInfo{}
	}
	task := running.Situation()
	if task.Session == "" {
		return TaskInfo{Session: task.Origin, Index: -1, Node: task.Hire.Node, Queues: queuesOf(task.Origin, "")}
	}
	return TaskInfo{
		Session: task.Session, Index: task.Index, Attempt: task.Attempt, Node: task.Hire.Node,
		Inbox: inboxOf(task.Session, task.Index), Queues: queuesOf(task.Session, task.Policy.Origin),
	}
}

// Queue is the task's inbox. A message for a task that has not started waits there.
func (f *Future[Out]) Queue() string {
	d := f.delegate
	d.mu.Lock()
	defer d.mu.Unlock()
	d.useQueues()
	return inboxOf(d.open.Session, f.index)
}

// Queues names the session's queues. From the first call on, its notices are
// posted to the Client one, starting with how it stands. The queues need a quorum, as any do.
func (s *Session[U, In, Out]) Queues() Queues {
	d := s.delegate
	d.mu.Lock()
	defer d.mu.Unlock()
	d.useQueues()
	if !d.noticing && d.ctx.Err() == nil {
		d.noticing = true
		d.notice("opened", actors.Session, nil)
		if d.timedOut != nil {
			d.notice("timed out", actors.Failure, d.timedOut)
		}
		d.noticeCompletion()
	}
	return queuesOf(d.open.Session, d.open.Policy.GetOrigin())
}

// notices is the part of a delegate that tells of the session. The delegate's lock guards it.
type notices struct {
	usesQueues, noticing bool
	noticer              messages.Batcher
	news                 []news
	retire               bool
	completed            int64 // the tasks that there were when it last had none open
	feeding              int   // loops of Map that may submit more
	timedOut             error // the last such failure
}

type news struct {
	actors.Notice
	flag actors.Flags
}

func (d *delegate) useQueues() {
	if !d.usesQueues {
		d.usesQueues, d.noticer.Drain = true, d.postNotices
	}
}

// notice replaces an earlier one of the same event that has not left yet.
func (d *delegate) notice(event string, flag actors.Flags, cause error) {
	if !d.noticing {
		return
	}
	n := actors.Notice{Session: d.open.Session, Event: event, Submitted: d.gathering.End(), Done: d.done, Failed: d.failures}
	if cause != nil {
		n.Error = cause.Error()
	}
	d.news = append(slices.DeleteFunc(d.news, func(earlier news) bool { return earlier.Event == event }), news{n, flag})
	d.noticer.Soon()
}

func (d *delegate) noticeCompletion() {
	if submitted := d.gathering.End(); d.noticing && d.feeding == 0 && submitted > d.completed && submitted == d.done+d.failures {
		d.completed = submitted
		d.notice("completed", actors.Response, nil)
	}
}

func (d *delegate) countFeeding(change int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.feeding += change
	d.noticeCompletion()
}

func (d *delegate) noticeFailure(results *messages.Span) {
	if err := results.Error.Err(); results.Retryable && errors.Is(err, context.DeadlineExceeded) {
		d.timedOut = err
		d.notice("timed out", actors.Failure, err)
	}
}

// noticeEnd also lets the queues go, unless the session is durable and lives on.
func (d *delegate) noticeEnd(cause error) {
	if errors.Is(cause, errSessionClosed) || errors.Is(cause, errClientClosed) {
		d.notice("closed", actors.Session, nil)
	} else {
		d.notice("failed", actors.Failure, cause)
	}
	d.retire = d.durable == nil || d.durable.closing.GetFate() == messages.Close_DISCARD
	if d.retire && d.usesQueues {
		d.noticer.Soon()
	}
}

var expiringNotices = actors.Notices.Expiring(noticeLife)

// postNotices does its best. If the client has closed, the grid finds by itself that the session is gone.
func (d *delegate) postNotices(bool) bool {
	d.mu.Lock()
	all, retire, session := d.news, d.retire, d.open.Session
	d.news, d.retire = nil, false
	d.mu.Unlock()
	s, err := d.client.root().sender()
	if err != nil {
		return true
	}
	queue := queuesOf(session, "").Client
	for _, n := range all {
		envelope := wire.Notice(expiringNotices, queue, n.Notice, n.flag)
		_, _ = s.post(s.ctx, outgoing{queue: queue, envelope: envelope, tag: attended})
	}
	if retire {
		_ = s.enqueue(s.ctx, func() error {
			s.deliver(messages.QueueShard(queue), messages.Retire, 0, session, nil)
			return nil
		})
	}
	messages.Sleep(d.ctx, noticeGap)
	return true
}

// root is the client that owns the connections.
func (c *Client) root() *Client { return cmp.Or(c.worker, c) }
