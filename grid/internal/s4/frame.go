package s4

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// maxFrame is the protocol's limit.
const maxFrame = 10 << 20

var errFrameTooLong = errors.New("a frame is past the protocol's limit of 10 MiB")

// readFrame returns a payload that is valid until the reader is used again.
func readFrame(r *bufio.Reader) ([]byte, error) {
	prefix, err := r.Peek(4)
	if err != nil {
		return nil, err
	}
	size := int64(binary.BigEndian.Uint32(prefix))
	if size > maxFrame {
		return nil, fmt.Errorf("%w: it has %d bytes", errFrameTooLong, size)
	}
	_, _ = r.Discard(4) // they have been peeked at
	if size > int64(r.Size()) {
		var payload bytes.Buffer // it grows as bytes come, so that a mere length costs no memory
		_, err := io.CopyN(&payload, r, size)
		return payload.Bytes(), err
	}
	payload, err := r.Peek(int(size))
	if err == nil {
		_, err = r.Discard(int(size))
	}
	return payload, err
}

func framed(payload []byte) []byte {
	return append(binary.BigEndian.AppendUint32(make([]byte, 0, 4+len(payload)), uint32(len(payload))), payload...)
}
