package element

import (
	"bytes"
	"encoding/binary"

	"github.com/actorgrid/actorgrid/messages"
)

// matchBytes is the least that a patch takes from the old bytes at a time.
const matchBytes = 32

// appendPatch says how next differs from old. A patch is steps, each of new bytes as
// a field, and then of the offset and the length of some old ones as varints.
func appendPatch(patch, old, next []byte) []byte {
	for expected := 0; len(next) > 0; {
		fresh, offset := resynchronize(old[expected:], next)
		offset += expected
		length := sharedPrefix(old[offset:], next[fresh:])
		patch = binary.AppendUvarint(binary.AppendUvarint(messages.AppendField(patch, next[:fresh]), uint64(offset)), uint64(length))
		next, expected = next[fresh+length:], offset+length
	}
	return patch
}

// resynchronize finds where next and old agree again. It looks twice as far each time, so it costs in proportion to what has changed.
func resynchronize(old, next []byte) (inNext, inOld int) {
	for skip := 0; skip+matchBytes <= len(next); skip = 2*skip + 8 {
		probe, at := next[skip:skip+matchBytes], skip
		if !bytes.HasPrefix(old[min(skip, len(old)):], probe) { // most changes move nothing
			at = bytes.Index(old[:min(len(old), 4*skip+2*matchBytes)], probe)
		}
		if at < 0 {
			continue
		}
		for skip > 0 && at > 0 && next[skip-1] == old[at-1] {
			skip, at = skip-1, at-1
		}
		return skip, at
	}
	return len(next), 0
}

func sharedPrefix(a, b []byte) (length int) {
	for _, stride := range []int{4096, 64, 1} {
		for length+stride <= min(len(a), len(b)) && bytes.Equal(a[length:length+stride], b[length:length+stride]) {
			length += stride
		}
	}
	return length
}

// applyPatch reports false for bytes that are no patch of old.
func applyPatch(old, patch []byte) (next []byte, ok bool) {
	next = make([]byte, 0, len(old)+len(patch))
	for taken := uint64(0); len(patch) > 0; {
		fresh, rest, ok := messages.CutField(patch)
		offset, n := binary.Uvarint(rest)
		length, m := binary.Uvarint(rest[max(n, 0):])
		if !ok || n <= 0 || m <= 0 || offset < taken || offset > uint64(len(old)) || length > uint64(len(old))-offset {
			return nil, false
		}
		taken, patch = offset+length, rest[n+m:]
		next = append(append(next, fresh...), old[offset:taken]...)
	}
	return next, true
}
