package journal

import "github.com/actorgrid/actorgrid/messages"

// Replica says how far this node's copy has got.
func (j *Journal) Replica() *messages.Replica {
	return &messages.Replica{
		Term: j.raft.CurrentTerm(), Committed: j.raft.CommitIndex(), Applied: j.raft.AppliedIndex(), Trouble: messages.ToError(j.Trouble()).GetMessage(),
	}
}
