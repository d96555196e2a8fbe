package monitor

import (
	"context"

	"github.com/actorgrid/actorgrid/actors/router"
	"github.com/actorgrid/actorgrid/actors/slots"
	"github.com/actorgrid/actorgrid/messages"
)

// Inspect describes this node. If a part does not answer in time, the node lists itself as silent.
func (m *Monitor) Inspect(request *messages.Inspect) *messages.Inspection {
	ctx, cancel := context.WithTimeout(m.ctx, patience/2)
	defer cancel()
	system := m.node.Network.System
	use, census := make(chan *messages.SlotUse, 1), make(chan *messages.Census, 1)
	system.Root.Send(system.NewLocalPID(slots.ID), slots.Inquiry{Rows: int(min(request.Rows, timelineRows)), Answer: use})
	system.Root.Send(system.NewLocalPID(messages.Elements), router.Inquiry{Answer: census})
	inspection := &messages.Inspection{
		Sessions: m.node.Directory.List(ctx, ""), Past: m.node.Directory.Logbook.Recollect(), Replica: m.journal.Replica(),
		Slots: receive(ctx, use), Census: receive(ctx, census),
	}
	if ctx.Err() != nil {
		inspection.Sessions.Silent = []string{m.node.Name}
	}
	if adapter := m.adapter.Load(); adapter != nil {
		inspection.S4Events, inspection.S4Rejected = adapter.Events.Load(), adapter.Rejected.Load()
	}
	return inspection
}

func receive[T any](ctx context.Context, answers <-chan *T) *T {
	select {
	case answer := <-answers:
		return answer
	case <-ctx.Done():
		return nil
	}
}
