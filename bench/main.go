// Command bench times actorgrid beside its peers: separate processes on
// loopback, default settings, the public API, every result checked. Ours and
// the peer alternate, and each row reports the median of its rounds.
//
// The same binary is the driver and every process that the driver starts.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/actorgrid/actorgrid/grid"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) > 1 {
		if types := elementTypes[os.Getenv(elementsVariable)]; types != nil {
			grid.Main(types...)
		}
		if serve := roles[os.Args[1]]; serve != nil {
			log.Fatal(serve(os.Args[2:]))
		}
		if !strings.HasPrefix(os.Args[1], "-") {
			grid.Main(definitions...)
		}
	}
	names := flag.String("rows", "", "comma-separated rows or groups of rows to run (default: all)")
	rounds := flag.Int("rounds", 5, "rounds of each row")
	alone := flag.Bool("alone", false, "run only our side of the named rows, to profile it")
	python := flag.String("python", os.Getenv("BENCH_PYTHON"), "a Python with Ray, Dask and NumPy, for their rows (default: $BENCH_PYTHON)")
	flag.Parse()
	if err := run(*names, *python, max(*rounds, 1), *alone); err != nil {
		log.Fatalf("bench: %v", err)
	}
}

// roles are the peers' processes.
var roles = map[string]func(args []string) error{
	"nats-server": serveNATS,
	"nats-worker": workForNATS,
	"protoactor":  serveProtoActor,
	"tls-sink":    sinkTLS,
	"slow-link":   serveSlowLink,
	"confined":    runConfined,
}

// run goes on after a row has failed, so that a long run keeps its other figures.
func run(names, interpreter string, rounds int, alone bool) error {
	chosen, err := choose(names)
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if alone {
		chosen = oursAlone(chosen, strings.Split(names, ","))
	}
	python := &pythonPeer{interpreter: interpreter}
	defer python.stop()

	printHeading()
	results := []result{}
	var failures []error
	for _, r := range chosen {
		if ctx.Err() != nil {
			break
		}
		if err := python.switchTo(r.python); err != nil {
			fmt.Printf("%-*s skipped: %v\n", nameWidth, r.name, err)
			continue
		}
		outcome, err := r.measure(ctx, rounds, python)
		if err != nil {
			fmt.Printf("%-*s FAILED: %v\n", nameWidth, r.name, err)
			failures = append(failures, fmt.Errorf("row %s: %w", r.name, err))
			continue
		}
		outcome.print(r)
		results = append(results, outcome)
	}
	return errors.Join(errors.Join(failures...), ctx.Err(), save(results))
}

func oursAlone(chosen []row, names []string) (alone []row) {
	for _, r := range chosen {
		if slices.Contains(names, r.name) {
			alone = append(alone, row{name: r.name, unit: r.unit, ours: r.ours, delay: r.delay})
		}
	}
	return alone
}

func save(results []result) error {
	encoded, err := json.MarshalIndent(results, "", "  ")
	if err != nil {
		return err
	}
	err = os.WriteFile("out/results.json", append(encoded, '\n'), 0o644)
	if curves := sweepCurves(results); err == nil && len(curves) > 0 {
		err = os.WriteFile("out/efficiency.svg", plot(curves), 0o644)
	}
	return err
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
				known = append(known, cmp.Or(r.detailOf, r.name), r.name)
			}
			slices.Sort(known)
			return nil, fmt.Errorf("no row %q (there are: %s)", name, strings.Join(slices.Compact(known), ", "))
		}
	}
	return chosen, nil
}
