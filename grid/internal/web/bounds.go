package web

import (
	"bytes"
	"fmt"
	"io"

	"github.com/dustin/go-humanize"

	"github.com/actorgrid/actorgrid/client"
)

// slack is room for what surrounds a value, and all that a request without one gets.
const slack = 64 << 10

// bound is a limit on a value in a body. Reading only keeps a far larger one out of memory; check, or the client, applies it exactly.
type bound struct {
	bytes   int64
	setting string
}

var noValue bound

func (s *Server) payload() bound { return bound{s.config.Limits.Payload, "--max-payload"} }

// commonData is also bound by memory, since the node itself holds several copies of a body.
func (s *Server) commonData() bound {
	if share := s.config.Memory / 16; share > 0 && share < s.config.Limits.CommonData {
		return bound{share, "--max-memory, of which common data over HTTP may take a sixteenth"}
	}
	return bound{s.config.Limits.CommonData, "--max-common-data"}
}

// text is the most that a value within the bound can take, which UTF-16 doubles.
func (b bound) text() int64 { return 2*min(b.bytes, 1<<60) + slack }

func (b bound) passed() error {
	if b == noValue {
		return fmt.Errorf("%w: the fixed limit is %s", client.ErrLimit, humanize.IBytes(slack))
	}
	return fmt.Errorf("%w: it has over %d bytes, and the limit is %s (the nodes' %s)", client.ErrLimit, b.text(), humanize.IBytes(uint64(b.bytes)), b.setting)
}

// check applies the bound to a value that has been read.
func (b bound) check(value []byte) error {
	if int64(len(value)) <= b.bytes {
		return nil
	}
	return fmt.Errorf("%w: it has %d bytes, and the limit is %s (the nodes' %s)", client.ErrLimit, len(value), humanize.IBytes(uint64(b.bytes)), b.setting)
}

// bounded fails once all that it has read, or with byLine the last line, is past a limit.
type bounded struct {
	source io.Reader
	limit  bound
	byLine bool
	size   int64
}

func (b *bounded) Read(p []byte) (int, error) {
	n, err := b.source.Read(p[:min(int64(len(p)), b.limit.text()+1-b.size)])
	b.size += int64(n)
	if end := bytes.LastIndexByte(p[:n], '\n'); b.byLine && end >= 0 {
		b.size = int64(n - end - 1)
	}
	if b.size > b.limit.text() {
		return n, b.limit.passed()
	}
	return n, err
}

// linesOf is a body of JSON Lines.
func (s *Server) linesOf(x *exchange) io.Reader {
	return &bounded{source: &x.body, limit: s.payload(), byLine: true}
}
