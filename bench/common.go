package main

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"hash/crc32"
	"io"
	"math"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/edsrzf/mmap-go"
	"golang.org/x/sync/errgroup"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/messages/codec"
)

const (
	commonSize  = 256 << 20
	sliceTrades = 2_000_000
	mapTrades   = 500_000
)

// commonData is one kind of common data. Its service answers with the checksum of all of it.
type commonData[C any] struct {
	service  *actors.Service[C, actors.None, actors.None, uint32]
	fresh    func() C
	checksum func(C) uint32
	// The peer's coding, which is ours.
	encode func(C) ([]byte, error)
	decode func([]byte) (C, error)
}

type checksummed struct {
	actors.NoUpdates
	sum uint32
}

//nolint:unparam // a service must have this signature
func (c checksummed) Invoke(context.Context, actors.None) (uint32, error) { return c.sum, nil }

func newCommonData[C any](name string, fresh func() C, checksum func(C) uint32) commonData[C] {
	plan, _ := codec.For[C]() // NewService refuses a type that has none
	return commonData[C]{
		service: actors.NewService(name, func(_ context.Context, data C) (checksummed, error) { return checksummed{sum: checksum(data)}, nil }),
		fresh:   fresh, checksum: checksum,
		encode: func(data C) ([]byte, error) { return plan.Coder().Encode(data) },
		decode: func(encoded []byte) (C, error) { return plan.Coder().Decode(encoded) },
	}
}

var (
	commonBytes = newCommonData("bytes", freshBytes, crc32.ChecksumIEEE)

	commonStructs = newCommonData("structs", func() []trade {
		return slices.Collect(sequence(sliceTrades, keyedTrade))
	}, func(trades []trade) (sum uint32) {
		for _, t := range trades {
			sum = 31*sum + t.checksum()
		}
		return sum
	})

	commonMap = newCommonData("map", func() map[string]trade {
		trades := map[string]trade{}
		for i := range mapTrades {
			trades[keyName(i)] = keyedTrade(i)
		}
		return trades
	}, func(trades map[string]trade) (sum uint32) {
		for key, t := range trades {
			sum += uint32(len(key)) * t.checksum()
		}
		return sum
	})
)

func (t trade) checksum() uint32 {
	return uint32(int(t.ID) + len(t.Symbol) + t.Quantity + int(t.Price))
}

var commonBuffer = sync.OnceValue(func() []byte {
	data := make([]byte, commonSize)
	_, _ = rand.Read(data)
	return data
})

// freshBytes changes every chunk, so that no node can have seen it.
func freshBytes() []byte {
	defer wakeFreeMemory()
	data := commonBuffer()
	for at := 0; at < len(data); at += 64 << 10 {
		_, _ = rand.Read(data[at : at+8])
	}
	return data
}

// wakeFreeMemory touches and frees more memory than either side needs. A
// hypervisor may have taken idle free memory back, and whichever side touched
// it first would pay several times the cost of the copy.
func wakeFreeMemory() {
	time.Sleep(3 * time.Second) // Linux hands memory back 2 s after it is freed; let that pass first
	memory, err := mmap.MapRegion(nil, 4*commonSize, mmap.COPY, mmap.ANON, 0)
	if err != nil {
		return
	}
	for at := 0; at < len(memory); at += os.Getpagesize() {
		memory[at] = 1
	}
	_ = memory.Unmap()
}

// spread is the seconds from Open until both nodes have answered from all of the common data.
func (d commonData[C]) spread(ctx context.Context, _ *lab) (float64, error) {
	l, err := newLab() // new processes, as the peer has, so that none has memory to reuse
	if err != nil {
		return 0, err
	}
	defer l.close()
	c, err := l.grid(ctx, 2)
	if err != nil {
		return 0, err
	}
	data := d.fresh()
	sum, began := d.checksum(data), time.Now()
	s, err := client.Open(ctx, c, d.service, data)
	if err != nil {
		return 0, err
	}
	defer func() { _ = s.Close(ctx) }()
	used := map[string]bool{}
	for r, err := range s.MapUnordered(ctx, sequence(math.MaxInt, func(int) actors.None { return actors.None{} })) {
		if err != nil {
			return 0, err
		}
		if r.Value != sum {
			return 0, errWrongResult
		}
		if used[r.Node] = true; len(used) == 2 {
			break
		}
	}
	return time.Since(began).Seconds(), nil
}

// updateLatency is the microseconds from a 1 KiB Update until a task has shown it.
func updateLatency(ctx context.Context, l *lab) (float64, error) {
	c, err := l.grid(ctx, 2)
	if err != nil {
		return 0, err
	}
	s, err := client.Open(ctx, c, dataService, commonBuffer())
	if err != nil {
		return 0, err
	}
	defer func() { _ = s.Close(ctx) }()
	update := newNumbered(1 << 10)
	return roundTrip(0.5, func(i int) error {
		if _, err := s.Update(ctx, update.at(i+1)); err != nil {
			return err
		}
		shown, err := s.Call(ctx, actors.None{})
		if err == nil && shown != i+1 {
			return errWrongResult
		}
		return err
	})
}

// copyTwice is the seconds to encode the same data and send it to two processes at once over plain TLS, until both have read all of it.
func (d commonData[C]) copyTwice(context.Context, *lab) (float64, error) {
	l, err := newLab()
	if err != nil {
		return 0, err
	}
	defer l.close()
	var sinks []*tls.Conn
	for range 2 {
		address, err := freeAddress()
		if err == nil {
			_, err = l.start(nil, "tls-sink", address, d.service.Name())
		}
		if err == nil {
			err = eventually(func() error {
				conn, err := tls.Dial("tcp", address, &tls.Config{InsecureSkipVerify: true}) // its own child, on loopback
				if err == nil {
					sinks = append(sinks, conn)
					l.undo = append(l.undo, func() { _ = conn.Close() })
				}
				return err
			})
		}
		if err != nil {
			return 0, err
		}
	}

	data := d.fresh()
	sum, began := d.checksum(data), time.Now()
	encoded, err := d.encode(data)
	if err != nil {
		return 0, err
	}
	var copies errgroup.Group
	for _, conn := range sinks {
		copies.Go(func() error {
			if _, err := (&net.Buffers{binary.BigEndian.AppendUint64(nil, uint64(len(encoded))), encoded}).WriteTo(conn); err != nil {
				return err
			}
			var theirs uint32
			if err := binary.Read(conn, binary.BigEndian, &theirs); err != nil || theirs == sum {
				return err
			}
			return errWrongResult
		})
	}
	err = copies.Wait()
	return time.Since(began).Seconds(), err
}

// answer reads one copy, and answers with its checksum.
func (d commonData[C]) answer(conn net.Conn) error {
	var size uint64
	if err := binary.Read(conn, binary.BigEndian, &size); err != nil {
		return err
	}
	encoded := make([]byte, size)
	if _, err := io.ReadFull(conn, encoded); err != nil {
		return err
	}
	data, err := d.decode(encoded)
	if err != nil {
		return err
	}
	return binary.Write(conn, binary.BigEndian, d.checksum(data))
}

func sinkTLS(args []string) error {
	answer := map[string]func(net.Conn) error{
		commonBytes.service.Name(): commonBytes.answer, commonStructs.service.Name(): commonStructs.answer, commonMap.service.Name(): commonMap.answer,
	}[args[1]]
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	certificate, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, private)
	if err != nil {
		return err
	}
	listener, err := tls.Listen("tcp", args[0], &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}}})
	if err != nil {
		return err
	}
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		if err := answer(conn); err != nil {
			return err
		}
	}
}
