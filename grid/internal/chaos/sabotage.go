//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/actorgrid/actorgrid/grid/internal/chaos/history"
)

// breakage is an edit that the compiler lays over the source, so that the product needs no switch for it.
type breakage struct {
	file, text, replacement string
	promise                 int // that it breaks
}

var sabotages = map[string]breakage{
	// A shard answers without proof that its epoch is still the current one.
	"fencing": {"actors/element/lane.go", "l.wantRound, l.next = true, append(l.next, do)", "l.wantRound = true; do()", 7},
	// A shard takes a part that it has had for a new one.
	"deduplication": {"actors/element/shard.go", "case part.Number == handled+1:\n", "default:\n", 8},
}

func (b breakage) noticedIn(report history.Report) error {
	if len(report[b.promise].Violations) == 0 {
		return fmt.Errorf("the sabotage breaks promise %d, and the checker has not noticed", b.promise)
	}
	fmt.Println("the checker has noticed the sabotage")
	return nil
}

func nodeProgram(dir string) string { return filepath.Join(dir, "node") }

// installNodeProgram builds a sabotaged one from the source, whose top folder must be the current one.
func installNodeProgram(dir, sabotage string) error {
	if sabotage == "" {
		return os.Symlink("/proc/self/exe", nodeProgram(dir))
	}
	b, known := sabotages[sabotage]
	if !known {
		return fmt.Errorf("there is no sabotage %q", sabotage)
	}
	source, err := os.ReadFile(b.file)
	if err != nil || strings.Count(string(source), b.text) != 1 {
		return errors.Join(err, fmt.Errorf("%s must have the text %q once", b.file, b.text))
	}
	broken, overlayFile := filepath.Join(dir, "broken.go"), filepath.Join(dir, "overlay.json")
	overlay, _ := json.Marshal(struct{ Replace map[string]string }{map[string]string{b.file: broken}})
	edited := strings.Replace(string(source), b.text, b.replacement, 1)
	if err := errors.Join(os.WriteFile(broken, []byte(edited), 0o600), os.WriteFile(overlayFile, overlay, 0o600)); err != nil {
		return err
	}
	if output, err := exec.Command("go", "build", "-overlay", overlayFile, "-o", nodeProgram(dir), "./grid/internal/chaos").CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	return nil
}
