package web

import (
	"bytes"
	"cmp"
	"io"
	"os"
	"sync"
)

const (
	// spoolMemory of a body waits in memory. The rest waits in a file.
	spoolMemory = 8 << 20
	// Past spoolFile the sender waits, so that an endless one cannot fill the disk that the journal is on.
	spoolFile = 1 << 30
)

// spool reads a request's body as fast as it comes. Most clients read nothing until
// they have sent it all, so a body that waited for its results to be written would wait for ever.
type spool struct {
	dir string

	mu            sync.Mutex
	changed       *sync.Cond
	memory        bytes.Buffer // it comes before the file
	file          *os.File
	written, read int64 // of the file
	err           error
}

func newSpool(body io.Reader, dir string) *spool {
	s := &spool{dir: dir}
	s.changed = sync.NewCond(&s.mu)
	go func() {
		_, err := io.Copy(s, body)
		s.end(err)
	}()
	return s
}

func (s *spool) end(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.err = cmp.Or(s.err, err, io.EOF)
	s.changed.Broadcast()
}

func (s *spool) Write(p []byte) (n int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.changed.Broadcast()
	for s.written >= spoolFile && s.read < s.written && s.err == nil {
		s.changed.Wait()
	}
	if s.err != nil {
		return 0, s.err
	}
	if s.read == s.written {
		s.read, s.written = 0, 0
		if s.memory.Len() < spoolMemory {
			return s.memory.Write(p)
		}
	}
	if s.file == nil {
		if s.file, err = os.CreateTemp(s.dir, "body"); err != nil {
			return 0, err
		}
	}
	n, err = s.file.WriteAt(p, s.written)
	s.written += int64(n)
	return n, err
}

func (s *spool) Read(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.memory.Len() == 0 && s.read == s.written && s.err == nil {
		s.changed.Wait()
	}
	switch {
	case s.memory.Len() > 0:
		return s.memory.Read(p)
	case s.read == s.written:
		return 0, s.err
	}
	n, err := s.file.ReadAt(p[:min(int64(len(p)), s.written-s.read)], s.read)
	s.read += int64(n)
	if s.read == s.written {
		s.changed.Broadcast()
	}
	return n, err
}

// close leaves the rest of the body to the exchange.
func (s *spool) close() {
	s.end(os.ErrClosed)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.file != nil { // the node empties its scratch folder if this fails
		_, _ = s.file.Close(), os.Remove(s.file.Name())
	}
}
