// Command bench times actorgrid beside its peers: separate processes on
// loopback, default settings, the public API, every result checked. Ours and
// the peer alternate, and each row reports the median of its rounds.
//
// The same binary is the driver and every process that the driver starts.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"

	"github.com/actorgrid/actorgrid/grid"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) > 1 {
		if os.Getenv(elementsVariable) != "" {
			grid.Main(volatile.Volatile(), durable.PE)
		}
		if serve := roles[os.Args[1]]; serve != nil {
			log.Fatal(serve(os.Args[2:]))
		}
		if !strings.HasPrefix(os.Args[1], "-") {
			grid.Main(definitions...)
		}
	}
	names := flag.String("rows", "", "comma-separated rows to run (default: all)")
	rounds := flag.Int("rounds", 5, "rounds of each row")
	alone := flag.Bool("alone", false, "run only our side of the first row, to profile it")
	flag.Parse()
	if err := run(*names, max(*rounds, 1), *alone); err != nil {
		log.Fatalf("bench: %v", err)
	}
}

// roles are the peers' processes.
var roles = map[string]func(args []string) error{
	"nats-server": serveNATS,
	"nats-worker": workForNATS,
	"protoactor":  serveProtoActor,
	"tls-sink":    sinkTLS,
}

func run(names string, rounds int, alone bool) error {
	chosen, err := choose(names)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()

	printHeading()
	var results []result
	if alone {
		chosen = []row{{name: chosen[0].name, unit: chosen[0].unit, ours: chosen[0].ours}}
	}
	for _, r := range chosen {
		outcome, err := r.measure(ctx, rounds)
		if err != nil {
			return fmt.Errorf("row %s: %w", r.name, err)
		}
		outcome.print(r)
		results = append(results, outcome)
	}
	encoded, err := json.MarshalIndent(results, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile("out/results.json", append(encoded, '\n'), 0o644)
}

// choose also takes the rows that elaborate on a named one, such as latency-p99.
func choose(names string) ([]row, error) {
	if names == "" {
		return rows, nil
	}
	var chosen []row
	for name := range strings.SplitSeq(names, ",") {
		before := len(chosen)
		for _, r := range rows {
			if r.name == name || r.detailOf == name {
				chosen = append(chosen, r)
			}
		}
		if len(chosen) == before {
			var known []string
			for _, r := range rows {
				known = append(known, r.name)
			}
			return nil, fmt.Errorf("no row %q (there are: %s)", name, strings.Join(slices.Compact(known), ", "))
		}
	}
	return chosen, nil
}
