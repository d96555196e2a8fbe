package slots

import (
	"github.com/asynkron/protoactor-go/actor"

	"github.com/actorgrid/actorgrid/messages"
)

// vetting passes questions about JSON to the worker, which needs no slot to answer them.
type vetting struct {
	last   uint64
	askers map[uint64]*actor.PID
}

func (a *poolActor) vet(ctx actor.Context, m *messages.Vet) {
	v := &a.vetting
	if v.askers == nil {
		v.askers = map[uint64]*actor.PID{}
	}
	v.last++
	v.askers[v.last] = ctx.Sender()
	a.ensureWorker().Control(&messages.Vet{Id: v.last, Service: m.Service, Update: m.Update, Json: m.Json})
}

func (v *vetting) answer(ctx actor.Context, m *messages.Vetted) {
	if asker := v.askers[m.Id]; asker != nil {
		delete(v.askers, m.Id)
		ctx.Send(asker, m)
	}
}

// abandon is for a worker that has ended.
func (v *vetting) abandon(ctx actor.Context) {
	for id := range v.askers {
		v.answer(ctx, &messages.Vetted{Id: id, Unknown: true})
	}
}
