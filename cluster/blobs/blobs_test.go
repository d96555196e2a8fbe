package blobs

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/actorgrid/actorgrid/cluster/keys"
	"github.com/actorgrid/actorgrid/cluster/transport"
	"github.com/actorgrid/actorgrid/messages"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

type fixture struct {
	*testing.T
	keys      string
	client    *transport.Endpoint
	content   []byte
	manifest  *messages.Manifest
	addresses []string
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{T: t, keys: t.TempDir(), content: make([]byte, 20*chunkSize+123)}
	must(keys.Create(f.keys))
	f.client = &transport.Endpoint{Identity: must(keys.LoadClient(f.keys))}
	must(rand.NewChaCha8([32]byte{}).Read(f.content))
	f.manifest = Describe(f.content).Blob
	return f
}

// node starts a store that holds the fixture's blob, and whose peers are the earlier nodes.
func (f *fixture) node() (*Blob, string) {
	endpoint, peers := &transport.Endpoint{Identity: must(keys.LoadNode(f.keys))}, slices.Clone(f.addresses)
	store := NewStore(f.TempDir(), endpoint, func() []string { return peers })
	port := must(transport.Listen("127.0.0.1:0"))
	go port.Serve(f.Context(), endpoint, map[transport.Protocol]func(*transport.Conn){transport.Blobs: store.Serve}, hclog.NewNullLogger())
	f.Cleanup(port.Close)
	f.Cleanup(store.Close)
	f.addresses = append(f.addresses, port.Address().String())
	return store.Hold(f.manifest), port.Address().String()
}

// uploadSpoiled uploads the content with one chunk changed.
func (f *fixture) uploadSpoiled(address string, chunk int, askPeers bool) error {
	spoiled := slices.Clone(f.content)
	spoiled[chunk*chunkSize]++
	return Upload(f.Context(), f.client, address, f.manifest, spoiled, askPeers)
}

func (f *fixture) expectWhole(b *Blob) {
	f.Helper()
	if !b.Complete() || !bytes.Equal(must(Read(b.store.dir, f.manifest)), f.content) {
		f.Errorf("the node has %d chunks, or wrong ones", b.have.Load())
	}
}

func TestChunksSpreadWhileTheyArriveAndAWrongOneIsRejected(t *testing.T) {
	f := newFixture(t)
	first, firstAddress := f.node()
	second, _ := f.node()
	fetched := make(chan error)
	go func() { fetched <- second.Fetch(t.Context(), []string{"127.0.0.1:1", firstAddress}) }()

	if err := f.uploadSpoiled(firstAddress, 7, false); !errors.Is(err, ErrRejected) || first.have.Load() != 7 {
		t.Fatalf("got %v, with %d chunks stored", err, first.have.Load())
	}
	must(0, second.await(t.Context(), 7))
	// The node would reject chunk 3 if it were sent again.
	must(0, f.uploadSpoiled(firstAddress, 3, false))
	must(0, <-fetched)
	f.expectWhole(first)
	f.expectWhole(second)
}

func TestARebuildSendsOnlyChunksThatNoNodeHas(t *testing.T) {
	f := newFixture(t)
	_, firstAddress := f.node()
	_ = f.uploadSpoiled(firstAddress, 7, false)
	second, secondAddress := f.node()
	must(0, f.uploadSpoiled(secondAddress, 6, true))
	f.expectWhole(second)
}

func TestAClientCannotReadABlob(t *testing.T) {
	f := newFixture(t)
	b, address := f.node()
	must(0, Upload(t.Context(), f.client, address, f.manifest, f.content, false))
	conn, err := call(t.Context(), f.client, address, &messages.BlobGet{Id: b.id})
	must(0, err)
	defer conn.Close()
	if answer, err := messages.Expect[*messages.BlobHave](conn); err == nil {
		t.Errorf("it was told %v", answer)
	}
}

func TestABlobStaysWhileItIsHeldOrLingers(t *testing.T) {
	f := newFixture(t)
	b, address := f.node()
	must(0, Upload(t.Context(), f.client, address, f.manifest, f.content, false))
	b.store.Hold(f.manifest).Release(time.Hour)
	b.store.Hold(f.manifest).Release(0)
	f.expectWhole(b)

	b.Release(time.Millisecond)
	<-b.ctx.Done()
	for len(must(os.ReadDir(b.store.dir))) > 0 {
		time.Sleep(time.Millisecond)
	}
	if err := b.store.Hold(f.manifest).Fetch(ended(), nil); err == nil {
		t.Error("the evicted blob is still complete")
	}
}

func ended() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func TestWhatReadReturnsIsOrdinaryMemory(t *testing.T) {
	f := newFixture(t)
	b, address := f.node()
	must(0, Upload(t.Context(), f.client, address, f.manifest, f.content, false))
	clear(must(Read(b.store.dir, f.manifest)))
	kept := must(Read(b.store.dir, f.manifest))[len(f.content)-100:]
	b.Release(0)
	for range 5 { // so that the first copy's memory is collected and used again
		runtime.GC()
		if fresh := make([]byte, len(f.content)); bytes.Count(fresh, []byte{0}) != len(fresh) {
			t.Fatal("new memory is not zero")
		}
	}
	if !bytes.Equal(kept, f.content[len(f.content)-100:]) {
		t.Error("a slice that outlived its blob has changed")
	}
}

func TestADiskThatChangesABlobSpoilsItWhoeverReadsIt(t *testing.T) {
	t.Parallel()
	readers := map[string]func(f *fixture, b *Blob, address string){
		"a worker": func(f *fixture, b *Blob, _ string) {
			_, err := Read(b.store.dir, f.manifest)
			b.store.Spoil(b.id, err)
		},
		"the journal": func(_ *fixture, b *Blob, _ string) { _ = b.Export(func(int64, []byte) error { return nil }) },
		"another node": func(f *fixture, _ *Blob, address string) {
			other, _ := f.node()
			if err := other.fetchFrom(f.Context(), address, true); err == nil || other.have.Load() > 7 {
				f.Errorf("it has %d chunks: %v", other.have.Load(), err)
			}
		},
	}
	damages := map[string]func(*os.File) error{
		"a changed byte": func(file *os.File) error { return second(file.WriteAt([]byte("rot"), 7*chunkSize)) },
		"a lost tail":    func(file *os.File) error { return file.Truncate(7 * chunkSize) },
	}
	for reader, read := range readers {
		for name, damage := range damages {
			f := newFixture(t)
			b, address := f.node()
			holdings, told := b.store.Holdings(), make(chan error, 1)
			holdings.OnSpoiled = func(cause error) { told <- cause }
			holdings.Hold(&messages.Data{Blob: f.manifest})
			must(0, Upload(t.Context(), f.client, address, f.manifest, f.content, false))
			file := must(os.OpenFile(b.path(), os.O_RDWR, 0))
			must(0, errors.Join(damage(file), file.Close()))

			read(f, b, address)
			if b.Complete() {
				t.Fatalf("%s has not noticed %s", reader, name)
			}
			if cause := <-told; !errors.Is(cause, errSpoiled) {
				t.Errorf("its holder is told %v", cause)
			}
			again := b.store.Hold(f.manifest)
			holdings.ReleaseAll(0)
			b.Release(0)
			must(0, Upload(t.Context(), f.client, address, f.manifest, f.content, false))
			f.expectWhole(again)
		}
	}
}

func second[T any](_ T, err error) error { return err }
