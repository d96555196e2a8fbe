//go:build linux

package lan

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Host is a network namespace. It has no name, so it ends with the program and its processes.
type Host struct {
	Number int
	device *os.File
	// jobs run on the one thread that is in the namespace. Its children are born there.
	jobs chan func()
}

// Address is the host's IP address.
func (h *Host) Address() string { return fmt.Sprint("10.77.0.", h.Number) }

// Start runs a command on the host, in a process group of its own.
func (h *Host) Start(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	return h.do(cmd.Start)
}

func (h *Host) do(job func() error) error {
	done := make(chan error)
	h.jobs <- func() { done <- job() }
	return <-done
}

func newHost(number int, ownNamespace bool) (*Host, error) {
	h := &Host{Number: number, jobs: make(chan func())}
	go func() {
		runtime.LockOSThread()
		for job := range h.jobs {
			job()
		}
	}()
	return h, h.do(func() error {
		if ownNamespace {
			if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
				return fmt.Errorf("make a network namespace: %w", err)
			}
		}
		return h.plugIn()
	})
}

func (h *Host) plugIn() error {
	fd, err := unix.Open("/dev/net/tun", unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		return fmt.Errorf("open /dev/net/tun: %w", err)
	}
	request, err := unix.NewIfreq("lan")
	if err == nil {
		request.SetUint16(unix.IFF_TUN | unix.IFF_NO_PI)
		err = unix.IoctlIfreq(fd, unix.TUNSETIFF, request)
	}
	if err != nil {
		return errors.Join(fmt.Errorf("make a TUN device: %w", err), unix.Close(fd))
	}
	h.device = os.NewFile(uintptr(fd), "lan")

	ip := exec.Command("ip", "-batch", "-")
	ip.Stdin = strings.NewReader(fmt.Sprintf("link set lo up\naddress add %s/24 dev lan\nlink set lan mtu %d up\n", h.Address(), packetBytes))
	if output, err := ip.CombinedOutput(); err != nil {
		return fmt.Errorf("ip: %w: %s", err, output)
	}
	return nil
}
