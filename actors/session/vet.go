package session

import (
	"cmp"
	"context"
	"slices"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/actorgrid/actorgrid/actors/slots"
	"github.com/actorgrid/actorgrid/cluster/gossip"
	"github.com/actorgrid/actorgrid/cluster/transport"
	"github.com/actorgrid/actorgrid/messages"
)

// Vet says why some JSON fits no version of a service. Only a worker has the types, so it asks one for each
// version, this node's if it can. If one cannot tell, the JSON passes: a session's own errors are still to come.
func (c *Config) Vet(ctx context.Context, question *messages.Vet) (misfit error) {
	if len(question.Json) > messages.MaxPayloadSetting { // no frame could carry it
		return nil
	}
	members := slices.Clone(c.View().Alive)
	if self := slices.IndexFunc(members, func(m gossip.Member) bool { return m.ID == c.Node }); self > 0 {
		members[0], members[self] = members[self], members[0]
	}
	asked := map[string]bool{}
	for _, m := range members {
		hosted := messages.Named(m.Services, question.Service)
		if hosted == nil || asked[hosted.Version] {
			continue
		}
		asked[hosted.Version] = true
		answer, err := transport.Ask[*messages.Vetted](ctx, c.Network, actor.NewPID(c.Network.Connect(m.ID, m.Address), slots.ID), question)
		if err != nil || answer.Unknown || answer.Error == nil {
			return ctx.Err()
		}
		misfit = cmp.Or(misfit, answer.Error.Err())
	}
	return misfit
}
