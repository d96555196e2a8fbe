package process

import (
	"errors"
	"os"
	"unsafe"

	"github.com/edsrzf/mmap-go"
)

// Page is where a worker notes what each of its lanes is running. A worker
// process maps it from a file, so a note costs one store and outlives a crash.
type Page []byte

// pageStride gives each lane its own cache line.
const pageStride = 64

// NewPage makes a page in ordinary memory.
func NewPage(lanes int) Page { return make(Page, lanes*pageStride) }

func (p Page) lanes() int { return len(p) / pageStride }

// Note replaces a lane's note. A lane in the node's own process may outlive its
// worker and race with the reading, but then its note no longer matters.
//
//go:norace
func (p Page) Note(lane int, running uint64) {
	*p.note(lane) = running
}

func (p Page) note(lane int) *uint64 { return (*uint64)(unsafe.Pointer(&p[lane*pageStride])) }

func (p Page) notes() map[int]uint64 {
	notes := map[int]uint64{}
	for lane := range p.lanes() {
		notes[lane] = *p.note(lane)
	}
	return notes
}

// mapPage is never undone: the mapping ends with the process.
func mapPage(path string) (Page, error) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	mapped, err := mmap.Map(file, mmap.RDWR, 0)
	return Page(mapped), errors.Join(err, file.Close())
}
