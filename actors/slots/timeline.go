package slots

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/actorgrid/actorgrid/messages"
)

// A timeline has Ticks ticks, each Tick long.
const (
	Tick  = 500 * time.Millisecond
	Ticks = 120
)

// maxStints bounds the holders of one slot in one tick. Any more count as the zero holder.
const maxStints = 4

// Inquiry asks the slot pool how its slots are used. Answer has room.
type Inquiry struct {
	Rows   int
	Answer chan<- *messages.SlotUse
}

// timeline sums who has had each slot, by ticks, so its size does not depend on how often slots change hands.
type timeline struct {
	rings    []*[Ticks + 1]cell // by slot, once that has been used; one cell is for the tick under way
	busy     time.Duration
	reported int64 // the most busy time that Use has given
}

type cell struct {
	tick   int64
	stints []stint
}

type stint struct {
	holder
	length time.Duration
}

// holder is a session with those nested in it.
type holder struct{ session, service string }

// holderOf copies the names, or the timeline would keep the frame with the common data in memory.
func holderOf(m *messages.Attach) holder {
	return holder{strings.Clone(cmp.Or(m.Policy.GetFamily(), m.Session)), strings.Clone(m.Service)}
}

func newTimeline(slots int) timeline { return timeline{rings: make([]*[Ticks + 1]cell, slots)} }

func tickOf(t time.Time) int64 { return t.UnixNano() / int64(Tick) }

// overlap is how much of a tick lies between two times.
func overlap(tick int64, from, to time.Time) time.Duration {
	return time.Duration(max(min(to.UnixNano(), (tick+1)*int64(Tick))-max(from.UnixNano(), tick*int64(Tick)), 0))
}

func (t *timeline) add(slot uint32, h holder, from, to time.Time) {
	if t.rings[slot] == nil {
		t.rings[slot] = new([Ticks + 1]cell)
	}
	t.busy += to.Sub(from)
	for tick := max(tickOf(from), tickOf(to)-Ticks); tick <= tickOf(to); tick++ {
		c := &t.rings[slot][uint64(tick)%(Ticks+1)]
		if c.tick != tick {
			c.tick, c.stints = tick, c.stints[:0]
		}
		c.stints = extend(c.stints, stint{h, overlap(tick, from, to)})
	}
}

func (t *timeline) at(slot int, tick int64) []stint {
	if ring := t.rings[slot]; ring != nil && ring[uint64(tick)%(Ticks+1)].tick == tick {
		return ring[uint64(tick)%(Ticks+1)].stints
	}
	return nil
}

func extend(stints []stint, more stint) []stint {
	at := slices.IndexFunc(stints, func(s stint) bool { return s.holder == more.holder })
	switch {
	case more.length == 0:
	case at >= 0:
		stints[at].length += more.length
	case len(stints) < maxStints || more.holder == holder{}:
		return append(stints, more)
	default:
		return extend(stints, stint{length: more.length})
	}
	return stints
}

// Use describes the slots now and in the last whole ticks. With fewer rows than slots, neighbours share a row.
func (p *Pool) Use(rows int, now time.Time) *messages.SlotUse {
	use := &messages.SlotUse{Busy: uint32(len(p.slots) - len(p.free)), Instances: uint32(len(p.instances)), BusyNanos: int64(p.timeline.busy)}
	for _, r := range p.slots {
		if r != nil {
			use.BusyNanos += int64(now.Sub(r.since))
		}
	}
	// A run's worker may report less time than has been counted for it while it ran, and a counter must not fall.
	p.timeline.reported = max(p.timeline.reported, use.BusyNanos)
	use.BusyNanos = p.timeline.reported

	places := map[holder]uint32{}
	var stints []stint
	rows = min(rows, len(p.slots))
	for i := range rows {
		first, end := i*len(p.slots)/rows, (i+1)*len(p.slots)/rows
		row := &messages.SlotUse_Row{Slots: uint32(end - first)}
		for column := range uint32(Ticks) {
			stints = p.appendStints(stints[:0], first, end, tickOf(now)-Ticks+int64(column), now)
			for _, s := range stints {
				if _, known := places[s.holder]; !known {
					places[s.holder] = uint32(len(use.Holders))
					use.Holders = append(use.Holders, &messages.SlotUse_Holder{Session: s.session, Service: s.service})
				}
				share := 1000 * s.length / (Tick * time.Duration(row.Slots))
				row.Ticks, row.Holders = append(row.Ticks, column), append(row.Holders, places[s.holder])
				row.Shares = append(row.Shares, uint32(min(max(share, 1), 1000)))
			}
		}
		use.Rows = append(use.Rows, row)
	}
	return use
}

// appendStints sums one tick of some slots, with the runs that are still on them.
func (p *Pool) appendStints(stints []stint, first, end int, tick int64, now time.Time) []stint {
	for slot := first; slot < end; slot++ {
		for _, s := range p.timeline.at(slot, tick) {
			stints = extend(stints, s)
		}
		if r := p.slots[slot]; r != nil {
			stints = extend(stints, stint{r.tenant.holder, overlap(tick, r.since, now)})
		}
	}
	return stints
}
