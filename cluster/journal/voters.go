package journal

import (
	"slices"
	"time"

	"github.com/hashicorp/raft"
)

const (
	// replaceAfter lets a voter restart before a spare takes its place.
	replaceAfter = 5 * time.Second
	forgetAfter  = 24 * time.Hour
)

// member is a replica as the leader sees it.
type member struct {
	store    string
	voter    bool
	healthy  bool // alive and caught up
	behind   bool // not known to be dead, but yet to be heard or to catch up
	draining bool
	full     bool // its disk is
	silence  time.Duration
}

// prompt is required of an heir. A second attempt to hand the lead to one that is frozen would block Raft until it thaws.
func (m member) prompt() bool { return m.silence < shortSilence }

type change struct{ kind, store string }

const (
	enlist   = "enlist"
	promote  = "promote"
	demote   = "demote"
	forget   = "forget"
	handLead = "hand the lead to"
	waitFor  = "wait for" // before a node that drains may go
)

// votersFor is the largest odd number of voters that the nodes allow, since an even one tolerates no more deaths.
func votersFor(nodes, wanted int) int { return max(min(nodes-1+nodes%2, wanted), 1) }

// nextChange adds a voter before it takes one away, so that the quorum never rests on fewer living nodes.
func nextChange(members []member, self string, wanted int) (change, bool) {
	leaderFull := slices.ContainsFunc(members, func(m member) bool { return m.store == self && m.full })
	heir := slices.IndexFunc(members, func(m member) bool { return m.voter && m.healthy && !m.draining && !m.full && m.prompt() })
	if leaderFull && heir >= 0 { // or it would refuse the whole grid's writes
		return change{handLead, members[heir].store}, true
	}
	relief, relieving := relieve(members, self)
	if relieving && relief.kind != waitFor {
		return relief, true
	}
	var voters, healthy int
	var spare, dead, surplus string
	for _, m := range members {
		m.healthy = m.healthy && !m.draining
		if m.healthy {
			healthy++
		}
		if m.voter {
			voters++
		}
		switch {
		case !m.voter && m.silence > forgetAfter:
			return change{forget, m.store}, true
		case !m.voter && m.healthy && !m.full:
			spare = m.store
		case m.voter && m.store != self && m.silence > replaceAfter:
			dead = m.store
		case m.voter && m.store != self:
			surplus = m.store
		}
	}
	switch {
	case dead != "" && voters%2 == 0:
		return change{demote, dead}, true
	case spare != "" && (dead != "" || voters < votersFor(healthy, wanted)):
		return change{promote, spare}, true
	case voters > wanted && voters%2 == 0 && !slices.ContainsFunc(members, func(m member) bool { return m.voter && (!m.healthy || m.draining) }):
		return change{demote, surplus}, true
	}
	return relief, relieving
}

// relieve takes the lead from a node that drains, and its vote if a spare can have that or the others need it gone to keep a quorum.
func relieve(members []member, self string) (change, bool) {
	var voters, staying int
	var leaving, heir, spare, absent, behind string
	leaderLeaves := false
	for _, m := range members {
		if m.voter {
			voters++
		}
		switch {
		case m.voter && m.draining && m.healthy:
			leaving, leaderLeaves = m.store, leaderLeaves || m.store == self
		case m.voter && m.healthy:
			if staying++; m.prompt() {
				heir = m.store
			}
		case m.voter && m.behind && m.draining:
			return change{waitFor, m.store}, true
		case m.voter && m.behind:
			behind = m.store
		case m.voter:
			absent = m.store
		case m.healthy && !m.draining:
			spare = m.store
		}
	}
	switch quorum := voters/2 + 1; {
	case leaving != "" && behind != "" && staying < quorum: // as is usual just after an election
		return change{waitFor, behind}, true
	case leaving == "" || (staying == 0 && spare == ""):
		return change{}, false
	case leaderLeaves && heir != "":
		return change{handLead, heir}, true
	case leaderLeaves && staying > 0:
		return change{kind: waitFor}, true
	case spare != "" && (voters%2 == 1 || staying == 0):
		return change{promote, spare}, true
	case staying < quorum && absent != "":
		return change{demote, absent}, true
	case staying < quorum || voters%2 == 0:
		return change{demote, leaving}, true
	}
	return change{}, false
}

func (j *Journal) servers() []raft.Server {
	return j.raft.GetConfiguration().Configuration().Servers
}

func (j *Journal) voters() (stores []string) {
	for _, server := range j.servers() {
		if server.Suffrage == raft.Voter {
			stores = append(stores, string(server.ID))
		}
	}
	slices.Sort(stores)
	return stores
}
