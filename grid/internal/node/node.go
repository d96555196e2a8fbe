// Package node assembles a node from its parts and takes it apart again. It
// holds no policy of its own.
package node

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"syscall"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/hashicorp/go-hclog"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/actors/durable"
	"github.com/actorgrid/actorgrid/actors/element"
	"github.com/actorgrid/actorgrid/actors/hosting"
	"github.com/actorgrid/actorgrid/actors/process"
	"github.com/actorgrid/actorgrid/actors/queue"
	"github.com/actorgrid/actorgrid/actors/router"
	"github.com/actorgrid/actorgrid/actors/session"
	"github.com/actorgrid/actorgrid/actors/slots"
	"github.com/actorgrid/actorgrid/actors/worker"
	"github.com/actorgrid/actorgrid/cluster/access"
	"github.com/actorgrid/actorgrid/cluster/blobs"
	"github.com/actorgrid/actorgrid/cluster/gossip"
	"github.com/actorgrid/actorgrid/cluster/journal"
	"github.com/actorgrid/actorgrid/cluster/transport"
	"github.com/actorgrid/actorgrid/grid/internal/monitor"
	"github.com/actorgrid/actorgrid/messages"
)

// Ping returns its input. Every node hosts it.
var Ping = actors.NewFunc("ping", func(_ context.Context, in []byte) ([]byte, error) { return in, nil })

// NewRegistry adds the built-in definitions to a program's.
func NewRegistry(definitions []actors.Definition) (*hosting.Registry, error) {
	return hosting.NewRegistry(append([]actors.Definition{Ping}, definitions...)...)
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
	Journal *journal.Journal

	// Done is closed once the node has stopped.
	Done chan struct{}

	sessions *session.Config
	guard    *access.Guard
	fronts   fronts
	monitor  *monitor.Monitor
	undo     []func() // in the order of setting up
	stopping sync.Once
}

// Start returns once the node serves and has tried its join addresses.
func Start(ctx context.Context, config Config, options Options, registry *hosting.Registry) (*Node, error) {
	n := &Node{ID: rand.Text(), Done: make(chan struct{})}
	n.onStop(func() { close(n.Done) })
	if err := n.start(ctx, config, options, registry); err != nil {
		n.Kill()
		return nil, err
	}
	return n, nil
}

func (n *Node) start(ctx context.Context, config Config, options Options, registry *hosting.Registry) error {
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
	if err := n.bindFronts(&config); err != nil {
		return err
	}
	n.Config = config
	identity, newKeys, err := loadKeys(config)
	if err != nil {
		return err
	}
	data, err := n.claimData(identity)
	if err != nil {
		return err
	}
	endpoint := &transport.Endpoint{Identity: identity, Node: n.ID, Blocked: options.Blocked}
	if err := n.guardKeys(endpoint); err != nil {
		return err
	}
	endpoint.SetGrid(data.journal.Standing().Grid)
	n.Network = transport.NewNetwork(endpoint, config.Logger)
	n.Gossip, err = gossip.Start(gossip.Config{
		Name: config.Name, Address: config.Advertise, Slots: config.Slots, Services: registry.Signatures(), Labels: config.Labels,
		Join: config.Join, Past: data.journal.Peers(), Standing: data.journal.Standing(), Endpoint: endpoint, Packets: port.Packets, Log: config.Logger,
		OnDeath: func(m gossip.Member) { n.Network.Disconnect(m.ID, errors.New("gossip says that it is gone")) },
	})
	if err != nil {
		return err
	}
	n.onStop(n.Gossip.Close)

	// No earlier grid can know new keys, or a port that has just been picked.
	founding := journal.Founding{Expect: config.Expect, Wary: !newKeys && !config.picksPort()}
	if config.Expect == 0 && len(config.Join) == 0 {
		founding.Expect = 1
	}
	n.Journal, err = journal.Open(journal.Config{
		Folder: data.journal, Scratch: data.scratch, Endpoint: endpoint, Gossip: n.Gossip,
		Founding: founding, Voters: config.Voters, Types: append(registry.ElementSignatures(), durable.Signature(), queue.Signature()), Log: config.Logger,
	})
	if err != nil {
		return err
	}
	n.serve(port, endpoint, registry, data.scratch, options.Isolate)
	if err := n.Gossip.Join(ctx); err != nil {
		return err
	}
	n.guard.Run(n.Gossip, data.journal.Peers())
	n.Journal.Run()
	return n.serveFronts(ctx, ownAddress(port.Address()), data.scratch, identity)
}

// serve starts the node's actors, and opens its port to them.
func (n *Node) serve(port *transport.Port, endpoint *transport.Endpoint, registry *hosting.Registry, scratch string, isolate bool) {
	c, log := n.Config, n.Config.Logger
	store := blobs.NewStore(scratch, endpoint, func() []string {
		return slices.DeleteFunc(n.Gossip.View().Addresses(), func(address string) bool { return address == c.Advertise })
	})
	workerOf := func(role string) process.Config {
		config := process.Config{Role: role, Dir: scratch, Lanes: c.Slots}
		if !isolate {
			config.Serve = Work(role, registry, log)
		}
		return config
	}
	var running sync.WaitGroup
	limits := &messages.Limits{Payload: c.MaxPayload, CommonData: c.MaxCommonData}
	sessions := &durable.Config{Journal: n.Journal, Log: log, Running: &running, Config: &session.Config{
		Node: n.ID, Name: c.Name, Address: c.Advertise, Network: n.Network, Blobs: store, View: n.Gossip.View,
		Limits: limits, Directory: &session.Directory{},
	}}
	n.sessions = sessions.Config
	n.monitor = monitor.New(sessions.Config, n.Journal)
	n.onStop(n.monitor.Close)
	hire := &messages.Hire{
		Node: c.Name, Address: ownAddress(port.Address()), Keys: c.ownKey(), WarmMemory: c.WarmMemory, MaxMemory: c.MaxMemory, Limits: limits,
	}

	stopActors := supervise(n.Network.System.Root, map[string]*actor.Props{
		messages.Reception: transport.Props(func() actor.Actor { return &reception{sessions: sessions, monitor: n.monitor} }),
		queue.ID: queue.Props(queue.Config{
			Node: n.ID, Name: c.Name, Journal: n.Journal, Limit: c.MaxQueue, LetterLimit: c.MaxDeadLetters, Log: log, Running: &running,
			Sessions: func() *messages.Sessions { return sessions.Survey(&messages.ListSessions{}) },
		}),
		durable.ID: durable.Props(sessions),
		slots.ID:   slots.Props(slots.Config{Registry: registry, Worker: workerOf(worker.Role), Hire: hire, Blobs: store, Log: log, Running: &running}),
		messages.Elements: router.Props(router.Config{
			Node: n.ID, Name: c.Name, Address: c.Advertise, Network: n.Network, Journal: n.Journal, View: n.Gossip.View,
			Worker: workerOf(element.Role), PayloadLimit: c.MaxPayload, LetterLimit: c.MaxDeadLetters, Log: log, Running: &running,
		}),
	})
	serving, stopServing := context.WithCancel(context.Background())
	running.Go(func() {
		port.Serve(serving, endpoint, map[transport.Protocol]func(*transport.Conn){
			transport.Actors: func(conn *transport.Conn) { n.Network.Adopt(conn) },
			access.Protocol:  n.guard.Serve,
			transport.Blobs:  store.Serve,
			transport.Gossip: n.Gossip.Serve,
			transport.Raft:   n.Journal.ServeRaft,
			transport.Leader: n.Journal.ServeLeader,
			transport.Admin:  func(conn *transport.Conn) { n.serveAdmin(serving, endpoint, conn) },
		}, log)
	})
	n.onStop(func() {
		// Links go first: tasks that the stop cancels must not be reported as failed.
		n.Network.Close()
		stopServing()
		n.guard.Close()
		port.Close()
		n.Gossip.Close()
		store.Close()
		stopActors()
		n.Journal.Close()
		running.Wait()
	})
}

// Work is what the worker of a role runs.
func Work(role string, registry *hosting.Registry, log hclog.Logger) func(process.Child) {
	if role == element.Role {
		return func(child process.Child) { element.Serve(child, registry, log) }
	}
	return func(child process.Child) { worker.Serve(child, registry, log) }
}

func (n *Node) onStop(f func()) { n.undo = append(n.undo, f) }

// Close tells the grid that the node leaves, and stops it. Its tasks run again elsewhere.
func (n *Node) Close() {
	n.stopping.Do(func() {
		n.fronts.close(partingTime)
		n.Gossip.Leave()
		n.stop()
	})
}

// Kill stops the node without a word to the grid.
func (n *Node) Kill() {
	n.stopping.Do(func() {
		n.fronts.close(0)
		n.stop()
	})
}

func (n *Node) stop() {
	for _, undo := range slices.Backward(n.undo) {
		undo()
	}
}
