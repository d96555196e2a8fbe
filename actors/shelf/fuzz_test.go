package shelf

import (
	"math"
	"testing"

	"github.com/actorgrid/actorgrid/messages"
	"github.com/actorgrid/actorgrid/messages/testkit"
)

func FuzzLabel(f *testing.F) {
	some := []*messages.Range{{First: 2, Count: 3}, {First: 7, Count: 1}}
	f.Add(Put(nil, &messages.Shelved{All: &messages.Range{First: 1, Count: 9}, Kept: some, Size: 20}).Value)
	f.Add([]byte{})
	f.Fuzz(func(t *testing.T, label []byte) {
		cells, s := testkit.Cells{}, New(nil)
		if cells.Apply(&messages.Cell{Key: Key(nil, labelKey, 1), Value: label}); s.Load(cells) != nil {
			return
		}
		kept := s.Count()
		if removed := s.Remove(&messages.Range{Count: math.MaxInt64}); removed != kept || kept <= 0 || s.Front() != nil || s.Bytes() != 0 {
			t.Errorf("it keeps %d, and %d can be removed", kept, removed)
		}
		testkit.Frugal(t, label, func() { s.Flush(&Changes{}) })
	})
}
