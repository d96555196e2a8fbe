package access

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func FuzzRevokedKeysFile(f *testing.F) {
	f.Add([]byte(`{"format":1,"revoked":["alice","bob/0123456789abcdef"]}`))
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, text []byte) {
		if err := os.WriteFile(filepath.Join(dir, listFile), text, 0o600); err != nil {
			t.Fatal(err)
		}
		before, err := openList(dir)
		if err != nil {
			return
		}
		before.add([]string{"one more"})
		if err := before.store(); err != nil {
			t.Fatal(err)
		}
		if after, err := openList(dir); err != nil || !slices.Equal(after.all(), before.all()) {
			t.Errorf("%q has not survived: %v", before.all(), err)
		}
	})
}
