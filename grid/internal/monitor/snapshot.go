package monitor

import (
	"time"

	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/messages"
)

// Snapshot is the grid at one moment, as the dashboard gets it. Rates are by the second.
type Snapshot struct {
	Sample
	Self     string   `json:"self"`
	Warnings []string `json:"warnings,omitempty"`
	Journal  Journal  `json:"journal"`
	Nodes    []Node   `json:"nodes,omitempty"`
	// Each row of a node's timeline has Ticks ticks.
	Ticks       int     `json:"ticks"`
	TickSeconds float64 `json:"tickSeconds"`
	// Sessions and Queues have the busiest, and the counts are of all.
	Sessions     []Session            `json:"sessions,omitempty"`
	OpenSessions int                  `json:"openSessions"`
	Queues       []client.QueueStatus `json:"queues,omitempty"`
	QueueCount   int                  `json:"queueCount"`
	Waiting      int64                `json:"waiting"` // stored messages
	Elements     []Element            `json:"elements,omitempty"`
	Letters      Letters              `json:"letters"`
	History      []Sample             `json:"history"`

	services map[string]demand
	own      *messages.Inspection
}

// Sample is the figures that the dashboard plots.
type Sample struct {
	At        time.Time `json:"at"`
	TaskRate  float64   `json:"taskRate"`
	EventRate float64   `json:"eventRate"`
	Busy      float64   `json:"busy"` // slots, on average
	Slots     int       `json:"slots"`
	Backlog   int64     `json:"backlog"`
}

// demand is what the open sessions of one service want.
type demand struct {
	sessions         int
	waiting, running int64
	seconds          float64 // of one slot, for the waiting tasks
}

// Journal is the health of the replicated log.
type Journal struct {
	Leader    string  `json:"leader"`
	Voters    int     `json:"voters"`
	Tolerates int     `json:"tolerates"`
	Term      uint64  `json:"term"`
	Committed uint64  `json:"committed"`
	Rate      float64 `json:"rate"`
}

// Node is one member, living or not.
type Node struct {
	client.NodeStatus
	Silent    bool    `json:"silent"`
	Busy      float64 `json:"busy"`
	Instances uint32  `json:"instances"`
	Crashes   uint64  `json:"crashes"`
	PEs       int64   `json:"pes"`
	EventRate float64 `json:"eventRate"`
	Behind    uint64  `json:"behind"` // entries of the journal

	Holders []*messages.SlotUse_Holder `json:"holders,omitempty"`
	Rows    []*messages.SlotUse_Row    `json:"rows,omitempty"`
}

// Session is one that is open, or has ended of late.
type Session struct {
	client.Progress
	ID          string    `json:"id"`
	Name        string    `json:"name"`
	Service     string    `json:"service"`
	Node        string    `json:"node"`
	Opened      time.Time `json:"opened"`
	Ended       time.Time `json:"ended,omitzero"`
	Priority    int64     `json:"priority"`
	Version     uint64    `json:"version"`
	Attached    bool      `json:"attached"`
	Uncollected int64     `json:"uncollected"`
	Nested      int       `json:"nested"` // open sessions, which are not listed themselves
	Warm        []string  `json:"warm,omitempty"`
	Trouble     string    `json:"trouble"`
	Rate        float64   `json:"rate"`
	TaskSeconds float64   `json:"taskSeconds"`
	Failures    []Failure `json:"failures,omitempty"`
}

// Failure is a task that has failed for good.
type Failure struct {
	Task     int64     `json:"task"`
	Node     string    `json:"node"`
	Attempts uint32    `json:"attempts"`
	At       time.Time `json:"at"`
	Error    string    `json:"error"`
	Stack    string    `json:"stack"`
}

// Element is one PE type.
type Element struct {
	client.ElementStatus
	PEs     map[string]int64 `json:"pes"` // by node
	Rate    float64          `json:"rate"`
	Letters int64            `json:"letters"`
	// Heat has the rate of each shard of keys, and Hot the highest of all.
	Heat []float32 `json:"heat"`
	Hot  []Shard   `json:"hot,omitempty"`
}

// Shard is a busy one.
type Shard struct {
	Index int     `json:"index"`
	Node  string  `json:"node"`
	PEs   int64   `json:"pes"`
	Rate  float64 `json:"rate"`
}

// Letters is the dead letters as of the time At.
type Letters struct {
	At     time.Time `json:"at,omitzero"`
	Total  int64     `json:"total"`
	Latest []Letter  `json:"latest,omitempty"`
}

// Letter is a dead letter with its texts cut short.
type Letter struct {
	ID        string    `json:"id"`
	At        time.Time `json:"at"`
	PE        string    `json:"pe"`
	Key       string    `json:"key"`
	Stream    string    `json:"stream"`
	Queue     string    `json:"queue"`
	Procedure string    `json:"procedure"`
	Event     string    `json:"event"`
	Error     string    `json:"error"`
	Stack     string    `json:"stack"`
}
