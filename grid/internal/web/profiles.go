package web

import (
	"cmp"
	"fmt"
	"io"
	"runtime/pprof"
	"runtime/trace"
	"strconv"
	"time"

	"github.com/actorgrid/actorgrid/client"
)

// Package net/http/pprof is not used, because importing it would also serve the
// profiles, without a token, on the default mux of any program with a node in it.

const maxProfileSeconds = 600

func listProfiles(x *exchange) error {
	names := []string{"profile", "trace"}
	for _, p := range pprof.Profiles() {
		names = append(names, p.Name())
	}
	return x.reply(names, nil)
}

func profile(x *exchange) error {
	name := x.request.PathValue("profile")
	switch name {
	case "profile":
		return record(x, "30", pprof.StartCPUProfile, pprof.StopCPUProfile)
	case "trace":
		return record(x, "1", trace.Start, trace.Stop)
	}
	p := pprof.Lookup(name)
	if p == nil {
		return fmt.Errorf("profile %q: %w", name, client.ErrNotFound)
	}
	if err := x.parameters("debug"); err != nil {
		return err
	}
	debug, err := strconv.Atoi(cmp.Or(x.query.Get("debug"), "0"))
	if err != nil {
		return fmt.Errorf("debug is %q and must be 0, 1 or 2", x.query.Get("debug"))
	}
	_ = p.WriteTo(x.w, debug) // it fails only for a client that has gone
	return nil
}

// record streams what is recorded between start and stop.
func record(x *exchange, defaultSeconds string, start func(io.Writer) error, stop func()) error {
	if err := x.parameters("seconds"); err != nil {
		return err
	}
	seconds, err := strconv.Atoi(cmp.Or(x.query.Get("seconds"), defaultSeconds))
	if err != nil || seconds < 1 || seconds > maxProfileSeconds {
		return fmt.Errorf("seconds is %q and must be from 1 to %d", x.query.Get("seconds"), maxProfileSeconds)
	}
	x.w.Header().Set("Content-Type", "application/octet-stream")
	if err := start(x.w); err != nil {
		return err
	}
	defer stop()
	select {
	case <-x.ctx.Done():
	case <-time.After(time.Duration(seconds) * time.Second):
	}
	return nil
}
