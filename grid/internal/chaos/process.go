//go:build linux

package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/actorgrid/actorgrid/grid/internal/chaos/history"
	"github.com/actorgrid/actorgrid/grid/internal/chaos/lan"
)

// process is a node or a client, through all its restarts.
type process struct {
	name    string
	host    *lan.Host
	args    []string
	logFile string

	pid    int
	input  io.Closer
	exited chan struct{}
}

func (p *process) start() {
	output := must(os.OpenFile(p.logFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600))
	defer output.Close()
	fmt.Fprintln(output, "starting at", history.Now())
	cmd := exec.Command(p.args[0], p.args[1:]...)
	cmd.Stdout, cmd.Stderr, p.input = output, output, must(cmd.StdinPipe())
	must(0, p.host.Start(cmd))
	exited := make(chan struct{})
	p.pid, p.exited = cmd.Process.Pid, exited
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
}

func (p *process) running() bool { return !p.endsWithin(0) }

func (p *process) endsWithin(limit time.Duration) bool {
	select {
	case <-p.exited:
	case <-time.After(limit):
	}
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// signal sends nothing to a process that has ended, whose ID may be another's by now.
func (p *process) signal(s syscall.Signal) {
	if p.running() {
		_ = syscall.Kill(p.pid, s)
	}
}

func (p *process) kill() {
	p.signal(syscall.SIGKILL)
	<-p.exited
}

// workers lists a node's children. Each can be signalled safely even after it has ended.
func (p *process) workers() (workers []*os.Process) {
	for _, path := range must(filepath.Glob("/proc/[0-9]*/status")) {
		if status, _ := os.ReadFile(path); p.running() && strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", p.pid)) {
			workers = append(workers, must(os.FindProcess(must(strconv.Atoi(filepath.Base(filepath.Dir(path)))))))
		}
	}
	return workers
}

// must ends a campaign whose own machinery has failed.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
