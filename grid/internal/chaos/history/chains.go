//go:build linux

package history

func (c *checker) chains() {
	tallies := groupBy(c.Tallies, func(t Tally) string { return t.Key })
	letters := groupBy(c.Letters, func(l Letter) string { return l.Key })
	for key, emissions := range groupBy(c.Emissions, func(e Emission) string { return e.Key }) {
		final := false
		for _, t := range tallies[key] {
			least, most := bounds(emissions, t.Span)
			c.expect(8, least.Good <= t.Good && t.Good <= most.Good && len(t.Disorder) == 0,
				"%d to %d events should have come in order: %+v", least.Good, most.Good, t)
			c.expect(9, t.Traces == 0, "a failed handler has left a trace: %+v", t)
			if t.Final {
				final = true
				c.deadLetters(t, least.Bad, most.Bad, letters[key])
			}
		}
		c.expect(0, final, "key %s was not read at the end", key)
	}
}

// bounds are what had settled before a reading, and what had been emitted by its end.
func bounds(emissions []Emission, reading Span) (least, most Emission) {
	for _, e := range emissions {
		if e.Settled && e.At < reading.Began {
			least = e
		}
		if e.At < reading.Ended {
			most = e
		}
	}
	return least, most
}

func (c *checker) deadLetters(final Tally, least, most int64, letters []Letter) {
	count := int64(len(letters))
	distinct := len(groupBy(letters, func(l Letter) int64 { return l.Number })) == len(letters)
	c.expect(9, least <= count && count <= most && distinct, "%d to %d events for %s have failed, and the dead letters are %v", least, most, final.Key, letters)
	c.expect(9, final.Replayed == count, "%d dead letters were replayed: %+v", count, final)
}
