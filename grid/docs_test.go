package grid_test

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
)

func TestTheTestsThatHoldTheGuaranteesExist(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../docs/guarantees.md")
	rows := regexp.MustCompile("(?m)^\\| `([a-z0-9/]+)` \\|(.*)").FindAllSubmatch(page, -1)
	if len(rows) == 0 {
		t.Fatalf("the page names no package: %v", err)
	}
	for _, row := range rows {
		files, _ := filepath.Glob(filepath.Join("..", string(row[1]), "*_test.go"))
		for _, name := range regexp.MustCompile(`Test[A-Z]\w+`).FindAllString(string(row[2]), -1) {
			if !slices.ContainsFunc(files, func(file string) bool {
				source, _ := os.ReadFile(file)
				return bytes.Contains(source, []byte("\nfunc "+name+"("))
			}) {
				t.Errorf("package %s has no %s", row[1], name)
			}
		}
	}
}
