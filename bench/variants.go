package main

import (
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// These rows vary the inputs of the main ones. Most are bound by time, and have no target.

// contest is a row that is yet to be given a size of payload.
type contest struct {
	name, unit, peerName string
	ours, peer           func(size, count int) trial
}

var (
	tasksContest         = contest{"tasks", "tasks/s", "NATS", mapBytes, natsBytes}
	eventsContest        = contest{"events", "events/s", "NATS", volatile.sizedEvents, natsMessages}
	durableEventsContest = contest{"events-durable", "events/s", "JetStream R3", durable.sizedEvents, jetStreamBytes}
	queueContest         = contest{"queue", "messages/s", "NATS", liveMessages, natsMessages}
	storedQueueContest   = contest{"queue-stored", "messages/s", "JetStream R3", storedMessages, jetStreamBytes}
)

func (c contest) at(size int) row {
	return row{name: c.name, unit: c.unit, ours: ofSize(size, c.ours), peerName: c.peerName, peer: ofSize(size, c.peer)}
}

func sizeRows() (rows []row) {
	add := func(c contest, sizes ...int) {
		for _, size := range sizes {
			r := c.at(size)
			r.name, r.detailOf = r.name+"-"+strings.NewReplacer(".0", "", " ", "").Replace(humanize.IBytes(uint64(size))), "sizes"
			rows = append(rows, r)
		}
	}
	add(tasksContest, 0, 64<<10, 16<<20)
	for _, c := range []contest{eventsContest, durableEventsContest, queueContest, storedQueueContest} {
		add(c, 4<<10, 1<<20)
	}
	return rows
}

func delayRows() (rows []row) {
	for _, delay := range []time.Duration{time.Millisecond, 20 * time.Millisecond} {
		for _, r := range []row{
			tasksContest.at(64),
			{name: "latency", unit: "µs", ours: callLatency(0.5), peerName: "NATS", peer: natsLatency(0.5)},
			{name: "events-durable", unit: "events/s", ours: overKeys(fewKeys, durable.events), peerName: "JetStream R3", peer: storedKeys(natsWindow)},
			storedQueueContest.at(64),
		} {
			r.name, r.detailOf, r.delay = r.name+"-delay-"+delay.String(), "delays", delay
			rows = append(rows, r)
		}
	}
	return rows
}

// overKeys is forASecond for events or Asks that go round some keys.
func overKeys(keys int, rateOf func(count, keys int) trial) trial {
	return forASecond(callers, func(count int) trial { return rateOf(count, keys) })
}

func storedKeys(window int) trial {
	return forASecond(window, func(count int) trial { return jetStreamKeys(count, window) })
}

// The peers of large states are given only the events, which is all that they would have to carry.
var shapeRows = grouped("shapes", []row{
	{name: "common-structs", unit: "s", ours: commonStructs.spread, peerName: "TLS, same codec", peer: commonStructs.copyTwice},
	{name: "common-map", unit: "s", ours: commonMap.spread, peerName: "TLS, same codec", peer: commonMap.copyTwice},

	{
		name: "events-state", unit: "events/s",
		ours: overKeys(largeKeys, largeVolatile.events), peerName: "Proto.Actor remote", peer: overKeys(largeKeys, protoActorEvents),
	},
	{name: "events-durable-state", unit: "events/s", ours: overKeys(largeKeys, largeDurable.events), peerName: "JetStream R3", peer: storedKeys(natsWindow)},
	{name: "ask-durable-state", unit: "asks/s", ours: overKeys(largeKeys, largeDurable.asks), peerName: "JetStream R3", peer: storedKeys(callers)},

	{name: "events-hot", unit: "events/s", ours: overKeys(1, volatile.events), peerName: "Proto.Actor remote", peer: overKeys(1, protoActorEvents)},
	{name: "events-durable-hot", unit: "events/s", ours: overKeys(1, durable.events), peerName: "JetStream R3", peer: storedKeys(natsWindow)},
	{name: "ask-durable-hot", unit: "asks/s", ours: overKeys(1, durable.asks), peerName: "JetStream R3", peer: storedKeys(callers)},

	{name: "calls-crowd", unit: "calls/s", ours: forASecond(crowdSize, crowdCalls), peerName: "NATS", peer: forASecond(crowdSize, natsCrowdCalls)},
	{name: "events-durable-crowd", unit: "events/s", ours: forASecond(crowdSize, durable.crowdEvents), peerName: "JetStream R3", peer: storedKeys(natsWindow)},
})

var lineRows = grouped("lines", []row{
	{name: "map-cli-1MiB", unit: "tasks/s", ours: largeLines.mapCommand, peerName: "decoding the JSON", peer: largeLines.decodeLines},
	{name: "map-http-1MiB", unit: "tasks/s", ours: largeLines.mapOverHTTP, peerName: "decoding the JSON", peer: largeLines.decodeLines},
	{name: "emit-cli-1MiB", unit: "events/s", ours: largeLines.emitCommand, peerName: "decoding the JSON", peer: largeLines.decodeLines},
	{name: "emit-http-1MiB", unit: "events/s", ours: largeLines.emitOverHTTP, peerName: "decoding the JSON", peer: largeLines.decodeLines},
	{name: "emit-s4-1MiB", unit: "events/s", ours: largeLines.emitOverS4, peerName: "decoding the JSON", peer: largeLines.decodeEnvelopes},

	{name: "post-cli", unit: "messages/s", ours: fewerTradeLines.postCommand, peerName: "JetStream R3", peer: ofSize(64, jetStreamBytes)},
	{name: "listen-cli", unit: "messages/s", ours: fewerTradeLines.listenCommand, peerName: "JetStream R3", peer: ofSize(64, jetStreamBytes)},
	{name: "post-cli-1MiB", unit: "messages/s", ours: largeLines.postCommand, peerName: "JetStream R3", peer: ofSize(1<<20, jetStreamBytes)},
	{name: "listen-cli-1MiB", unit: "messages/s", ours: largeLines.listenCommand, peerName: "JetStream R3", peer: ofSize(1<<20, jetStreamBytes)},
})

func grouped(group string, rows []row) []row {
	for i := range rows {
		rows[i].detailOf = group
	}
	return rows
}

// pythonRows are those of Ray or Dask, with its own in the middle. Recovery is last, as it leaves the cluster with a new worker.
func pythonRows(s series, own ...row) []row {
	rows := slices.Concat([]row{
		{name: "tasks", unit: "tasks/s", ours: ofSize(64, mapBytes), peer: inPython("tasks")},
		{name: "latency", unit: "µs", ours: callLatency(0.5), peer: inPython("latency")},
		{name: "grain", unit: "% ideal", ours: briefGrain(100*time.Microsecond, mapSpins), peer: s.grain(100 * time.Microsecond)},
		{name: "common", unit: "s", ours: commonBytes.spread, peer: pythonCommon, atMost: 1},
	}, own, []row{
		{name: "recovery", unit: "s", ours: sessionRecovery, peer: inPython("recovery")},
	})
	for i := range rows {
		r := &rows[i]
		r.name, r.detailOf, r.peerName, r.python = r.name+"-"+s.python, s.python, s.name, s.python
	}
	return slices.Concat(sweepRows(s), rows)
}

var (
	rayRows = pythonRows(raySeries,
		row{name: "update", unit: "µs", ours: updateLatency, peer: inPython("update")},
		row{name: "ask", unit: "asks/s", ours: overKeys(fewKeys, volatile.asks), peer: inPython("ask")},
	)
	daskRows = pythonRows(daskSeries)
)
