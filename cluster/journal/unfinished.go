package journal

import (
	"slices"

	"github.com/actorgrid/actorgrid/messages"
)

// unfinishedKey lists the keys of a write's bulk, from its first fragment until its last.
var unfinishedKey = []byte{0}

// fragmentsOf cuts a write into pieces that do not hold up Raft.
func fragmentsOf(bulk, atomic []*messages.Cell) (fragments [][]*messages.Cell) {
	for rest := bulk; len(rest) > 0; {
		count := 0
		for size := 0; count < len(rest) && size < CellBytes; count++ {
			size += len(rest[count].Value)
		}
		fragments, rest = append(fragments, slices.Clip(rest[:count])), rest[count:]
	}
	if len(atomic) == 0 {
		return fragments
	}
	if len(fragments) <= 1 {
		return [][]*messages.Cell{slices.Concat(bulk, atomic)}
	}
	var keys []byte
	for _, cell := range bulk {
		keys = messages.AppendField(keys, cell.Key)
	}
	last := len(fragments) - 1
	fragments[0] = append(fragments[0], &messages.Cell{Key: unfinishedKey, Value: keys})
	fragments[last] = append(append(fragments[last], atomic...), &messages.Cell{Key: unfinishedKey, Change: messages.Cell_DELETE})
	return fragments
}

// unfinished returns the cells that undo a write which a shard's last owner did not live to finish.
func (s *state) unfinished(shard uint64) (undo []*messages.Cell) {
	keys, err := s.get(cellKey(shard, unfinishedKey))
	if keys == nil || err != nil { // the shard will not load either
		return nil
	}
	for key, rest, ok := messages.CutField(messages.AppendField(keys, unfinishedKey)); ok; key, rest, ok = messages.CutField(rest) {
		undo = append(undo, &messages.Cell{Key: key, Change: messages.Cell_DELETE})
	}
	return undo
}
