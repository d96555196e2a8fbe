// Package demo is the frame of every example: its flags, and a grid to run on.
package demo

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"

	"github.com/actorgrid/actorgrid/actors"
	"github.com/actorgrid/actorgrid/client"
	"github.com/actorgrid/actorgrid/grid"
)

// Main parses the flags and runs an example: on the nodes that --grid names, or
// else on a grid in this process that hosts defs.
func Main(run func(context.Context, *client.Client) error, defs ...actors.Definition) {
	addresses := flag.String("grid", os.Getenv("ACTORGRID_GRID"), "`addresses` of nodes, such as host1,host2 (default: an embedded grid)")
	keys := flag.String("keys", "", "`folder` with the grid's client.key")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	context.AfterFunc(ctx, stop) // a second interrupt does not wait for Close
	var c *client.Client
	var err error
	if *addresses == "" {
		c, err = grid.Local(ctx, defs...)
	} else {
		c, err = client.Dial(ctx, *addresses, client.Keys(*keys))
	}
	if err == nil {
		err = errors.Join(run(ctx, c), c.Close())
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", filepath.Base(os.Args[0]), err)
		os.Exit(1)
	}
}
