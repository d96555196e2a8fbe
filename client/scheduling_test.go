package client_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/grid/gridtest"
)

func TestALoopThatFollowsTheLogGetsEachLineOnceWithItsTask(t *testing.T) {
	t.Parallel()
	const count = 2000
	s, _ := openFunc(t, gridtest.Config{Nodes: 1, Slots: 2}, func(ctx context.Context, n int) (int, error) {
		actors.Logger(ctx).Debug("below the level")
		actors.Logger(ctx).With("n", n).Info("line")
		return n, nil
	})
	go func() {
		defer s.Close(t.Context())
		for r, err := range s.Map(t.Context(), upTo(count)) {
			must(r, err)
		}
	}()
	seen := map[int64]bool{}
	for line := range s.Logs(t.Context()) {
		if seen[line.Task] || line.Message != "line" || fmt.Sprint(line.Fields) != fmt.Sprint("[n ", line.Task, "]") {
			t.Fatalf("got %+v", line)
		}
		seen[line.Task] = true
	}
	if len(seen) != count {
		t.Errorf("got %d lines of %d", len(seen), count)
	}
}

func TestLogLinesThatNobodyReadsAreBoundedAndCounted(t *testing.T) {
	t.Parallel()
	const count = 600 // of 10 KB
	s, _ := openFunc(t, gridtest.Config{Nodes: 1}, func(ctx context.Context, text string) (actors.None, error) {
		for range count {
			actors.Logger(ctx).Info(text)
		}
		return actors.None{}, nil
	})
	must(s.Call(t.Context(), strings.Repeat("x", 10_000)))
	must(0, s.Close(t.Context()))
	kept, dropped := 0, 0
	for line := range s.Logs(t.Context()) {
		if line.Task >= 0 {
			kept++
		} else {
			dropped += must(strconv.Atoi(strings.Fields(line.Message)[0]))
		}
	}
	if kept+dropped != count || dropped == 0 || kept == 0 {
		t.Errorf("%d were kept and %d dropped", kept, dropped)
	}
}

func TestMisusedOptionsAndNestingAreErrorsThatSayWhy(t *testing.T) {
	t.Parallel()
	ctx, self := t.Context(), actors.Declare[actors.None, actors.None, string, actors.None]("nests")
	nests := actors.NewFunc("nests", func(ctx context.Context, misuse string) (none actors.None, err error) {
		switch misuse {
		case "other":
			_, err = client.Fork(ctx, Converter)
		case "durable":
			_, err = client.Fork(ctx, self, client.Durable("d"))
		case "update":
			_, err = must(client.Fork(ctx, self)).Update(ctx, none)
		}
		return none, err
	})
	c := gridtest.New(t, gridtest.Config{Nodes: 1}, nests).Client()
	s := must(client.Open(ctx, c, nests, actors.None{}))
	failure := func(_ any, err error) error { return err }
	open := func(option client.SessionOption) error {
		return failure(client.Open(ctx, c, nests, actors.None{}, option))
	}
	for want, err := range map[string]error{
		"Weight is 0":                       open(client.Weight(0)),
		"Weight is 10001":                   open(client.Weight(10_001)),
		"Retries is -1":                     open(client.Retries(-1)),
		"Timeout is -1s":                    open(client.Timeout(-time.Second)),
		"grace of Preempt is -1s":           open(client.Preempt(-time.Second)),
		"name of a label is empty":          open(client.Require("")),
		"not that of a task":                failure(client.Fork(ctx, self)),
		"client.From: the context":          failure(client.Open(ctx, client.From(ctx), nests, actors.None{})),
		`cannot fork service "converter"`:   failure(s.Call(ctx, "other")),
		"a fork cannot be durable":          failure(s.Call(ctx, "durable")),
		"common data, and cannot change it": failure(s.Call(ctx, "update")),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
