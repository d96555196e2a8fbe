package testkit

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"github.com/actorgrid/actorgrid/messages"
)

// Cells stands in for a shard's cells in the journal: it holds what has committed.
type Cells map[string][]byte

// Get returns a copy of a cell's value, or nil.
func (c Cells) Get(key []byte) ([]byte, error) { return bytes.Clone(c[string(key)]), nil }

// Scan visits the cells with a prefix, in the order of their keys.
func (c Cells) Scan(prefix []byte, each func(key, value []byte) error) error {
	for _, key := range slices.Sorted(maps.Keys(c)) {
		if strings.HasPrefix(key, string(prefix)) {
			if err := each([]byte(key), bytes.Clone(c[key])); err != nil {
				return err
			}
		}
	}
	return nil
}

// Apply commits changes.
func (c Cells) Apply(changes ...*messages.Cell) {
	for _, cell := range changes {
		switch key := string(cell.Key); cell.Change {
		case messages.Cell_PUT:
			c[key] = cell.Value
		case messages.Cell_DELETE:
			delete(c, key)
		case messages.Cell_DELETE_PREFIX:
			maps.DeleteFunc(c, func(other string, _ []byte) bool { return strings.HasPrefix(other, key) })
		}
	}
}
