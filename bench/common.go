package main

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"io"
	"math"
	"os"
	"sync"
	"time"

	"github.com/edsrzf/mmap-go"
	"golang.org/x/sync/errgroup"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
)

const commonSize = 256 << 20

var commonBuffer = sync.OnceValue(func() []byte {
	data := make([]byte, commonSize)
	_, _ = rand.Read(data)
	return data
})

// freshCommon changes every chunk, so that no node can have seen it.
func freshCommon() (data []byte, sum uint32) {
	defer wakeFreeMemory()
	data = commonBuffer()
	for at := 0; at < len(data); at += 64 << 10 {
		_, _ = rand.Read(data[at : at+8])
	}
	return data, checksum(data)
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

// spreadCommon is the seconds from Open until both nodes have answered from all of the common data.
func spreadCommon(ctx context.Context, _ *lab) (float64, error) {
	l, err := newLab() // new processes, as the peer has, so that none has memory to reuse
	if err != nil {
		return 0, err
	}
	defer l.close()
	c, err := l.grid(ctx, 2)
	if err != nil {
		return 0, err
	}
	data, sum := freshCommon()
	began := time.Now()
	s, err := client.Open(ctx, c, dataService, data)
	if err != nil {
		return 0, err
	}
	defer func() { _ = s.Close(ctx) }()
	used := map[string]bool{}
	for r, err := range s.MapUnordered(ctx, sequence(math.MaxInt, func(int) actors.None { return actors.None{} })) {
		if err != nil {
			return 0, err
		}
		if r.Value.Checksum != sum {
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
		state, err := s.Call(ctx, actors.None{})
		if err == nil && state.Update != i+1 {
			return errWrongResult
		}
		return err
	})
}

// copyTwice is the seconds to send the same data to two processes at once over plain TLS, until both have read all of it.
func copyTwice(context.Context, *lab) (float64, error) {
	l, err := newLab()
	if err != nil {
		return 0, err
	}
	defer l.close()
	var sinks []*tls.Conn
	for range 2 {
		address, err := freeAddress()
		if err == nil {
			_, err = l.start(nil, "tls-sink", address)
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

	data, sum := freshCommon()
	began := time.Now()
	var copies errgroup.Group
	for _, conn := range sinks {
		copies.Go(func() error {
			if _, err := conn.Write(data); err != nil {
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

func sinkTLS(args []string) error {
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
		data := make([]byte, commonSize)
		if _, err := io.ReadFull(conn, data); err != nil {
			return err
		}
		if err := binary.Write(conn, binary.BigEndian, checksum(data)); err != nil {
			return err
		}
	}
}
