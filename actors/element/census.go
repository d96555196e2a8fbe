package element

import "github.com/actorgrid/actorgrid/messages"

// noteHandled is called once a batch.
func (s *shard) noteHandled(deliveries int) {
	s.handled += int64(deliveries)
	s.kind.handled += int64(deliveries)
}

// census looks at no PE and waits for no commit, so it counts expired PEs until they are swept.
func (l *lane) census() *messages.Census {
	census := &messages.Census{Handled: map[uint32]int64{}}
	for id, k := range l.kinds {
		census.Handled[id] = k.handled
	}
	for _, s := range l.shards {
		if !s.handedOver && s.handled+int64(len(s.entries)+len(s.letters)) > 0 {
			census.Shards = append(census.Shards, &messages.Census_Shard{
				Id: s.id, Epoch: s.epoch, Pes: int64(len(s.entries)), Handled: s.handled, Letters: int64(len(s.letters)),
			})
		}
	}
	return census
}
