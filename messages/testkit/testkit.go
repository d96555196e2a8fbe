// Package testkit has what the tests of several packages share. No product code imports it.
package testkit

import (
	"flag"
	"testing"
	"time"
)

// patience is reached only by a test that fails, however busy the machine is.
const patience = time.Minute

var long = flag.Bool("long", false, "also run the tests that are long by nature; they want a build without -race")

// Long reports whether this is the run of `make long`.
func Long() bool { return *long }

// OnlyIfLong skips a test that takes minutes or gigabytes, or that the race detector's memory would spoil.
func OnlyIfLong(t *testing.T) {
	t.Helper()
	if !Long() {
		t.Skip("make long runs it")
	}
}

// Eventually waits for a condition that gives no signal.
func Eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; !holds(); pause = min(2*pause, 20*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting until %s", what)
		}
		time.Sleep(pause)
	}
}
