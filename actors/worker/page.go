package worker

import (
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"

	"github.com/edsrzf/mmap-go"
)

// page is where a worker notes the task that each slot is running. A worker
// process maps it from a file, so a note costs one store and outlives a crash.
type page []byte

const (
	pageFile = "running"
	// pageStride gives each slot its own cache line.
	pageStride = 64
)

func newPage(slots int) page { return make(page, slots*pageStride) }

func (p page) slots() int { return len(p) / pageStride }

func (p page) note(slot uint32, task int64) {
	binary.NativeEndian.PutUint64(p[slot*pageStride:], uint64(task))
}

func createPage(dir string, slots int) error {
	return os.WriteFile(filepath.Join(dir, pageFile), newPage(slots), 0o600)
}

// mapPage is never undone: the mapping ends with the process.
func mapPage(dir string) (page, error) {
	file, err := os.OpenFile(filepath.Join(dir, pageFile), os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	mapped, err := mmap.Map(file, mmap.RDWR, 0)
	return page(mapped), errors.Join(err, file.Close())
}

// readPage returns each slot's last task, or nothing if the page is unreadable.
func readPage(dir string) map[uint32]int64 {
	content, _ := os.ReadFile(filepath.Join(dir, pageFile))
	tasks := map[uint32]int64{}
	for slot := range page(content).slots() {
		tasks[uint32(slot)] = int64(binary.NativeEndian.Uint64(content[slot*pageStride:]))
	}
	return tasks
}
