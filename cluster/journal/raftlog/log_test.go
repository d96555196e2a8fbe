package raftlog

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/hashicorp/raft"
)

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func check[T any](v T, err error) T {
	must(err)
	return v
}

func store(l *Log, entries ...*raft.Log) {
	must(errors.Join(l.Append(entries), l.Sync()))
}

func lettered(index uint64) *raft.Log {
	return &raft.Log{Index: index, Data: bytes.Repeat([]byte{'a' + byte(index-1)}, 1000)}
}

// spoiled returns the folder of a log with the batches a, b and cd, in which one entry is partly overwritten.
func spoiled(t *testing.T, letter string, filler byte) (dir string) {
	dir = t.TempDir()
	l := check(Open(dir))
	store(l, lettered(1))
	store(l, lettered(2))
	store(l, lettered(3), lettered(4))
	must(l.Close())
	path := check(filepath.Glob(filepath.Join(dir, "*.log")))[0]
	content := check(os.ReadFile(path))
	copy(content[bytes.Index(content, bytes.Repeat([]byte(letter), 100))+500:], bytes.Repeat([]byte{filler}, 400))
	must(os.WriteFile(path, content, 0o600))
	return dir
}

func TestATornBatchCostsOnlyItselfAndNeverComesBack(t *testing.T) {
	for _, filler := range []byte{0, 0xA5} {
		dir := spoiled(t, "c", filler)
		l := check(Open(dir))
		if _, last := l.Extent(); last != 2 {
			t.Errorf("filler %x: the last entry is %d", filler, last)
		}
		store(l, lettered(3)) // which ends just where the old fourth begins
		must(l.Close())

		l = check(Open(dir))
		if _, last := l.Extent(); last != 3 {
			t.Errorf("filler %x: after one more the last entry is %d", filler, last)
		}
		must(l.Close())
	}
}

func TestDamageToWhatWasSyncedIsNotTakenForATornTail(t *testing.T) {
	for _, letter := range []string{"a", "b"} {
		if _, err := Open(spoiled(t, letter, 0)); !errors.Is(err, ErrDamaged) {
			t.Errorf("entry %s: %v", letter, err)
		}
	}
}

func TestAMissingFileIsDamage(t *testing.T) {
	for _, missing := range []string{"*02-*.log", "*03-*.log", marksName} {
		dir := t.TempDir()
		l := check(Open(dir))
		for index := range uint64(3) {
			store(l, &raft.Log{Index: index + 1, Data: make([]byte, segmentBytes)})
		}
		must(l.Close())
		must(os.Remove(check(filepath.Glob(filepath.Join(dir, missing)))[0]))
		if _, err := Open(dir); !errors.Is(err, ErrDamaged) {
			t.Errorf("without %s: %v", missing, err)
		}
	}
}

func TestAFileThatACrashLeftUnmarkedIsMissedLater(t *testing.T) {
	dir := t.TempDir()
	l := check(Open(dir))
	store(l, &raft.Log{Index: 1})
	must(errors.Join(l.SetUint64([]byte(newestKey), 0), l.Close()))
	must(check(Open(dir)).Close())
	must(os.Remove(check(filepath.Glob(filepath.Join(dir, "*.log")))[0]))
	if _, err := Open(dir); !errors.Is(err, ErrDamaged) {
		t.Errorf("got %v", err)
	}
}

func TestAVoteOutlivesDamageToEitherCopy(t *testing.T) {
	dir, key := t.TempDir(), []byte("term")
	l := check(Open(dir))
	must(errors.Join(l.SetUint64(key, 6), l.SetUint64(key, 7), l.Close()))
	spoil := func(offsets ...int) {
		content := check(os.ReadFile(filepath.Join(dir, marksName)))
		for _, at := range offsets {
			content[at+10]++
		}
		must(os.WriteFile(filepath.Join(dir, marksName), content, 0o600))
	}
	for _, at := range []int{0, copyBytes} {
		spoil(at)
		l = check(Open(dir))
		if term := check(l.GetUint64(key)); term != 7 {
			t.Errorf("after damage at %d the term is %d", at, term)
		}
		must(l.Close())
	}
	spoil(0, copyBytes)
	if _, err := Open(dir); !errors.Is(err, ErrDamaged) {
		t.Errorf("without either: %v", err)
	}
}

func TestALogHoldsWhatAListWouldAndNoFileMore(t *testing.T) {
	random, dir := rand.New(rand.NewPCG(1, 2)), t.TempDir()
	l := check(Open(dir))
	var want []*raft.Log
	next := uint64(1)
	appendSome := func(term uint64) {
		before := len(want)
		for range 1 + random.IntN(3) {
			data := make([]byte, []int{0, 10, 1000, 1000, segmentBytes / 3}[random.IntN(5)])
			copy(data, []byte{byte(term), byte(next)})
			want, next = append(want, &raft.Log{Index: next, Term: term, Type: raft.LogType(term % 3), Data: data}), next+1
		}
		store(l, want[before:]...)
	}
	for term := range uint64(120) {
		switch choice := random.IntN(8); {
		case choice == 0:
			must(l.Close())
			l = check(Open(dir))
		case choice == 1 && len(want) > 0: // a conflict
			keep := random.IntN(len(want))
			next, want = want[keep].Index, want[:keep]
			must(l.DeleteFrom(next))
			appendSome(term)
		case choice == 2 && len(want) > 0: // a snapshot
			want = want[random.IntN(len(want)):]
			must(l.DeleteBefore(want[0].Index))
		case choice == 3 && term%3 == 0: // a leader's snapshot
			must(l.DeleteBefore(next))
			want, next = nil, next+random.Uint64N(2)*10
		default:
			appendSome(term)
		}
		compare(t, l, want)
	}
	must(errors.Join(l.DeleteBefore(next), l.Close()))
	if left := check(filepath.Glob(filepath.Join(dir, "*.log"))); len(left) > 0 {
		t.Errorf("%q are left", left)
	}
}

func compare(t *testing.T, l *Log, want []*raft.Log) {
	t.Helper()
	var first, last uint64
	if len(want) > 0 {
		first, last = want[0].Index, want[len(want)-1].Index
	}
	if gotFirst, gotLast := l.Extent(); gotFirst != first || gotLast != last {
		t.Fatalf("the log has %d to %d, want %d to %d", gotFirst, gotLast, first, last)
	}
	var got raft.Log
	for _, entry := range want {
		if must(l.GetLog(entry.Index, &got)); got.Term != entry.Term || got.Type != entry.Type || !bytes.Equal(got.Data, entry.Data) {
			t.Fatalf("entry %d has term %d and %d bytes, want %d and %d", entry.Index, got.Term, len(got.Data), entry.Term, len(entry.Data))
		}
	}
	for _, index := range []uint64{first - 1, last + 1} {
		if err := l.GetLog(index, &got); !errors.Is(err, raft.ErrLogNotFound) {
			t.Fatalf("entry %d: %v", index, err)
		}
	}
}

func FuzzASegmentOpensOrIsDamaged(f *testing.F) {
	s := &segment{salt: 1}
	f.Add(append(s.header(&raft.Log{Data: []byte("data")}, true), "data"...))
	f.Fuzz(func(t *testing.T, content []byte) {
		s := &segment{path: filepath.Join(t.TempDir(), "segment"), first: 1, salt: 1}
		must(os.WriteFile(s.path, content, 0o600))
		if err := s.scan(); (err != nil && !errors.Is(err, ErrDamaged)) || s.offset(s.next()) > int64(len(content)) {
			t.Errorf("%v, with records that end at %v", err, s.ends)
		}
	})
}
