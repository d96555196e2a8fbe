package main

import (
	"slices"
	"time"
)

// The rows of one Python peer stand together, so that its cluster starts once.
var rows = slices.Concat(mainRows, sizeRows(), shapeRows, delayRows(), lineRows, sweepRows(natsSeries), rayRows, daskRows)

var mainRows = []row{
	{name: "tasks", unit: "tasks/s", ours: mapBytes(64, 4e6), peerName: "NATS", peer: natsBytes(64, 1e6), atLeast: 3},
	{name: "tasks-4KiB", detailOf: "tasks", unit: "tasks/s", ours: mapBytes(4<<10, 200e3), peerName: "NATS", peer: natsBytes(4<<10, 200e3)},
	{name: "tasks-1MiB", detailOf: "tasks", unit: "tasks/s", ours: mapBytes(1<<20, 1000), peerName: "NATS", peer: natsBytes(1<<20, 1000)},
	{name: "submit", unit: "tasks/s", ours: submitBytes, peerName: "NATS", peer: natsBytes(64, 1e6), atLeast: 2},
	{name: "structs", unit: "tasks/s", ours: mapStructs, peerName: "NATS, same codec", peer: natsStructs, atLeast: 1.5},
	{name: "latency", unit: "µs", ours: callLatency(0.5), peerName: "NATS", peer: natsLatency(0.5), atMost: 1},
	{name: "latency-p99", detailOf: "latency", unit: "µs", ours: callLatency(0.99), peerName: "NATS", peer: natsLatency(0.99)},
	{name: "calls", unit: "calls/s", ours: concurrentCalls, peerName: "NATS", peer: natsConcurrentCalls},
	{name: "grain", unit: "% ideal", ours: grain(100*time.Microsecond, mapSpins), peerName: "NATS", peer: grain(100*time.Microsecond, natsSpins), atLeast: 1},
	{
		name: "grain-10us", detailOf: "grain", unit: "% ideal",
		ours: grain(10*time.Microsecond, mapSpins), peerName: "NATS", peer: grain(10*time.Microsecond, natsSpins),
	},
	{name: "skew", unit: "s", ours: mapSkewed(longLast), peerName: "greedy schedule", peer: greedy(longLast), atMost: 1.1},
	{name: "skew-clumped", detailOf: "skew", unit: "s", ours: mapSkewed(longClumped), peerName: "greedy schedule", peer: greedy(longClumped), atMost: 1.1},
	{name: "common", unit: "s", ours: commonBytes.spread, peerName: "two TLS copies", peer: commonBytes.copyTwice, atMost: 1.3},
	{name: "update", unit: "µs", ours: updateLatency, peerName: "our latency", peer: callLatency(0.5), atMost: 3},
	{name: "durable", unit: "tasks/s", ours: mapDurable, peerName: "JetStream R3", peer: jetStreamKeys(200e3, natsWindow), atLeast: 5},
	{name: "durable-detached", detailOf: "durable", unit: "tasks/s", ours: submitAndCollect, peerName: "JetStream R3", peer: jetStreamKeys(200e3, natsWindow)},
	{name: "sessions", unit: "tasks/s", ours: amongIdleSessions(1000), peerName: "our tasks", peer: mapBytes(64, 4e6), atLeast: 0.8},
	{name: "tasks-watched", unit: "tasks/s", ours: watched(mapBytes(64, 20e6)), peerName: "unwatched", peer: mapBytes(64, 20e6), atLeast: 0.97},
	{name: "nested", unit: "forks/s", ours: forkRate},
	{name: "recovery", unit: "s", ours: sessionRecovery, atMost: 0.5},
	{name: "recovery-pes", detailOf: "recovery", unit: "s", ours: elementRecovery, atMost: 2},

	{name: "events", unit: "events/s", ours: volatile.events(10e6, fewKeys), peerName: "Proto.Actor remote", peer: protoActorEvents(2e6, fewKeys), atLeast: 2},
	{name: "events-durable", unit: "events/s", ours: durable.events(10e6, fewKeys), peerName: "JetStream R3", peer: jetStreamKeys(200e3, natsWindow), atLeast: 20},
	{name: "events-wide", unit: "events/s", ours: durable.events(3e6, manyKeys), peerName: "JetStream R3", peer: jetStreamKeys(200e3, natsWindow), atLeast: 5},
	{
		name: "events-watched", unit: "events/s",
		ours: ofElements(watched(volatile.events(40e6, fewKeys))), peerName: "unwatched", peer: volatile.events(40e6, fewKeys), atLeast: 0.97,
	},
	{name: "ask", unit: "asks/s", ours: volatile.asks(200e3, fewKeys), peerName: "NATS, callbacks", peer: natsPipelined, atLeast: 1},
	{name: "ask-blocking", detailOf: "ask", unit: "asks/s", ours: volatile.asks(200e3, fewKeys), peerName: "NATS, Request", peer: natsConcurrentCalls},
	{name: "ask-durable", unit: "asks/s", ours: durable.asks(50e3, fewKeys), peerName: "JetStream R3", peer: jetStreamKeys(50e3, callers), atLeast: 1},
	{name: "pes", unit: "bytes", ours: bytesPerPE, peerName: "Proto.Actor", peer: bytesPerActor, atMost: 0.3},
	{name: "pes-count", detailOf: "pes", unit: "ms", ours: countTime},

	{name: "queue", unit: "messages/s", ours: liveMessages(64, 5e6), peerName: "NATS", peer: natsMessages(64, 5e6), atLeast: 1},
	{name: "queue-stored", unit: "messages/s", ours: storedMessages(64, 2e6), peerName: "JetStream R3", peer: jetStreamKeys(200e3, natsWindow), atLeast: 5},
	{name: "queue-posted", detailOf: "queue-stored", unit: "messages/s", ours: postedMessages, peerName: "JetStream R3", peer: jetStreamKeys(200e3, natsWindow)},

	{name: "map-cli", unit: "tasks/s", ours: tradeLines.mapCommand, peerName: "decoding the JSON", peer: tradeLines.decodeLines, atLeast: 0.5},
	{name: "map-http", unit: "tasks/s", ours: tradeLines.mapOverHTTP, peerName: "decoding the JSON", peer: tradeLines.decodeLines, atLeast: 0.5},
	{name: "emit-cli", unit: "events/s", ours: tradeLines.emitCommand, peerName: "decoding the JSON", peer: tradeLines.decodeLines, atLeast: 0.5},
	{name: "emit-http", unit: "events/s", ours: tradeLines.emitOverHTTP, peerName: "decoding the JSON", peer: tradeLines.decodeLines, atLeast: 0.5},
	{name: "emit-s4", unit: "events/s", ours: tradeLines.emitOverS4, peerName: "decoding the JSON", peer: tradeLines.decodeEnvelopes, atLeast: 0.5},
}
