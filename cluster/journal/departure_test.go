package journal

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestOnceNothingIsLeftToChangeTheGridHasAQuorumWithoutTheNodesThatDrain(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		members, leader := make([]member, rapid.IntRange(2, 6).Draw(t, "nodes")), "0"
		voters := votersFor(len(members), 3)
		for i := range members {
			members[i] = member{store: fmt.Sprint(i), voter: i < voters, healthy: true, draining: rapid.Bool().Draw(t, "draining")}
		}
		if voters == 3 && rapid.Bool().Draw(t, "a voter is away") {
			members[1].healthy = false
		}
		count := func(is func(member) bool) int {
			return len(slices.DeleteFunc(slices.Clone(members), func(m member) bool { return !is(m) }))
		}
		stays := func(m member) bool { return m.healthy && !m.draining }
		quorumOf := func(is func(member) bool) bool {
			return count(func(m member) bool { return m.voter && is(m) }) > count(func(m member) bool { return m.voter })/2
		}

		for step := 0; ; step++ {
			c, needed := nextChange(members, leader, 3)
			if !needed {
				break
			}
			if c.kind == handLead {
				leader = c.store
			} else {
				members[slices.IndexFunc(members, func(m member) bool { return m.store == c.store })].voter = c.kind == promote
			}
			if step > 20 || !quorumOf(func(m member) bool { return m.healthy }) {
				t.Fatalf("after %v, step %d: %+v", c, step, members)
			}
		}
		if count(stays) > 0 && (!quorumOf(stays) || count(func(m member) bool { return m.store == leader && m.voter && stays(m) }) != 1) {
			t.Fatalf("%s leads %+v", leader, members)
		}
	})
}

func TestADrainWaitsForAVoterThatIsOnlyBehind(t *testing.T) {
	members := []member{
		{store: "leader", voter: true, healthy: true},
		{store: "leaving", voter: true, healthy: true, draining: true},
		{store: "third", voter: true, behind: true},
	}
	if c, _ := nextChange(members, "leader", 3); c != (change{waitFor, "third"}) {
		t.Errorf("the change is %v", c)
	}
	members[2].behind, members[2].healthy = false, true
	if c, needed := nextChange(members, "leader", 3); needed {
		t.Errorf("once it has caught up, the change is %v", c)
	}
}
