package element

const (
	// A state of patchedBytes or more is written as a patch of its last encoding, if the lane still has that.
	patchedBytes = 4 << 10
	// baseBytes of such encodings are kept by a lane.
	baseBytes = 128 << 20
	// maxPatches in a row bound the time that a state takes to load.
	maxPatches = 256
)

// bases are large states as their shards have last written them. Any can be forgotten at any time.
type bases struct {
	of    map[*entry]base
	bytes int
	patch []byte
}

type base struct {
	encoded []byte
	patches int
}

// rewrite notes that a state is being written. It returns a patch to write in its place, valid until the next call, or nil.
func (b *bases) rewrite(e *entry, encoded []byte) (patch []byte) {
	if len(encoded) < patchedBytes {
		b.forget(e)
		return nil
	}
	if last := b.of[e]; last.encoded != nil && last.patches < maxPatches {
		b.patch = appendPatch(b.patch[:0], last.encoded, encoded)
		if len(b.patch) <= len(encoded)/2 {
			b.replace(e, encoded, last.patches+1)
			return b.patch
		}
		b.patch = nil
	}
	b.replace(e, encoded, 0)
	return nil
}

func (b *bases) replace(e *entry, encoded []byte, patches int) {
	buffer := b.of[e].encoded
	b.of[e] = base{append(buffer[:0], encoded...), patches}
	b.bytes += cap(b.of[e].encoded) - cap(buffer)
	for other := range b.of {
		if b.bytes <= baseBytes {
			return
		}
		b.forget(other)
	}
}

func (b *bases) has(e *entry) bool { return b.bytes > 0 && b.of[e].encoded != nil }

func (b *bases) forget(e *entry) {
	if b.has(e) {
		b.bytes -= cap(b.of[e].encoded)
		delete(b.of, e)
	}
}

func (b *bases) forgetAll(s *shard) {
	if b.bytes > 0 {
		for _, e := range s.entries {
			b.forget(e)
		}
	}
}
