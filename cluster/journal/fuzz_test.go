package journal

import (
	"bytes"
	"crypto/sha256"
	"io"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/actorgrid/actorgrid/messages"
	"github.com/actorgrid/actorgrid/messages/testkit"
)

var (
	sampleTable = &messages.Table{Version: 1, Types: []*messages.ElementType{{
		Signature: &messages.ElementSignature{Name: "t", Volatile: true}, Shards: []*messages.Shard{{Owner: 1, Epoch: 1}},
	}}}
	sampleFragment = &messages.Fragment{
		Shard: messages.ShardID(messages.NameHash("t"), 0), Epoch: 1, Number: 1, Data: []byte("record"), KeepFrom: 1, Handover: true,
		Cells: []*messages.Cell{{Key: []byte("k"), Value: []byte("v")}, {Key: []byte{0xff}, Change: messages.Cell_DELETE_PREFIX}},
	}
	sampleSnapshot = messages.Frame{Body: sampleFragment}.Append(messages.Frame{Body: sampleTable}.Append(nil))
)

func emptyState(f *testing.F) *state {
	s, err := openState(f.TempDir(), hclog.NewNullLogger())
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(func() { _ = s.close() })
	return s
}

// wantRestorable wants the state's own snapshot to bring it back.
func wantRestorable(t *testing.T, s *state) {
	var before, after bytes.Buffer
	if err := s.copyTo(&before); err != nil {
		t.Fatal(err)
	}
	if err := s.Restore(io.NopCloser(bytes.NewReader(before.Bytes()))); err != nil {
		t.Fatal(err)
	}
	if err := s.copyTo(&after); err != nil || !bytes.Equal(before.Bytes(), after.Bytes()) {
		t.Errorf("its snapshot restores another state: %v", err)
	}
}

func FuzzEntry(f *testing.F) {
	for _, entry := range []*messages.Entry{
		{Table: sampleTable, Fragments: []*messages.Fragment{sampleFragment}},
		{Fragments: []*messages.Fragment{{Number: 1, Handover: true}}},
	} {
		encoded, _ := entry.MarshalVT()
		f.Add(encoded)
	}
	s := emptyState(f)
	f.Fuzz(func(t *testing.T, encoded []byte) {
		if entry := (&messages.Entry{}); entry.UnmarshalVTUnsafe(encoded) != nil || checkTable(entry.Table) != nil {
			return // as the leader does
		}
		if err := s.Restore(io.NopCloser(bytes.NewReader(messages.Frame{Body: sampleTable}.Append(nil)))); err != nil {
			t.Fatal(err)
		}
		s.Apply(&raft.Log{Data: encoded})
		wantRestorable(t, s)
	})
}

func FuzzSnapshot(f *testing.F) {
	f.Add(sampleSnapshot)
	f.Add(messages.Frame{Body: &messages.Table{Types: []*messages.ElementType{{}}}}.Append(nil))
	s := emptyState(f)
	f.Fuzz(func(t *testing.T, snapshot []byte) {
		if s.Restore(io.NopCloser(bytes.NewReader(snapshot))) == nil {
			wantRestorable(t, s)
		}
	})
}

func FuzzBackup(f *testing.F) {
	digest := sha256.Sum256(sampleSnapshot)
	f.Add(messages.Frame{Body: &messages.Seal{Sha256: digest[:]}}.Append(append([]byte(backupHeading), sampleSnapshot...)))
	f.Add([]byte(backupHeading + "\x00\x00\x40\x00\x00\x00"))
	f.Fuzz(func(t *testing.T, backup []byte) {
		testkit.Frugal(t, backup, func() {
			var read []byte
			err := ReadBackup(bytes.NewReader(backup), func(m messages.Message) error {
				read = messages.Frame{Body: m}.Append(read)
				return nil
			})
			if err == nil && !bytes.Equal(read, sampleSnapshot) {
				t.Errorf("a changed backup has passed: %q", read)
			}
		})
	})
}
