package hosting

import (
	"context"
	"iter"
	"time"

	"github.com/actorgrid/actorgrid/messages"
	"github.com/actorgrid/actorgrid/messages/codec"
)

// PE is a PE type that works on payloads.
type PE struct {
	Signature *messages.ElementSignature
	TTL       time.Duration
	Timers    []time.Duration
	Inputs    map[uint32]Input // by route
	Methods   map[string]Method
	// NewBehavior is nil for the feed of a public stream, which runs no code of a user's.
	NewBehavior func() Behavior

	Definition any // to tell one that is listed twice from two of one name
}

// Input is an input that works on payloads.
type Input struct {
	Stream string
	Keys   func(payload []byte) ([]string, error)
	ToJSON func(payload []byte) ([]byte, error)
	// Address does a conversion of events.
	Address func(table *messages.Table, request *messages.Read, limit int64) []byte
}

// Method converts a method's values.
type Method struct{ Input, Result Converter }

// State is a *S of some PE type, as the grid's own packages hold it.
type State any

// Behavior runs the code of one PE type on one goroutine.
type Behavior interface {
	// New copies the prototype.
	New() State
	// Encode's result is valid until the next call. With stable set, equal states give equal bytes.
	Encode(s State, stable bool) ([]byte, error)
	Decode([]byte) (State, error)
	// Flat reports whether a plain copy of a state shares nothing that can change.
	Flat() bool
	// Save keeps a copy of a state under a small number, for Restore, until Forget.
	Save(slot int, s State) error
	Restore(slot int) State
	Forget()

	// Run handles a delivery, which for an event is the PE's nth.
	Run(call *Call, s State, d *messages.Delivery, nth uint64) (reply []byte, deleted bool, err error)
	Property(s State, name string) (any, error)
	Scan(query string, argument []byte, all iter.Seq2[string, State]) ([]byte, error)
}

// Call is the circumstances of a handler's run.
type Call struct {
	Context context.Context
	Key     string
	Now     time.Time
	Outlet  *Outlet
}

// CallWire is how the values of a method or a query travel.
type CallWire[In, Out any] struct {
	PE        string
	Signature *messages.Signature
	Input     *codec.Codec[In]
	Output    *codec.Codec[Out]
	Merge     func(In, Out, Out) Out
}
