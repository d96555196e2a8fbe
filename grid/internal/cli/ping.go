package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/grid/internal/node"
	"github.com/actorgrid/actorgrid/messages"
)

type pingSession = client.Session[actors.None, []byte, []byte]

type pingReport struct {
	TasksPerSecond int64            `json:"tasks_per_second"`
	P50Micros      int64            `json:"round_trip_p50_us"`
	P99Micros      int64            `json:"round_trip_p99_us"`
	TasksByNode    map[string]int64 `json:"tasks_by_node"`
}

var errWrongEcho = errors.New("a ping came back changed")

func pingCommand(keysDir *string) *cobra.Command {
	cmd := &cobra.Command{Use: "ping", Short: "Measure the round trip and throughput of empty tasks", Example: "  ping --grid host1 --size 1MiB"}
	out := addOutput(cmd)
	size := byteSize(64)
	cmd.Flags().Var(&size, "size", "of each task's input and result")
	duration := cmd.Flags().Duration("duration", time.Second, "of each of the two measurements")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if size > messages.MaxPayloadSetting {
			return fmt.Errorf("--size is %s, and no node takes over 1 GiB", &size)
		}
		return nil
	}

	return withClient(cmd, keysDir, func(c *client.Client) error {
		ctx := cmd.Context()
		s, err := client.Open(ctx, c, node.Ping, actors.None{})
		if err != nil {
			return err
		}
		payload := bytes.Repeat([]byte{'p'}, int(size))
		report := pingReport{TasksByNode: map[string]int64{}}
		if err := report.measureRoundTrip(ctx, s, payload, *duration); err != nil {
			return err
		}
		if err := report.measureThroughput(ctx, s, payload, *duration); err != nil {
			return err
		}

		text := fmt.Sprintf("round trip\t%d µs (p99 %d µs)\nthroughput\t%s tasks/s\n",
			report.P50Micros, report.P99Micros, humanize.Comma(report.TasksPerSecond))
		for _, name := range slices.Sorted(maps.Keys(report.TasksByNode)) {
			text += fmt.Sprintf("  %s\t%s tasks\n", name, humanize.Comma(report.TasksByNode[name]))
		}
		return out.print(report, text)
	})
}

func (r *pingReport) measureRoundTrip(ctx context.Context, s *pingSession, payload []byte, duration time.Duration) error {
	var trips []time.Duration
	for end := time.Now().Add(duration); len(trips) < 2 || time.Now().Before(end); {
		began := time.Now()
		echo, err := s.Call(ctx, payload)
		if err != nil {
			return err
		}
		trips = append(trips, time.Since(began))
		if !bytes.Equal(echo, payload) {
			return errWrongEcho
		}
	}
	trips = slices.Sorted(slices.Values(trips[1:])) // the first one warmed the instance
	r.P50Micros, r.P99Micros = trips[len(trips)/2].Microseconds(), trips[len(trips)*99/100].Microseconds()
	return nil
}

func (r *pingReport) measureThroughput(ctx context.Context, s *pingSession, payload []byte, duration time.Duration) error {
	began := time.Now()
	measuring, stop := context.WithTimeout(ctx, duration)
	defer stop()
	inputs := func(yield func([]byte) bool) {
		for yield(payload) && measuring.Err() == nil {
		}
	}
	var total, streak int64
	var last string
	for result, err := range s.MapUnordered(ctx, inputs) {
		if err != nil {
			return err
		}
		if !bytes.Equal(result.Value, payload) {
			return errWrongEcho
		}
		if result.Node != last && streak > 0 { // a map update for each task would show in the figure
			r.TasksByNode[last] += streak
			streak = 0
		}
		last = result.Node
		streak++
		total++
	}
	r.TasksByNode[last] += streak
	r.TasksPerSecond = int64(float64(total) / time.Since(began).Seconds())
	return nil
}
