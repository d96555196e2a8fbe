package messages

import "reflect"

// Message is any message of the wire schema.
type Message interface {
	SizeVT() int
	MarshalToSizedBufferVT(buffer []byte) (int, error)
	UnmarshalVTUnsafe(data []byte) error
}

// kinds numbers the messages that can be the body of a frame. Numbers are part
// of the protocol, and of snapshots and backups: append only.
var kinds = []reflect.Type{
	reflect.TypeFor[Hello](),
	reflect.TypeFor[Heartbeat](),
	reflect.TypeFor[Watch](),
	reflect.TypeFor[Unwatch](),
	reflect.TypeFor[Terminated](),
	reflect.TypeFor[GetStatus](),
	reflect.TypeFor[Status](),
	reflect.TypeFor[Open](),
	reflect.TypeFor[Opened](),
	reflect.TypeFor[Tasks](),
	reflect.TypeFor[Update](),
	reflect.TypeFor[Logged](),
	reflect.TypeFor[Results](),
	reflect.TypeFor[Received](),
	reflect.TypeFor[Cancel](),
	reflect.TypeFor[Close](),
	reflect.TypeFor[Ended](),
	reflect.TypeFor[Attach](),
	reflect.TypeFor[Recall](),
	reflect.TypeFor[Report](),
	reflect.TypeFor[Prepare](),
	reflect.TypeFor[Prepared](),
	reflect.TypeFor[Run](),
	reflect.TypeFor[Ran](),
	reflect.TypeFor[Cut](),
	reflect.TypeFor[Leave](),
	reflect.TypeFor[BlobPut](),
	reflect.TypeFor[BlobGet](),
	reflect.TypeFor[BlobHave](),
	reflect.TypeFor[Table](),
	reflect.TypeFor[Entry](),
	reflect.TypeFor[Fragment](),
	reflect.TypeFor[Presence](),
	reflect.TypeFor[Outcome](),
	reflect.TypeFor[Events](),
	reflect.TypeFor[Acks](),
	reflect.TypeFor[Resend](),
	reflect.TypeFor[Throttle](),
	reflect.TypeFor[Read](),
	reflect.TypeFor[Reading](),
	reflect.TypeFor[GetLayout](),
	reflect.TypeFor[Layout](),
	reflect.TypeFor[Setup](),
	reflect.TypeFor[Load](),
	reflect.TypeFor[Commit](),
	reflect.TypeFor[Committed](),
	reflect.TypeFor[Stored](),
	reflect.TypeFor[Fetch](),
	reflect.TypeFor[Fetched](),
	reflect.TypeFor[ListSessions](),
	reflect.TypeFor[Sessions](),
	reflect.TypeFor[Hire](),
	reflect.TypeFor[Crowded](),
	reflect.TypeFor[Resume](),
	reflect.TypeFor[Logs](),
	reflect.TypeFor[Seal](),
	reflect.TypeFor[Backup](),
	reflect.TypeFor[Drain](),
	reflect.TypeFor[Remove](),
	reflect.TypeFor[Move](),
	reflect.TypeFor[Inspect](),
	reflect.TypeFor[Inspection](),
	reflect.TypeFor[Census](),
	reflect.TypeFor[Revoked](),
	reflect.TypeFor[Vet](),
	reflect.TypeFor[Vetted](),
}

var kindOf = func() map[reflect.Type]uint32 {
	numbers := make(map[reflect.Type]uint32, len(kinds))
	for number, kind := range kinds {
		numbers[reflect.PointerTo(kind)] = uint32(number)
	}
	return numbers
}()

// OneOfEach returns an empty message of every kind.
func OneOfEach() (all []Message) {
	for _, kind := range kinds {
		all = append(all, reflect.New(kind).Interface().(Message))
	}
	return all
}

// ClientMaySend reports whether a peer with only a client key may send m to an actor.
func ClientMaySend(m Message) bool {
	switch m.(type) {
	case *Watch, *Unwatch, *Terminated, *GetStatus, *Open, *Tasks, *Update, *Received, *Cancel, *Close, *GetLayout, *Events, *Read,
		*Fetch, *ListSessions:
		return true
	}
	return false
}
