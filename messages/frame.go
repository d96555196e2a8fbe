package messages

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
)

// prefixSize covers the two lengths that start a frame: of its Header (2
// bytes) and of its body (4 bytes), both big-endian.
const prefixSize = 6

// MaxFrame leaves room around the largest payload that a node can be set to accept.
const MaxFrame = MaxPayloadSetting + 16<<20

// ErrMalformed marks bytes that no working peer sends.
var ErrMalformed = errors.New("malformed message")

// Frame is a message with the IDs of the actors that it travels between, if any.
type Frame struct {
	Target, Sender string
	Body           Message
}

// Append adds the encoded frame to buffer.
func (f Frame) Append(buffer []byte) []byte {
	header := Header{Kind: kindOf[reflect.TypeOf(f.Body)], Target: f.Target, Sender: f.Sender}
	headerSize, bodySize := header.SizeVT(), f.Body.SizeVT()

	buffer = slices.Grow(buffer, prefixSize+headerSize+bodySize)
	buffer = binary.BigEndian.AppendUint16(buffer, uint16(headerSize))
	buffer = binary.BigEndian.AppendUint32(buffer, uint32(bodySize))
	// These fill a buffer from its end, and cannot fail on one of the right size.
	buffer = buffer[:len(buffer)+headerSize]
	_, _ = header.MarshalToSizedBufferVT(buffer)
	buffer = buffer[:len(buffer)+bodySize]
	_, _ = f.Body.MarshalToSizedBufferVT(buffer)
	return buffer
}

// ReadFrame reads one frame of at most limit bytes. The body's strings and
// bytes share one fresh allocation, so clone a small part to keep it for long.
func ReadFrame(r io.Reader, limit int) (Frame, error) {
	var prefix [prefixSize]byte
	if _, err := io.ReadFull(r, prefix[:]); err != nil {
		return Frame{}, err
	}
	headerSize := int64(binary.BigEndian.Uint16(prefix[:]))
	size := headerSize + int64(binary.BigEndian.Uint32(prefix[2:]))
	if size > int64(limit) {
		return Frame{}, fmt.Errorf("%w: a frame of %d bytes, and the limit is %d", ErrMalformed, size, limit)
	}
	data, err := readClaimed(r, size)
	if err != nil {
		return Frame{}, err
	}

	var header Header
	if err := header.UnmarshalVTUnsafe(data[:headerSize]); err != nil {
		return Frame{}, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	if header.Kind >= uint32(len(kinds)) {
		return Frame{}, fmt.Errorf("%w: unknown kind %d", ErrMalformed, header.Kind)
	}
	body := reflect.New(kinds[header.Kind]).Interface().(Message)
	if err := body.UnmarshalVTUnsafe(data[headerSize:]); err != nil {
		return Frame{}, fmt.Errorf("%w: %w", ErrMalformed, err)
	}
	return Frame{Target: header.Target, Sender: strings.Clone(header.Sender), Body: body}, nil
}

// readClaimed reads as many bytes as a prefix claims. A large claim gets its
// memory once a sixteenth has come, which costs far less copying than to grow step by step.
func readClaimed(r io.Reader, size int64) (data []byte, err error) {
	const trusted, share = 4 << 20, 16
	var start []byte
	if size > trusted {
		if start, err = readClaimed(r, size/share); err != nil {
			return nil, err
		}
	}
	data = make([]byte, size)
	if _, err = io.ReadFull(r, data[copy(data, start):]); errors.Is(err, io.EOF) { // only between frames is it the end
		err = io.ErrUnexpectedEOF
	}
	return data, err
}

// Write sends m as a frame of its own.
func Write(w io.Writer, m Message) error {
	_, err := w.Write(Frame{Body: m}.Append(nil))
	return err
}

// Expect reads a small frame whose body must be an M.
func Expect[M Message](r io.Reader) (M, error) {
	frame, err := ReadFrame(r, 64<<10)
	body, ok := frame.Body.(M)
	if err == nil && !ok {
		err = fmt.Errorf("%w: got %T, want %T", ErrMalformed, frame.Body, body)
	}
	return body, err
}
