package web

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"iter"
	"time"

	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/grid/internal/jsonl"
	"github.com/actorgrid/actorgrid/messages"
)

// sessionLife is how long a session lasts without a request.
const sessionLife = 10 * time.Minute

type session struct {
	*client.JSONSession
	service string
	durable bool
}

func (s *session) close() error { return s.Close(context.Background()) }

type sessionRequest struct {
	Service         string          `json:"service"`
	Common          json.RawMessage `json:"common"`
	Pinned          bool            `json:"pinned"`
	Durable         string          `json:"durable"`
	Priority        int             `json:"priority"`
	Weight          *int            `json:"weight"`
	Preempt         *duration       `json:"preempt"`
	Require         []string        `json:"require"`
	Timeout         duration        `json:"timeout"`
	Retries         int             `json:"retries"`
	RerunStragglers bool            `json:"rerun_stragglers"`
}

func (r *sessionRequest) options() []client.SessionOption {
	options := []client.SessionOption{
		client.Priority(r.Priority), client.Require(r.Require...), client.Timeout(time.Duration(r.Timeout)), client.Retries(r.Retries),
	}
	if r.Pinned {
		options = append(options, client.Pinned())
	}
	if r.Durable != "" {
		options = append(options, client.Durable(r.Durable))
	}
	if r.Weight != nil {
		options = append(options, client.Weight(*r.Weight))
	}
	if r.Preempt != nil {
		options = append(options, client.Preempt(time.Duration(*r.Preempt)))
	}
	if r.RerunStragglers {
		options = append(options, client.RerunStragglers())
	}
	return options
}

type opened struct {
	ID string `json:"id"`
}

func (s *Server) openSession(x *exchange) error {
	request, err := x.decode[sessionRequest](s.commonData())
	if err = cmp.Or(x.parameters(), err, s.commonData().check(request.Common)); err != nil {
		return err
	}
	if request.Service == "" {
		return errors.New(`name the service, as in {"service":"pricer"}`)
	}
	if err := s.config.Vet(x.ctx, &messages.Vet{Service: request.Service, Json: request.Common}); err != nil {
		return err
	}
	opening, err := client.OpenJSON(x.ctx, s.config.Clients.Shared, request.Service, request.Common, request.options()...)
	if err != nil {
		return err
	}
	id, err := s.sessions.add(&session{opening, request.Service, request.Durable != ""})
	return x.reply(opened{id}, err)
}

func (s *Server) closeSession(x *exchange) error {
	if err := x.parameters(); err != nil {
		return err
	}
	return x.reply(struct{}{}, s.sessions.remove(x.request.PathValue("session")))
}

func (s *Server) listSessions(x *exchange) error {
	sessions, err := s.config.Clients.Shared.Sessions(x.ctx)
	return x.reply(sessions, cmp.Or(x.parameters(), err))
}

func (s *Server) update(x *exchange) error {
	replace, err := x.flag("replace")
	if err = cmp.Or(x.parameters("replace"), err); err != nil {
		return err
	}
	open, done, err := s.sessions.use(x.request.PathValue("session"))
	if err != nil {
		return err
	}
	defer done()
	text, err := x.document(s.commonData())
	if err = cmp.Or(err, s.commonData().check(text)); err == nil {
		err = s.config.Vet(x.ctx, &messages.Vet{Service: open.service, Update: true, Json: text})
	}
	if err != nil {
		return err
	}
	change := open.Update
	if replace {
		change = open.Replace
	}
	version, err := change(x.ctx, text)
	return x.reply(struct {
		Version uint64 `json:"version"`
	}{version}, err)
}

func (s *Server) runTasks(x *exchange) error {
	unordered, err := x.flag("unordered")
	if err = cmp.Or(x.parameters("unordered"), err); err != nil {
		return err
	}
	open, done, err := s.sessions.use(x.request.PathValue("session"))
	if err != nil {
		return err
	}
	defer done()
	if open.durable {
		return s.storeTasks(x, open)
	}
	x.allowDuplex()
	input := newSpool(s.linesOf(x), s.config.Scratch)
	defer input.close()
	tasks, run := &jsonl.Tasks{Input: input}, open.Map
	if unordered {
		run = open.MapUnordered
	}
	return cmp.Or(x.streamResults(run(x.ctx, tasks.All), tasks), tasks.Err())
}

// storeTasks does not wait for results, which a broken connection would have collected and lost.
func (s *Server) storeTasks(x *exchange, open *session) error {
	count, err := jsonl.Each(s.linesOf(x), "tasks before it are submitted", func(text []byte) error {
		_, err := open.Submit(x.ctx, text)
		return err
	})
	return x.reply(struct {
		Stored int `json:"stored"`
	}{count}, cmp.Or(open.Flush(x.ctx), err)) // a bad line's error says that those before it are stored
}

func (x *exchange) streamResults(results iter.Seq2[client.Result[[]byte], error], tasks *jsonl.Tasks) error {
	writer := jsonl.Results{Tasks: tasks}
	for r, failure := range results {
		text, err := writer.Encode(r, failure)
		if err == nil {
			err = x.line(text)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Server) results(x *exchange) error {
	if err := x.parameters(); err != nil {
		return err
	}
	return x.streamResults(s.config.Clients.Shared.ResultsJSON(x.ctx, x.request.PathValue("name")), nil)
}

func (s *Server) discardResults(x *exchange) error {
	if err := x.parameters(); err != nil {
		return err
	}
	return x.reply(struct{}{}, s.config.Clients.Shared.CancelSession(x.ctx, x.request.PathValue("name")))
}
