package raftlog

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/raft"
)

// Where the fields of a record begin. The checksum covers all that follows it.
const (
	saltAt     = 0
	checksumAt = 8
	lengthAt   = 12
	termAt     = 16
	typeAt     = 24
	opensAt    = 25 // 1 in the first record of a batch, which shows that all before it was synced
	dataAt     = 26
)

const (
	segmentName = "%016x-%016x.log"
	// Small batches are written over zeros, since a sync takes far longer if the file has grown.
	smallBatch = 32 << 10
	zerosAhead = 512 << 10
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// segment is one file of consecutive entries.
type segment struct {
	path  string
	file  vfs.File
	first uint64
	// salt is random, so that no entry's data can pass for a record.
	salt uint64
	ends []int64 // of its records

	size   int64 // of the file
	untidy bool  // more than zeros may follow the records
}

func newSegment(dir string, first uint64) (*segment, error) {
	s := &segment{first: first, salt: rand.Uint64()}
	s.path = filepath.Join(dir, fmt.Sprintf(segmentName, s.first, s.salt))
	if err := s.open(); err != nil {
		return nil, err
	}
	if err := syncDir(dir); err != nil {
		return nil, errors.Join(err, s.remove())
	}
	return s, nil
}

func (s *segment) open() (err error) {
	s.file, err = vfs.Default.OpenReadWrite(s.path, vfs.WriteCategoryUnspecified)
	return err
}

func (s *segment) remove() error { return errors.Join(s.file.Close(), os.Remove(s.path)) }

// next is the index after the segment's last.
func (s *segment) next() uint64 { return s.first + uint64(len(s.ends)) }

// offset is where the record of an index begins.
func (s *segment) offset(index uint64) int64 {
	if index == s.first {
		return 0
	}
	return s.ends[index-s.first-1]
}

// scan finds the records. What a crash has left of the last batch is no damage.
func (s *segment) scan() error {
	content, err := os.ReadFile(s.path)
	if err != nil {
		return err
	}
	rest := content
	for record := s.record(rest); record != nil; record = s.record(rest) {
		rest = rest[len(record):]
		s.ends = append(s.ends, int64(len(content)-len(rest)))
	}
	s.size, s.untidy = int64(len(content)), true

	salt := binary.BigEndian.AppendUint64(nil, s.salt)
	for at := bytes.Index(rest, salt); at >= 0; at = bytes.Index(rest, salt) {
		if record := s.record(rest[at:]); record != nil && record[opensAt] == 1 {
			return s.damaged(s.next())
		}
		rest = rest[at+1:]
	}
	return nil
}

func (s *segment) damaged(index uint64) error {
	return fmt.Errorf("%w: entry %d in %s cannot be read", ErrDamaged, index, s.path)
}

// record returns the one with which content begins, or nil if that is not whole.
func (s *segment) record(content []byte) []byte {
	if len(content) < dataAt || binary.BigEndian.Uint64(content[saltAt:]) != s.salt {
		return nil
	}
	end := dataAt + int64(binary.BigEndian.Uint32(content[lengthAt:]))
	if end > int64(len(content)) || crc32.Checksum(content[lengthAt:end], castagnoli) != binary.BigEndian.Uint32(content[checksumAt:]) {
		return nil
	}
	return content[:end]
}

func (s *segment) read(index uint64, entry *raft.Log) error {
	record := make([]byte, s.offset(index+1)-s.offset(index))
	if _, err := s.file.ReadAt(record, s.offset(index)); err != nil {
		return err
	}
	if s.record(record) == nil {
		return s.damaged(index)
	}
	*entry = raft.Log{Index: index, Term: binary.BigEndian.Uint64(record[termAt:]), Type: raft.LogType(record[typeAt]), Data: record[dataAt:]}
	return nil
}

// tidy cuts off what is left of earlier records, or one of them might follow a new one.
func (s *segment) tidy() error {
	if !s.untidy {
		return nil
	}
	s.size = s.offset(s.next())
	err := errors.Join(os.Truncate(s.path, s.size), s.file.Sync())
	s.untidy = err != nil
	return err
}

// write puts a batch after the last record, and returns where its records end.
func (s *segment) write(entries []*raft.Log) (ends []int64, err error) {
	began := s.offset(s.next())
	at := began
	for i, entry := range entries {
		for _, piece := range [][]byte{s.header(entry, i == 0), entry.Data} {
			if _, err := s.file.WriteAt(piece, at); err != nil {
				s.untidy = true
				return nil, err
			}
			at += int64(len(piece))
		}
		ends = append(ends, at)
	}
	if at > s.size && at-began < smallBatch {
		written, _ := s.file.WriteAt(make([]byte, zerosAhead), at) // it works without them
		at += int64(written)
	}
	s.size = max(s.size, at)
	return ends, nil
}

func (s *segment) header(entry *raft.Log, opens bool) []byte {
	header := make([]byte, dataAt)
	binary.BigEndian.PutUint64(header[saltAt:], s.salt)
	binary.BigEndian.PutUint32(header[lengthAt:], uint32(len(entry.Data)))
	binary.BigEndian.PutUint64(header[termAt:], entry.Term)
	header[typeAt] = byte(entry.Type)
	if opens {
		header[opensAt] = 1
	}
	binary.BigEndian.PutUint32(header[checksumAt:], crc32.Update(crc32.Checksum(header[lengthAt:], castagnoli), castagnoli, entry.Data))
	return header
}
