package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// Ray and Dask reach for outside addresses by default, so they run only in a network
// namespace with nothing but loopback. Their processes and files have namespaces
// too, and so end with the first process, which ends with the driver.

const scratch = "/dev/shm" // where Ray keeps its objects in any case

// confined returns a command that runs a Python script in new namespaces.
func confined(interpreter, script string) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self, "confined", interpreter, script)
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWPID | unix.CLONE_NEWNS | unix.CLONE_NEWUTS,
		Pdeathsig:  unix.SIGKILL,
	}
	if os.Geteuid() != 0 {
		cmd.SysProcAttr.Cloneflags |= unix.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	return cmd, nil
}

// runConfined is the first process of those namespaces.
func runConfined(args []string) error {
	if err := checkConfined(); err != nil {
		return err
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("keep mounts from the host: %w", err)
	}
	if err := errors.Join(
		raiseLoopback(),
		unix.Sethostname([]byte("localhost")),
		unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""),
		unix.Mount("tmpfs", scratch, "tmpfs", 0, ""),
	); err != nil {
		return fmt.Errorf("set up the namespaces: %w", err)
	}
	// Without a provider, Ray asks the clouds' metadata addresses which one it is on.
	if err := os.WriteFile(filepath.Join(scratch, "ray_bootstrap_config.yaml"), []byte("provider: {type: local}\n"), 0o600); err != nil {
		return err
	}
	modules, err := filepath.Abs(filepath.Dir(args[1]))
	if err != nil {
		return err
	}
	python := exec.Command(args[0], args[1:]...)
	python.Stdin, python.Stdout, python.Stderr = os.Stdin, os.Stdout, os.Stderr
	python.Env = []string{
		"HOME=" + scratch, "TMPDIR=" + scratch, "PATH=" + filepath.Dir(python.Path) + ":/usr/bin:/bin",
		"PYTHONPATH=" + modules, "PYTHONDONTWRITEBYTECODE=1", "OMP_NUM_THREADS=1",
		"RAY_USAGE_STATS_ENABLED=0", "RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0",
	}
	return errors.Join(errors.New("the peer has ended"), python.Run())
}

// checkConfined knows a new network namespace by no interface being up, not even loopback.
func checkConfined() error {
	interfaces, err := net.Interfaces()
	if err != nil {
		return err
	}
	for _, i := range interfaces {
		if i.Flags&net.FlagUp != 0 {
			return fmt.Errorf("refusing to run a peer: %s is up, so this is no new network namespace", i.Name)
		}
	}
	if os.Getpid() != 1 {
		return errors.New("refusing to run a peer: this is not the first process of a new namespace")
	}
	return nil
}

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
}
