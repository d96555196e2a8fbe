// Package node assembles a node from its parts and takes it apart again. It
// holds no policy of its own.
package node

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"

	"github.com/gofrs/flock"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/actors/session"
	"github.com/actorgrid/actorgrid/actors/slots"
	"github.com/actorgrid/actorgrid/actors/worker"
	"github.com/actorgrid/actorgrid/cluster/blobs"
	"github.com/actorgrid/actorgrid/cluster/gossip"
	"github.com/actorgrid/actorgrid/cluster/keys"
	"github.com/actorgrid/actorgrid/cluster/transport"
	"github.com/actorgrid/actorgrid/messages"
)

// Ping returns its input. Every node hosts it.
var Ping = actors.NewFunc("ping", func(_ context.Context, in []byte) ([]byte, error) { return in, nil })

// NewRegistry adds the built-in definitions to a program's.
func NewRegistry(definitions []actors.Definition) (*actors.Registry, error) {
	return actors.NewRegistry(append([]actors.Definition{Ping}, definitions...)...)
}

// Options are what grid.Main and gridtest set, and programs do not.
type Options struct {
	Isolate bool // run users' code in a worker process
	Blocked func(address string) bool
}

// Node is a running node.
type Node struct {
	Config  Config // with its defaults filled in
	ID      string
	Gossip  *gossip.Gossip
	Network *transport.Network

	undo     []func() // in the order of setting up
	stopping sync.Once
}

// Start returns once the node serves and has tried its join addresses.
func Start(ctx context.Context, config Config, options Options, registry *actors.Registry) (*Node, error) {
	n := &Node{ID: rand.Text()}
	if err := n.start(ctx, config, options, registry); err != nil {
		n.Kill()
		return nil, err
	}
	return n, nil
}

func (n *Node) start(ctx context.Context, config Config, options Options, registry *actors.Registry) error {
	config, err := config.complete()
	if err != nil {
		return err
	}
	port, err := transport.Listen(config.Listen)
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("%w: stop what holds the port, or choose another with --listen", err)
	}
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	n.onStop(port.Close)
	if config, err = config.locate(port.Address()); err != nil {
		return err
	}
	n.Config = config
	identity, err := loadKeys(config)
	if err != nil {
		return err
	}
	scratch, err := n.claimData(config.Data)
	if err != nil {
		return err
	}

	log := config.Logger
	endpoint := &transport.Endpoint{Identity: identity, Node: n.ID, Blocked: options.Blocked}
	n.Network = transport.NewNetwork(endpoint, log)
	n.Gossip, err = gossip.Start(gossip.Config{
		Name: config.Name, Address: config.Advertise, Slots: config.Slots, Services: registry.Signatures(), Join: config.Join,
		Endpoint: endpoint, Packets: port.Packets, Log: log,
		OnDeath: func(m gossip.Member) { n.Network.Disconnect(m.ID, errors.New("gossip says that it is gone")) },
	})
	if err != nil {
		return err
	}
	store := blobs.NewStore(scratch, endpoint, func() []string {
		return slices.DeleteFunc(n.Gossip.View().Addresses(), func(address string) bool { return address == config.Advertise })
	})

	var running sync.WaitGroup
	stopActors := startActors(
		&session.Config{
			Node: n.ID, Address: config.Advertise, Network: n.Network, Blobs: store, View: n.Gossip.View,
			Limits: &messages.Limits{Payload: config.MaxPayload, CommonData: config.MaxCommonData},
		},
		slots.Config{
			Worker: worker.Config{Registry: registry, Dir: scratch, Slots: config.Slots, Isolate: options.Isolate, Log: log},
			Blobs:  store, Running: &running,
		})
	serving, stopServing := context.WithCancel(context.Background())
	running.Go(func() {
		port.Serve(serving, endpoint, map[transport.Protocol]func(*transport.Conn){
			transport.Actors: func(conn *transport.Conn) { n.Network.Adopt(conn) },
			transport.Blobs:  store.Serve,
			transport.Gossip: n.Gossip.Serve,
		}, log)
	})
	n.onStop(func() {
		// Links go first: tasks that the stop cancels must not be reported as failed.
		n.Network.Close()
		n.Gossip.Close()
		stopServing()
		port.Close()
		store.Close()
		stopActors()
		running.Wait()
	})
	return n.Gossip.Join(ctx)
}

func loadKeys(config Config) (*keys.Identity, error) {
	dir, err := keys.Folder(config.Keys)
	if err != nil {
		return nil, err
	}
	identity, err := keys.LoadNode(dir)
	if !errors.Is(err, os.ErrNotExist) || len(config.Join) > 0 {
		return identity, err
	}
	founded, err := keys.Create(dir)
	if err != nil {
		return nil, err
	}
	if founded {
		config.Logger.Info("wrote the keys of a new grid; other nodes need node.key, and clients client.key", "folder", dir)
	}
	return keys.LoadNode(dir)
}

// claimData locks the data folder, and returns a folder in it for what does not outlive the node.
func (n *Node) claimData(dir string) (scratch string, err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", fmt.Errorf("--data: %w", err)
	}
	lock := flock.New(filepath.Join(dir, "actorgrid.lock"))
	locked, err := lock.TryLock()
	if err != nil {
		return "", fmt.Errorf("--data: %w", err)
	}
	if !locked {
		return "", fmt.Errorf("--data: another node is using %s; each needs a folder of its own", dir)
	}
	scratch = filepath.Join(dir, "actorgrid.scratch")
	n.onStop(func() {
		if err := errors.Join(os.RemoveAll(scratch), lock.Unlock()); err != nil {
			n.Config.Logger.Warn("cannot clear the data folder", "error", err)
		}
	})
	if err := errors.Join(os.RemoveAll(scratch), os.Mkdir(scratch, 0o700)); err != nil {
		return "", fmt.Errorf("--data: %w", err)
	}
	return scratch, nil
}

func (n *Node) onStop(f func()) { n.undo = append(n.undo, f) }

// Close tells the grid that the node leaves, and stops it. Its tasks run again elsewhere.
func (n *Node) Close() {
	n.stopping.Do(func() {
		n.Gossip.Leave()
		n.stop()
	})
}

// Kill stops the node without a word to the grid.
func (n *Node) Kill() { n.stopping.Do(n.stop) }

func (n *Node) stop() {
	for _, undo := range slices.Backward(n.undo) {
		undo()
	}
}
