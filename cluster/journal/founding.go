package journal

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/raft"

	"github.com/actorgrid/actorgrid/cluster/gossip"
	"github.com/actorgrid/actorgrid/messages"
)

// Founding says when a node with an empty folder may begin a new grid. It always prefers one that exists.
type Founding struct {
	// Expect is how many nodes found it together. With 1 the node does so alone, and with 0 never.
	Expect int
	// Wary is set if a grid may know this address. A wiped founder then waits
	// until its old members have had time to redial it.
	Wary bool
}

const wariness = 3 * gossip.RejoinInterval

// choose says what a node without a grid does, given the living nodes'
// standings: adopt a grid, found one, or wait and show its proposal. Of nodes
// that all propose the same set, only the first founds.
func choose(store string, living []*messages.Standing, expect int) (adopt, proposal string, found bool) {
	var stores []string
	for _, s := range living {
		if s.GetGrid() != "" {
			return s.Grid, "", false
		}
		stores = append(stores, s.GetStore())
	}
	if expect <= 1 || len(stores) < expect {
		return "", "", expect == 1
	}
	slices.Sort(stores)
	digest := sha256.Sum256([]byte(strings.Join(stores, " ")))
	proposal = hex.EncodeToString(digest[:8])
	agreed := !slices.ContainsFunc(living, func(s *messages.Standing) bool { return s.GetProposal() != proposal })
	return "", proposal, agreed && stores[0] == store
}

func (j *Journal) found() {
	folder, founding := j.config.Folder, j.config.Founding
	shown := ""
	for ; folder.Standing().Grid == "" && j.ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		var living []*messages.Standing
		if grid := j.config.Endpoint.Met(); grid != "" { // its old grid dials a wiped node well before gossip admits it
			living = append(living, &messages.Standing{Grid: grid})
		}
		for _, m := range j.config.Gossip.View().Alive {
			living = append(living, m.Standing)
		}
		grid, proposal, found := choose(j.store(), living, founding.Expect)
		var err error
		switch {
		case j.raft.LastIndex() > 0: // it has founded, and perhaps crashed before it could say so
			err = j.settleIn(newID())
		case grid != "":
			err = j.settleIn(grid)
		case found && (!founding.Wary || time.Since(j.started) > wariness):
			self := raft.Server{ID: raft.ServerID(j.store()), Address: raft.ServerAddress(j.store())}
			err = j.raft.BootstrapCluster(raft.Configuration{Servers: []raft.Server{self}}).Error()
		case proposal != shown:
			shown = proposal
			j.config.Gossip.SetStanding(&messages.Standing{Store: j.store(), Proposal: proposal})
		}
		if err != nil && !errors.Is(err, raft.ErrRaftShutdown) {
			j.config.Log.Error("cannot write the journal's folder", "error", err)
			time.Sleep(time.Second)
		}
	}

	// A sole voter need not wait out an election timeout.
	if voters := j.voters(); len(voters) == 1 && voters[0] == j.store() && j.raft.State() == raft.Follower {
		request := &raft.TimeoutNowRequest{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(j.store())}
		_ = j.transport.TimeoutNow(raft.ServerID(j.store()), raft.ServerAddress(j.store()), request, &raft.TimeoutNowResponse{})
	}
}

func (j *Journal) settleIn(grid string) error {
	if err := j.config.Folder.change(func(id *identity) { id.Grid = grid }); err != nil {
		return err
	}
	j.config.Endpoint.SetGrid(grid)
	j.config.Gossip.SetStanding(j.config.Folder.Standing())
	j.config.Log.Info("this node now belongs to a grid", "grid", grid, "founder", j.raft.LastIndex() > 0)
	return nil
}
