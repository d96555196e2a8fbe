//go:build linux

// Command chaos runs a fault campaign against five nodes in network namespaces, and
// checks the promises against what the clients saw. It is also those nodes and clients.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"github.com/actorgrid/actorgrid/grid"
	"github.com/actorgrid/actorgrid/grid/internal/chaos/history"
	"github.com/actorgrid/actorgrid/grid/internal/chaos/load"
)

var (
	seed      = flag.Uint64("seed", 1, "chooses the faults, their victims and how long they last")
	faults    = flag.Int("faults", 500, "how many faults to inject, at least")
	kinds     = flag.String("kinds", "", "only the kinds of fault whose names match this regular expression")
	partition = flag.Duration("partition", 2*time.Minute, "how long the last partition is held; 0 leaves it out")
	sabotage  = flag.String("sabotage", "", "break `fencing` or deduplication in the nodes, and succeed only if the checker notices")
	recheck   = flag.String("check", "", "only check the history in this `folder`")
)

func main() {
	log.SetFlags(log.Ltime)
	switch {
	case len(os.Args) > 1 && os.Args[1] == "node":
		grid.Main(load.Definitions...)
	case len(os.Args) == 4 && os.Args[1] == "client":
		load.Roles[slices.IndexFunc(load.Roles, func(r load.Role) bool { return r.Name == os.Args[2] })].Run(os.Args[3])
		return
	}
	flag.Parse()
	var err error
	switch dir := os.Getenv(history.FolderVariable); {
	case *recheck != "":
		err = judge(*recheck)
	case dir != "":
		err = conduct(dir)
	default:
		err = confine()
	}
	if err != nil {
		log.Fatal(err)
	}
}

// confine runs the campaign in namespaces of its own, so that its packets reach nothing else and its mounts end with it.
func confine() error {
	dir, err := os.MkdirTemp("", "actorgrid-chaos")
	if err != nil {
		return err
	}
	if err := installNodeProgram(dir, *sabotage); err != nil {
		return errors.Join(err, os.RemoveAll(dir))
	}
	campaign := exec.Command("/proc/self/exe", os.Args[1:]...)
	campaign.Env = append(os.Environ(), history.FolderVariable+"="+dir, "ACTORGRID_KEYS="+dir)
	campaign.Stdout, campaign.Stderr = os.Stdout, os.Stderr
	campaign.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL}
	if err := campaign.Start(); err != nil {
		return errors.Join(fmt.Errorf("a campaign makes network namespaces, which takes root: %w", err), os.RemoveAll(dir))
	}
	ended := campaign.Wait()
	if *sabotage != "" { // a broken grid need not recover
		ended = nil
	}
	if err := errors.Join(ended, judge(dir)); err != nil {
		return fmt.Errorf("%w\nthe history and the logs are in %s", err, dir)
	}
	return os.RemoveAll(dir)
}

func judge(dir string) error {
	h, err := history.Read(dir)
	if err != nil {
		return err
	}
	report := history.Check(h)
	printReport(h, report)
	if *sabotage != "" {
		return sabotages[*sabotage].noticedIn(report)
	}
	for promise, verdict := range report {
		if len(verdict.Violations) > 0 || verdict.Cases == 0 {
			err = errors.Join(err, fmt.Errorf("%s: %d violations in %d cases", nameOf(promise), len(verdict.Violations), verdict.Cases))
		}
	}
	return err
}

func nameOf(promise int) string {
	if promise == 0 {
		return "recovery"
	}
	return fmt.Sprint("promise ", promise)
}

func printReport(h *history.History, report history.Report) {
	byKind := map[string]int{}
	for _, f := range h.Faults {
		byKind[f.Kind]++
	}
	fmt.Printf("%d faults: %v\n", len(h.Faults), byKind)
	for promise, verdict := range report {
		fmt.Printf("%-10s %9d cases %6d violations\n", nameOf(promise), verdict.Cases, len(verdict.Violations))
		for _, violation := range verdict.Violations[:min(len(verdict.Violations), 4)] {
			fmt.Printf("    %.600s\n", violation)
		}
	}
}
