package journal

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/actorgrid/actorgrid/messages"
)

// backupHeading starts a backup, and names the version of its format. A snapshot's frames follow, a Revoked and a Seal.
const (
	backupMagic   = "actorgrid backup "
	backupHeading = backupMagic + "1\n"
)

// CatchUp returns once this replica has all that had committed when it was called.
func (j *Journal) CatchUp(ctx context.Context) error {
	for ctx.Err() == nil {
		outcome, err := j.commits.call(j, &messages.Entry{})
		// An entry that comes within a snapshot is never applied, so after a while it takes another.
		for began := time.Now(); err == nil && outcome.Error == nil && time.Since(began) < time.Second; time.Sleep(time.Millisecond) {
			if j.state.index.Load() >= outcome.Index {
				return nil
			}
		}
		time.Sleep(retryPause)
	}
	return cmp.Or(j.Trouble(), ctx.Err())
}

// Backup writes all that this replica has, as of one moment, and the revoked keys, which a restored grid must go on refusing.
func (j *Journal) Backup(to io.Writer, revoked []string) error {
	digest := sha256.New()
	buffered := bufio.NewWriterSize(to, 256<<10)
	if _, err := buffered.WriteString(backupHeading); err != nil {
		return err
	}
	sealed := io.MultiWriter(buffered, digest)
	if err := j.state.copyTo(sealed); err != nil {
		return err
	}
	if err := messages.Write(sealed, &messages.Revoked{Keys: revoked}); err != nil {
		return err
	}
	return errors.Join(messages.Write(buffered, &messages.Seal{Sha256: digest.Sum(nil)}), buffered.Flush())
}

// ReadBackup passes on the table, each fragment and the revoked keys of a backup. It fails at the end if that is not whole.
func ReadBackup(from io.Reader, each func(messages.Message) error) error {
	reader := bufio.NewReaderSize(from, 256<<10)
	heading, _ := reader.ReadSlice('\n') // without its end it is none
	switch {
	case !bytes.HasPrefix(heading, []byte(backupMagic)):
		return errors.New("it is not a backup")
	case string(heading) != backupHeading:
		return fmt.Errorf("it has format version %.20q, and this program reads version 1", bytes.TrimSpace(heading[len(backupMagic):]))
	}
	digest := sha256.New()
	var raw bytes.Buffer
	for {
		raw.Reset()
		frame, err := messages.ReadFrame(io.TeeReader(reader, &raw), messages.MaxFrame)
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return errors.New("it is cut short")
		}
		if err == nil {
			err = checkStored(frame.Body)
		}
		if err != nil {
			return fmt.Errorf("it is damaged: %w", err)
		}
		if seal, last := frame.Body.(*messages.Seal); last && !bytes.Equal(seal.Sha256, digest.Sum(nil)) {
			return errors.New("it is damaged: its checksum does not match")
		} else if last {
			return nil
		}
		digest.Write(raw.Bytes())
		if err := each(frame.Body); err != nil {
			return err
		}
	}
}
