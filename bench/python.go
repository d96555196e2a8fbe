package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"
)

// pythonPeer is the one cluster of Ray or Dask that may run at a time. It starts
// on first use, and stops before any row that does not need it.
type pythonPeer struct {
	interpreter string
	name        string

	process  *exec.Cmd
	requests io.Writer
	figures  *json.Decoder
}

// pythonRequest names a method of Peer in python/peer.py, or of its subclass.
type pythonRequest struct {
	Trial   string  `json:"trial"`
	Seconds float64 `json:"seconds,omitempty"` // of one task
}

const pythonLog = "out/python.log"

// switchTo says why not, if the named peer cannot be run.
func (p *pythonPeer) switchTo(name string) error {
	if name != p.name {
		p.stop()
		p.name = name
	}
	if name == "" {
		return nil
	}
	if p.interpreter == "" {
		return errors.New("BENCH_PYTHON names no Python with Ray and Dask (see docs/performance.md)")
	}
	_, err := exec.LookPath(p.interpreter)
	return err
}

func (p *pythonPeer) start() error {
	process, err := confined(p.interpreter, "python/"+p.name+"_peer.py")
	if err != nil {
		return err
	}
	log, err := os.Create(pythonLog)
	if err != nil {
		return err
	}
	defer log.Close()
	process.Stderr = log
	if p.requests, err = process.StdinPipe(); err != nil {
		return err
	}
	figures, err := process.StdoutPipe()
	if err != nil {
		return err
	}
	if err := process.Start(); err != nil {
		return fmt.Errorf("it runs only in namespaces of its own, which cannot be made: %w", err)
	}
	p.process, p.figures = process, json.NewDecoder(figures)
	return nil
}

func (p *pythonPeer) stop() {
	if p.process != nil {
		_ = p.process.Process.Kill()
		_ = p.process.Wait()
		p.process = nil
	}
}

func (p *pythonPeer) ask(ctx context.Context, request pythonRequest) (figure float64, err error) {
	if p.process == nil {
		if err := p.start(); err != nil {
			return 0, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	process := p.process.Process
	defer context.AfterFunc(ctx, func() { _ = process.Kill() })()
	if err = json.NewEncoder(p.requests).Encode(request); err == nil {
		err = p.figures.Decode(&figure)
	}
	if err != nil {
		p.stop()
		return 0, fmt.Errorf("no figure came; see bench/%s: %w", pythonLog, errors.Join(ctx.Err(), err))
	}
	return figure, nil
}

func inPython(name string) trial {
	return func(ctx context.Context, l *lab) (float64, error) {
		return l.python.ask(ctx, pythonRequest{Trial: name})
	}
}

func pythonGrain(length time.Duration) trial {
	return func(ctx context.Context, l *lab) (float64, error) {
		return l.python.ask(ctx, pythonRequest{Trial: "grain", Seconds: length.Seconds()})
	}
}

func pythonCommon(ctx context.Context, l *lab) (float64, error) {
	wakeFreeMemory()
	return inPython("common")(ctx, l)
}
