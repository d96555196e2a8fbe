package keys

import (
	"os"
	"path/filepath"
	"testing"
)

func FuzzKeyFile(f *testing.F) {
	dir := f.TempDir()
	add := func(err error, name string) {
		text, readErr := os.ReadFile(filepath.Join(dir, name))
		if err != nil || readErr != nil {
			f.Fatal(err, readErr)
		}
		f.Add(text)
	}
	_, err := Create(dir)
	add(err, NodeFile)
	add(nil, ClientFile)
	add(Rotate(dir, Add), NodeFile)
	f.Fuzz(func(t *testing.T, text []byte) {
		id := &Identity{role: Node}
		for _, parse := range []func([]byte) (*ring, error){id.parseNode, id.parseClient} {
			if r, err := parse(text); err == nil {
				if id.ring.Store(r); id.Credential().Authority != id.Fingerprint() || len(id.TLS().Certificates) != 1 {
					t.Errorf("it has passed as %+v", id.Credential())
				}
			}
		}
	})
}
