package keys

import (
	"bytes"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func shakeHands(t *testing.T, dialler, server *Identity) bool {
	listener := must(tls.Listen("tcp", "127.0.0.1:0", server.TLS("test")))
	defer listener.Close()
	accepted := make(chan error)
	go func() {
		conn := must(listener.Accept())
		defer conn.Close()
		accepted <- conn.(*tls.Conn).HandshakeContext(t.Context())
	}()
	conn := must(net.Dial("tcp", listener.Addr().String()))
	defer conn.Close()
	return errors.Join(tls.Client(conn, dialler.TLS("test")).Handshake(), <-accepted) == nil
}

func TestNodesOneStepApartUnderstandEachOther(t *testing.T) {
	dir, first := newKeys(t)
	before, oldClient := first, must(LoadClient(dir))
	for _, step := range []Step{Add, Switch, Retire, Add} {
		if err := Rotate(dir, step.Next()); err == nil {
			t.Fatalf("%s could be skipped", step)
		}
		must(0, Rotate(dir, step))
		after, client := must(LoadNode(dir)), must(LoadClient(dir))
		if !shakeHands(t, before, after) || !shakeHands(t, after, before) || !shakeHands(t, client, before) || !shakeHands(t, client, after) {
			t.Errorf("%s splits the grid", step)
		}
		if after.Origin() != first.Fingerprint() || !after.AcceptsToken(before.Token()) || !before.AcceptsToken(after.Token()) {
			t.Errorf("after %s the origin or the token is wrong", step)
		}
		oldStillCounts := strings.Contains(strings.Join(after.Fingerprints(), " "), first.Fingerprint())
		if shakeHands(t, oldClient, after) != oldStillCounts || after.AcceptsToken(first.Token()) != oldStillCounts || (step == Retire && oldStillCounts) {
			t.Errorf("after %s the old client key or token is treated wrongly", step)
		}
		before = after
	}
}

func TestAHalfCopiedOrForeignFileChangesNoRunningNode(t *testing.T) {
	dir, node := newKeys(t)
	otherDir, _ := newKeys(t)
	path := filepath.Join(dir, NodeFile)
	must(0, Rotate(dir, Add))
	whole := must(os.ReadFile(path))
	for _, text := range [][]byte{nil, whole[:bytes.LastIndex(whole, []byte("-----BEGIN"))], must(os.ReadFile(filepath.Join(otherDir, NodeFile)))} {
		must(0, os.WriteFile(path, text, 0o600))
		if changed, err := node.Reload(); changed || err == nil {
			t.Errorf("took %q", text)
		}
	}
	must(0, os.WriteFile(path, whole, 0o600))
	if !must(node.Reload()) || len(node.Fingerprints()) != 2 {
		t.Errorf("the node has %v", node.Fingerprints())
	}
}

func TestFormatVersion2StillOpens(t *testing.T) {
	dir := t.TempDir()
	stored := "-----BEGIN ACTORGRID NODE KEY-----\nOrigin: 0123456789abcdef\nStep: switch\nVersion: 2\n\n" + strings.Repeat("B", 42) + "A=\n" +
		"-----END ACTORGRID NODE KEY-----\n-----BEGIN ACTORGRID ACCEPTED NODE KEY-----\n" + strings.Repeat("A", 43) + "=\n" +
		"-----END ACTORGRID ACCEPTED NODE KEY-----\n"
	must(0, os.WriteFile(filepath.Join(dir, NodeFile), []byte(stored), 0o400))
	if id := must(LoadNode(dir)); id.Origin() != "0123456789abcdef" || id.Fingerprints()[1] != "39bf3fffb22bd85a" {
		t.Errorf("origin %s, keys %v", id.Origin(), id.Fingerprints())
	}
}

func TestAnIssuedKeyHasItsNameAndExpiryAndIsNeverOverwritten(t *testing.T) {
	dir, _ := newKeys(t)
	out, expires := t.TempDir(), time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)
	issued := must(IssueClient(dir, out, "alice", expires))
	if _, err := IssueClient(dir, out, "bob", expires); err == nil {
		t.Error("a key was overwritten")
	}
	key := must(LoadClient(out)).Credential()
	if key != issued || key.Name != "alice" || key.Role != Client || CheckNameOrID(key.ID) != nil {
		t.Errorf("issued %+v, read %+v", issued, key)
	}
	if key.Check(expires) != nil || !errors.Is(key.Check(expires.Add(time.Second)), ErrRefused) {
		t.Errorf("it does not expire at %v", expires)
	}
}
