package node

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/hashicorp/go-hclog"

	"github.com/actorgrid/actorgrid/cluster/keys"
	"github.com/actorgrid/actorgrid/cluster/transport"
	"github.com/actorgrid/actorgrid/messages"
)

const (
	// A node's name and address travel in gossip's metadata, which has 512 bytes.
	maxName    = 128
	maxAddress = 200
	maxSlots   = 4096
	minMemory  = 64 << 20
)

// Config mirrors the flags of the node command. Every field may be left zero.
type Config struct {
	// Listen is the HOST:PORT to bind, for TCP and UDP. The default is
	// 127.0.0.1:7400, and port 0 picks a free one.
	Listen string
	// Advertise is the HOST:PORT at which other nodes reach this one. The
	// default is Listen, or an address of this host if that is a wildcard.
	Advertise string
	// Join lists other nodes. With none, this node founds a grid.
	Join []string
	// Expect, if set, is how many nodes found the grid together. They can all have the same Join.
	Expect int
	// Voters is how many nodes hold the journal's vote, once there are that many: 3, the default, or 5.
	Voters int
	// Name identifies the node in results and status. The default is the advertised address.
	Name string
	// Data is the node's own folder. The default is in the user's config folder,
	// or for port 0 a temporary one.
	Data string
	// Keys is the folder with node.key. The default is $ACTORGRID_KEYS, else in
	// the user's config folder. A founding node that finds none writes them.
	Keys string
	// Slots is how many tasks run at once. The default is the CPUs that the process may use.
	Slots int
	// Labels are what sessions can require of the node, such as "gpu" or "zone=eu".
	Labels []string
	// WarmMemory is how many bytes the task worker may use before idle instances are
	// evicted. The default is half of the host's memory, or of the container's.
	WarmMemory int64
	// MaxMemory is how many it may use before it is ended, as if it had crashed. The
	// default is nine tenths. It does not apply to a node inside a program.
	MaxMemory int64
	// MaxPayload limits a task's input and result, an event, a message and a PE's state, in bytes. The default is 64 MiB.
	MaxPayload int64
	// MaxCommonData limits a session's common data plus live updates, in bytes. The default is 16 GiB.
	MaxCommonData int64
	// MaxQueue limits the stored messages that wait for one listener or group, in bytes. The default is 1 GiB.
	MaxQueue int64
	// MaxDeadLetters is the bytes of dead letters at which a queue, or a PE type on this node, takes no more. The default is 256 MiB.
	MaxDeadLetters int64
	// HTTP, if set, is the HOST:PORT of the JSON interface. HTTPToken replaces the
	// token that derives from the node key, and HTTPCert and HTTPKey name PEM files for HTTPS.
	HTTP, HTTPToken, HTTPCert, HTTPKey string
	// HTTPInsecure lets HTTP be beyond loopback without HTTPS, where something else encrypts the traffic.
	HTTPInsecure bool
	// S4, if set, is the HOST:PORT for S4's drivers. That protocol has no
	// authentication, so an address beyond loopback needs S4Insecure too.
	S4         string
	S4Insecure bool
	// DrainTimeout is how long a node that is told to stop waits for its work to finish or move. The default is a minute.
	DrainTimeout time.Duration
	// Logger by default writes warnings and errors to standard error.
	Logger hclog.Logger
}

// complete checks the fields, and fills in the defaults that need no bound port.
func (c Config) complete() (_ Config, err error) {
	if c.Listen, err = transport.WithPort(cmp.Or(c.Listen, "127.0.0.1")); err != nil {
		return c, fmt.Errorf("--listen: %w", err)
	}
	if c.Join, err = transport.ParseAddresses(c.Join...); err != nil {
		return c, fmt.Errorf("--join: %w", err)
	}
	c.Voters = cmp.Or(c.Voters, 3)
	c.Slots = cmp.Or(c.Slots, runtime.GOMAXPROCS(0))
	c.MaxPayload = cmp.Or(c.MaxPayload, messages.DefaultPayloadLimit)
	c.MaxCommonData = cmp.Or(c.MaxCommonData, messages.DefaultCommonDataLimit)
	c.DrainTimeout = cmp.Or(c.DrainTimeout, time.Minute)
	c.MaxQueue = cmp.Or(c.MaxQueue, messages.DefaultQueueLimit)
	c.MaxDeadLetters = cmp.Or(c.MaxDeadLetters, messages.DefaultLetterLimit)
	c.MaxMemory = cmp.Or(c.MaxMemory, hostMemory()/10*9)
	c.WarmMemory = cmp.Or(c.WarmMemory, min(hostMemory(), c.MaxMemory/9*10)/2)
	if c.Keys, err = keys.Folder(c.Keys); err == nil {
		c.Keys, err = filepath.Abs(c.Keys) // a task may change the worker's directory
	}
	if err != nil {
		return c, err
	}
	if c.Logger == nil {
		c.Logger = hclog.New(&hclog.LoggerOptions{Name: "actorgrid", Level: hclog.Warn})
	}

	switch {
	case c.Slots < 1 || c.Slots > maxSlots:
		return c, fmt.Errorf("--slots is %d and must be from 1 to %d", c.Slots, maxSlots)
	case c.Voters != 3 && c.Voters != 5:
		return c, fmt.Errorf("--voters is %d and must be 3 or 5", c.Voters)
	case c.Expect < 0:
		return c, fmt.Errorf("--expect is %d and must be positive", c.Expect)
	case c.MaxPayload < 1 || c.MaxPayload > messages.MaxPayloadSetting:
		return c, fmt.Errorf("--max-payload is %d bytes and must be from 1 byte to 1 GiB", c.MaxPayload)
	case c.MaxCommonData < 1:
		return c, fmt.Errorf("--max-common-data is %d bytes and must be positive", c.MaxCommonData)
	case c.DrainTimeout < 0:
		return c, fmt.Errorf("--drain-timeout is %v and must be positive", c.DrainTimeout)
	case c.MaxQueue < 1:
		return c, fmt.Errorf("--max-queue is %d bytes and must be positive", c.MaxQueue)
	case c.MaxDeadLetters < 1:
		return c, fmt.Errorf("--max-dead-letters is %d bytes and must be positive", c.MaxDeadLetters)
	case c.MaxMemory < minMemory:
		return c, fmt.Errorf("--max-memory is %d bytes and must be at least 64 MiB", c.MaxMemory)
	case c.WarmMemory < 1:
		return c, fmt.Errorf("--warm-memory is %d bytes and must be positive", c.WarmMemory)
	case slices.ContainsFunc(c.Labels, func(label string) bool { return label == "" || len(label) > messages.MaxName || !printable(label) }):
		return c, fmt.Errorf("--label: %.100q has one that is empty, over 4 KiB, or cannot be printed", c.Labels)
	case len(c.Name) > maxName:
		return c, fmt.Errorf("%w: --name has %d bytes, and the fixed limit is %d", messages.ErrLimit, len(c.Name), maxName)
	case !printable(c.Name):
		return c, fmt.Errorf("--name %q has a character that cannot be printed", c.Name)
	case len(c.Advertise) > maxAddress:
		return c, errors.New("--advertise is longer than any address")
	}
	err = c.checkFronts()
	return c, err
}

func printable(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) })
}

// hostMemory is the host's, or the container's if that is less. Where neither is known there is no bound.
func hostMemory() int64 {
	least := uint64(1 << 60)
	for _, source := range []memlimit.Provider{memlimit.FromSystem, memlimit.FromCgroup} {
		if size, err := source(); err == nil {
			least = min(least, size)
		}
	}
	return int64(least)
}

// ownAddress is where the node's own workers reach it, whatever it advertises.
func ownAddress(bound *net.TCPAddr) string {
	if bound.IP.IsUnspecified() {
		return net.JoinHostPort("127.0.0.1", strconv.Itoa(bound.Port))
	}
	return bound.String()
}

// locate fills in the defaults that depend on the bound port.
func (c Config) locate(bound *net.TCPAddr) (_ Config, err error) {
	if c.Advertise, err = c.advertised(bound); err != nil {
		return c, fmt.Errorf("--advertise: %w", err)
	}
	c.Name = cmp.Or(c.Name, c.Advertise[:min(len(c.Advertise), maxName)])
	return c, nil
}

func (c Config) advertised(bound *net.TCPAddr) (string, error) {
	host, port, err := net.SplitHostPort(c.Advertise)
	if err != nil {
		host, port = strings.Trim(c.Advertise, "[]"), strconv.Itoa(bound.Port)
	}
	switch {
	case c.Advertise == "" && bound.IP.IsUnspecified():
		host = hostIP(c.Join).String()
	case c.Advertise == "":
		host = bound.IP.String()
	case host == "" || port == "0" || net.ParseIP(host).IsUnspecified():
		return "", fmt.Errorf("other nodes cannot dial %q", c.Advertise)
	case !bound.IP.IsLoopback() && isLoopbackAlias(host):
		return "", fmt.Errorf("%s is a loopback address on this host, where other nodes would look for it in vain: give an IP address", host)
	}
	return transport.WithPort(net.JoinHostPort(host, port))
}

// isLoopbackAlias is true of a host's own name on Debian. Gossip would tell the others that address.
func isLoopbackAlias(host string) bool {
	if host == "localhost" || net.ParseIP(host) != nil {
		return false
	}
	resolved, err := net.ResolveIPAddr("ip", host)
	return err == nil && resolved.IP.IsLoopback()
}

// hostIP is the address that this host would use towards the nodes it joins, else its first routable one.
func hostIP(join []string) net.IP {
	for _, address := range join {
		if probe, err := net.Dial("udp", address); err == nil { // this only consults the routing table
			_ = probe.Close()
			if ip := probe.LocalAddr().(*net.UDPAddr).IP; !ip.IsLoopback() {
				return ip
			}
		}
	}
	addresses, _ := net.InterfaceAddrs()
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok && network.IP.IsGlobalUnicast() {
			return network.IP
		}
	}
	return net.IPv4(127, 0, 0, 1)
}
