package hosting

import "context"

// Client is what the grid's own packages can do with a client that they have dialled.
type Client struct {
	// Inject is EmitJSON as S4 has it. Fields that an event's type has not are ignored,
	// and subscribers do not get the events. It calls reject for each that is wrong,
	// and the rest go on. An error is the grid's, and comes with the number of those that are dealt with.
	Inject func(ctx context.Context, events []Injected, reject func(index int, cause error)) (done int, err error)
	// Reject adds an event that could not be injected to the dead letters. Replay injects it as if it had keys.
	Reject func(ctx context.Context, e Injected, cause error) error
	// OnClose, if it is set, is what Close does last.
	OnClose func()
}

// Injected is an event from a client of another system.
type Injected struct {
	Stream string
	JSON   []byte
	// Keyless sends it only to the PEs that read the stream with OnAny, and all such events of a client to one node.
	Keyless bool
}
