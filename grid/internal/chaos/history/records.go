//go:build linux

package history

// History is all that a campaign has recorded.
type History struct {
	Faults    []Fault
	Troubles  []Trouble
	Transfers []Transfer
	Losses    []Loss
	Deaths    []Death

	Sessions    []Session
	Submissions []Submission
	Results     []Result
	Instances   []Instance

	Accesses  []Access
	FanOuts   []FanOut
	Emissions []Emission
	Tallies   []Tally
	Letters   []Letter

	Posts     []Post
	Listeners []Listener
	Handlings []Handling
}

// Fault lasts until the grid has recovered from it.
type Fault struct {
	Span
	Kind, Target string
}

// Trouble is a violation that its witness could tell by itself, such as an error that no promise allows.
type Trouble struct {
	At      Time
	Promise int // 0 for the grid's failure to recover, or to stay up
	What    string
}

// Transfer is what one host sent another over one connection for blobs, without TCP's repeats.
type Transfer struct {
	Span
	From, To   int
	FromClient bool
	Bytes      int
}

// Loss is how many shards of the volatile type the grid has said were lost, so far.
type Loss struct {
	Span
	Shards uint64
}

// Death is the kill of a client.
type Death struct {
	At  Time
	PID int
}

// Session is recorded before it is opened.
type Session struct {
	Name    string
	At      Time
	Durable bool
	Pinned  bool
	Lone    bool // it makes one call at a time
	Bytes   int  // of its common data
	Sum     uint32
	// Replaces says of each update that it will make, from version 1 on, whether it is a replacement.
	Replaces []bool
}

// Submission says that a session's tasks are all answered, or for a durable one stored.
type Submission struct {
	Session string
	At      Time
	Tasks   int64
}

// Task is an input.
type Task struct {
	Index int64
	After uint64 // the updates that were made before it was submitted
}

// Sight is what a task saw.
type Sight struct {
	Task
	Sum     uint32   // of the common data
	Updates []uint64 // that the instance has applied
	Halfway bool     // through an update
	Run     uint64   // differs each time that the task runs
}

// Result is recorded before the loop's body returns.
type Result struct {
	Span    // of the call, or of the loop so far
	Session string
	Loop    string
	Index   int64
	Version uint64
	Sight   Sight
	Error   string `json:",omitempty"`
}

// Instance is a service's enter, or its Close.
type Instance struct {
	At              Time
	Session, Worker string
	Leaves          bool
}

// Count is the state of a counter. Its life is random, and new each time that the PE is made.
type Count struct {
	Life  uint64
	Value int64
}

// Access is a call on a counter that adds one, or only reads.
type Access struct {
	Span
	Key      string
	Volatile bool `json:",omitempty"`
	Adds     bool `json:",omitempty"`
	// Unknown is recorded before each call that adds, since its client may not live to see the outcome.
	Unknown bool `json:",omitempty"`
	Count
}

// FanOut is a query of all durable counters.
type FanOut struct {
	Span
	Found  []string
	Named  []string // the keys of the shards that it said were missing
	Values []int64  // of those found
}

// Emission counts a client's events for one key: before it emits them, and again once they have settled.
type Emission struct {
	At      Time
	Key     string
	Good    int64
	Bad     int64 // their handler fails
	Settled bool
}

// Chain is the state of the PE at the end of a chain.
type Chain struct {
	Good     int64
	Disorder []int64 // the numbers of the events that were not the next
	Traces   int64   // that failed handlers have left
	Replayed int64
}

// Tally is a reading of that.
type Tally struct {
	Span
	Key   string
	Final bool // the dead letters have been replayed
	Chain
}

// Letter is an event that was among the dead letters at the end.
type Letter struct {
	Key    string
	Number int64
}

// Message is a sender's nth on a queue.
type Message struct {
	Queue, Sender string
	Number        int64
}

// Post is a message whose storage was acknowledged.
type Post struct {
	Span
	Message
}

// Listener is recorded once it listens.
type Listener struct {
	At          Time
	Name, Queue string
	PID         int
	Grouped     bool
	Stuck       bool // its first handler returns only when all others have handled everything
}

// Handling is recorded before the handler returns.
type Handling struct {
	At       Time
	Listener string
	Message
}
