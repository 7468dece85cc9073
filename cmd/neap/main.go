// Neap is a node autoscaler for Kubernetes and Nomad.
package main

import (
	"os"
	// Budgets and floors name time zones, and the container image has no zone database.
	_ "time/tzdata"

	"github.com/neap/neap/internal/cli"
)

func main() { os.Exit(cli.Main()) }
