// Command actorgrid is a node program with only the built-in ping service. It
// serves to try out a network, and to ask any grid for its status.
package main

import "github.com/actorgrid/actorgrid/grid"

func main() { grid.Main() }
