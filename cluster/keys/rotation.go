package keys

import (
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
)

// Step is a step of a rotation. Nodes that are at most one step apart understand each other.
type Step string

// The steps, in order.
const (
	Add    Step = "add"    // a new secret is accepted too
	Switch Step = "switch" // it is the current one, and the old one is still accepted
	Retire Step = "retire" // only one is left, as before a first rotation
)

const acceptedBlock = "ACTORGRID ACCEPTED NODE KEY"

// Next is the step that follows s.
func (s Step) Next() Step { return map[Step]Step{Retire: Add, Add: Switch, Switch: Retire}[s] }

// nodeKey is what a node key's file holds.
type nodeKey struct {
	current, accepted []byte
	origin            string // empty until it is first rotated
	step              Step   // the last that was taken
}

func (k nodeKey) secrets() [][]byte {
	if k.accepted == nil {
		return [][]byte{k.current}
	}
	return [][]byte{k.current, k.accepted}
}

func readNodeKey(dir string) (nodeKey, error) {
	path := filepath.Join(dir, NodeFile)
	text, err := os.ReadFile(path)
	if err != nil {
		return nodeKey{}, explainNoNodeKey(err)
	}
	key, err := parseNodeKey(path, text)
	if err != nil {
		return key, Refusef(ErrRefused, "%w", err)
	}
	return key, nil
}

func parseNodeKey(path string, text []byte) (nodeKey, error) {
	blocks, err := parseBlocks(path, text, nodeBlock, firstVersion, rotatedVersion)
	if err != nil {
		return nodeKey{}, err
	}
	key, headers := nodeKey{current: blocks[0].Bytes, step: Retire}, blocks[0].Headers
	if headers["Version"] == firstVersion {
		return key, nil
	}
	key.origin, key.step = headers["Origin"], Step(headers["Step"])
	if key.origin == "" || key.step.Next() == "" {
		return key, fmt.Errorf("key file %s is damaged: its Origin or Step is wrong", path)
	}
	if key.step == Retire {
		return key, nil
	}
	// A file that is still being copied must not pass for a finished rotation.
	if len(blocks) < 2 || blocks[1].Type != acceptedBlock || len(blocks[1].Bytes) != secretSize {
		return key, fmt.Errorf("key file %s is damaged: it lacks its second key", path)
	}
	key.accepted = blocks[1].Bytes
	return key, nil
}

func (k nodeKey) blocks() []*pem.Block {
	headers := map[string]string{"Version": rotatedVersion, "Origin": k.origin, "Step": string(k.step)}
	blocks := []*pem.Block{{Type: nodeBlock, Headers: headers, Bytes: k.current}}
	if k.accepted != nil {
		blocks = append(blocks, &pem.Block{Type: acceptedBlock, Bytes: k.accepted})
	}
	return blocks
}

// Rotate takes a step with the node key in dir. Switch also renews a client key beside it.
func Rotate(dir string, step Step) error {
	before, err := LoadNode(dir)
	if err != nil {
		return err
	}
	key, err := parseNodeKey(before.path, before.ring.Load().text)
	if err != nil {
		return err
	}
	if step != key.step.Next() {
		return fmt.Errorf("the next step for %s is %s, not %s", before.path, key.step.Next(), step)
	}
	key.origin, key.step = before.Origin(), step
	switch step {
	case Add:
		key.accepted = newSecret()
	case Switch:
		key.current, key.accepted = key.accepted, key.current
		// First, so that the step can be taken again if this fails. Nodes accept the new secret already.
		if err := renewClient(dir, before.Fingerprint(), key.current); err != nil {
			return err
		}
	case Retire:
		key.accepted = nil
	}
	return write(before.path, key.blocks(), os.Rename)
}

// renewClient issues dir's client key again with its name and expiry, if it has one of the old authority.
func renewClient(dir, oldAuthority string, secret []byte) error {
	old, err := load(filepath.Join(dir, ClientFile), Client)
	if err != nil || old.Fingerprint() != oldAuthority {
		return nil
	}
	leaf := old.current().certificate.Leaf
	client, err := issue(secret, Client, leaf.Subject.CommonName, leaf.NotAfter)
	if err != nil {
		return err
	}
	return write(old.path, client.blocks(), os.Rename)
}
