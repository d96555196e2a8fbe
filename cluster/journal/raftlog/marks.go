package raftlog

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	marksName = "marks"
	copyBytes = 4 << 10

	// The log keeps these beside Raft's own: its first index, and that of its newest file, which could otherwise go missing unnoticed.
	firstKey  = "FirstIndex"
	newestKey = "NewestFile"
)

// Marks is a raft.StableStore. Its file has two copies, which are overwritten in turn:
// so a vote needs no free disk, and neither a crash nor damage to one copy loses it.
type Marks struct {
	mu     sync.Mutex
	file   vfs.File
	values map[string][]byte
}

// openMarks takes a file without a sound copy for a new one, unless the log has entries.
func openMarks(path string, hasEntries bool) (*Marks, error) {
	file, err := vfs.Default.OpenReadWrite(path, vfs.WriteCategoryUnspecified)
	if err != nil {
		return nil, err
	}
	m := &Marks{file: file, values: map[string][]byte{}}
	content, err := io.ReadAll(file)
	switch {
	case err != nil:
	case m.decode(content), len(content) > copyBytes && m.decode(content[copyBytes:]):
	case hasEntries || len(content) > copyBytes:
		err = fmt.Errorf("%w: %s cannot be read", ErrDamaged, path)
	}
	if err == nil {
		err = m.store(m.values) // a crash may have left the two apart
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return m, nil
}

func (m *Marks) decode(content []byte) (sound bool) {
	if len(content) < copyBytes || crc32.Checksum(content[crc32.Size:copyBytes], castagnoli) != binary.BigEndian.Uint32(content) {
		return false
	}
	return json.Unmarshal(bytes.TrimRight(content[crc32.Size:copyBytes], "\x00"), &m.values) == nil
}

func (m *Marks) store(values map[string][]byte) error {
	text, _ := json.Marshal(values) // a map of bytes has no way to fail
	content := make([]byte, copyBytes)
	if copy(content[crc32.Size:], text) < len(text) {
		return fmt.Errorf("the log's marks have %d bytes, and do not fit", len(text))
	}
	binary.BigEndian.PutUint32(content, crc32.Checksum(content[crc32.Size:], castagnoli))
	// The second copy first would leave a new file with no sound one, yet long enough to have had one.
	for _, at := range []int64{0, copyBytes} {
		if _, err := m.file.WriteAt(content, at); err != nil {
			return err
		}
		if err := m.file.SyncData(); err != nil {
			return err
		}
	}
	m.values = values
	return nil
}

// Set returns once the value is synced.
func (m *Marks) Set(key, value []byte) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	values := maps.Clone(m.values)
	values[string(key)] = bytes.Clone(value)
	return m.store(values)
}

// Get returns nil for a key that was never set.
func (m *Marks) Get(key []byte) ([]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.values[string(key)], nil
}

// SetUint64 is Set for a number.
func (m *Marks) SetUint64(key []byte, value uint64) error {
	return m.Set(key, binary.BigEndian.AppendUint64(nil, value))
}

// GetUint64 returns 0 for a key that was never set.
func (m *Marks) GetUint64(key []byte) (uint64, error) {
	value, err := m.Get(key)
	if len(value) != 8 {
		return 0, err
	}
	return binary.BigEndian.Uint64(value), nil
}
