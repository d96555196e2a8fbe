package journal

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/actorgrid/actorgrid/messages"
)

// troubleAfter is longer than an election.
const troubleAfter = 1500 * time.Millisecond

type health struct {
	waiting    atomic.Pointer[time.Time] // since when an entry has waited to commit
	leaderDisk atomic.Pointer[messages.Error]
}

// Status is the journal as this replica sees it.
type Status struct {
	Leader string   // a store, or empty
	Voters []string // stores
	Alive  int      // voters
}

// Tolerates is how many more voters can die with a quorum left.
func (s Status) Tolerates() int { return max(s.Alive-(len(s.Voters)/2+1), 0) }

// Status counts a voter as alive if it is in the shard table, which the leader keeps sooner than gossip.
func (j *Journal) Status() Status {
	status := Status{Leader: j.reign.Load().leader, Voters: j.voters()}
	table, _ := j.Table()
	for _, m := range j.config.Gossip.View().Alive {
		if status.Leader != "" && slices.Contains(status.Voters, m.Standing.GetStore()) && table.Hosting(m.ID) {
			status.Alive++
		}
	}
	return status
}

// Trouble says why records cannot be committed, if this node can tell.
func (j *Journal) Trouble() error {
	r, waiting := j.reign.Load(), j.health.waiting.Load()
	switch {
	case j.Grid() == "" && time.Since(j.started) > wariness+troubleAfter:
		return messages.Errorf(messages.ErrNoQuorum, "no quorum: the node has not found a grid to join, or enough nodes to found one")
	case r.leader == "" && len(j.voters()) > 0 && time.Since(r.began) > troubleAfter:
		voters := len(j.voters())
		return messages.Errorf(messages.ErrNoQuorum, "no quorum: the journal needs %d of its %d voters, and the node cannot reach them", voters/2+1, voters)
	case r.leader == "" && time.Since(r.began) > wariness+troubleAfter:
		return messages.Errorf(messages.ErrNoQuorum, "no quorum: the journal has no leader to admit the node")
	case r.leader != "" && j.health.leaderDisk.Load() != nil:
		return j.health.leaderDisk.Load().Err()
	case waiting != nil && time.Since(*waiting) > requestTimeout:
		return messages.Errorf(messages.ErrNoQuorum, "no quorum: too few of the journal's voters accept writes; their disks may be full")
	}
	return j.log.room(reserve / 2)
}
