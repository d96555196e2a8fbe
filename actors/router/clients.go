package router

import (
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actorgrid/actorgrid/messages"
)

// settleWait is how long a client that asks for the layout may wait for nodes that have only just joined.
const settleWait = 3 * time.Second

// audience is the clients that the router keeps told of the layout.
type audience struct {
	clients map[string]*actor.PID // by address
	asking  []question
	trouble string // as they were last told
}

type question struct {
	client  *actor.PID
	request uint64
	asked   time.Time
}

func (r *router) subscribe(ctx actor.Context, m *messages.GetLayout) {
	client := ctx.Sender()
	if r.clients[client.Address] == nil {
		r.clients[client.Address] = client
		ctx.Watch(client)
	}
	r.asking = append(r.asking, question{client, m.Request, time.Now()})
	r.tellClients(ctx, false)
}

func (r *router) tellClients(ctx actor.Context, tableChanged bool) {
	if len(r.clients) == 0 {
		r.asking = nil
		return
	}
	trouble := messages.ToError(r.config.Journal.Trouble())
	// A table without this run of the node is one that the journal is still replaying.
	var table *messages.Table
	if r.table.Hosting(r.config.Node) {
		table = r.table
	}
	if tableChanged || trouble.GetMessage() != r.trouble {
		r.trouble = trouble.GetMessage()
		for _, client := range r.clients {
			ctx.Request(client, &messages.Layout{Table: table, Trouble: trouble, Grid: r.config.Journal.Grid()})
		}
	}
	r.asking = slices.DeleteFunc(r.asking, func(q question) bool {
		if trouble == nil && !r.settled() && time.Since(q.asked) < settleWait {
			return false
		}
		ctx.Request(q.client, &messages.Layout{Request: q.request, Table: table, Trouble: trouble, Grid: r.config.Journal.Grid()})
		return true
	})
}

// settled reports whether every node that has joined has its shards, so that
// a client which has seen a node in the status also finds its PE types.
func (r *router) settled() bool {
	hosted := r.table.HostedNodes()
	for _, m := range r.config.View().Alive {
		if !hosted[m.ID] {
			return false
		}
	}
	return !r.table.Moving()
}
