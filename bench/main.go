// Bench gives Neap's planner and Karpenter's scheduler the same objects in one run, and reports
// what each would buy and how long it took to decide.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/spf13/pflag"

	"github.com/neap/neap/bench/workload"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/catalog"
	"github.com/neap/neap/internal/manifest"
)

// result is one planner's answer. Every pod was placed, or there is no result.
type result struct {
	Cost       float64 `json:"cost"`
	Seconds    float64 `json:"seconds"`
	Nodes      int     `json:"nodes"`
	LowerBound float64 `json:"lowerBound,omitempty"`
	MaxCPUs    int     `json:"maxCPUs,omitempty"`
}

type report struct {
	Pods      int    `json:"pods"`
	Neap      result `json:"neap"`
	Karpenter result `json:"karpenter"`
	// Tuned is Karpenter's cheapest run with a size-capped pool, if any cap holds every pod.
	Tuned *result `json:"karpenterTuned,omitempty"`
}

func main() {
	if err := run(os.Args[1:], os.Stdout); err != nil && !errors.Is(err, pflag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(args []string, out io.Writer) error {
	flags := pflag.NewFlagSet("bench", pflag.ContinueOnError)
	files := flags.StringSliceP("filename", "f", nil, "Deployments, Pods and DaemonSets to place on an empty cluster")
	csv := flags.String("catalog", "", "catalog CSV; the default is the generated workload's own, or else the simulated one")
	kind := flags.String("generate", "mix", "without -f, the workload to make: mix, services, batch or gpu")
	pods := flags.Int("pods", 5000, "how many pods to generate")
	seed := flags.Uint64("seed", 1, "seed of the generated workload")
	caps := flags.IntSlice("caps", []int{8, 16, 32, 64, 96, 192}, "sizes, in CPUs a node, at which to try Karpenter's pool capped; 0 for none")
	format := flags.StringP("output", "o", "table", "table or json")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if *format != "table" && *format != "json" {
		return fmt.Errorf("-o must be table or json; got %q", *format)
	}

	in := &manifest.Input{}
	types := catalog.Simulated()
	var err error
	if len(*files) > 0 {
		err = in.ReadPaths(*files, os.Stdin)
	} else {
		in.Objects, err = workload.Generate(*kind, *pods, *seed)
		if *kind == "mix" {
			types = workload.MixCatalog()
		}
	}
	if err == nil && *csv != "" {
		types, err = readCatalog(*csv)
	}
	if err != nil {
		return err
	}
	r, err := compare(context.Background(), in, types, *caps)
	if err != nil {
		return err
	}
	if *format == "json" {
		return json.NewEncoder(out).Encode(r)
	}
	r.print(out)
	return nil
}

func readCatalog(path string) ([]cloud.MachineType, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return catalog.Read(file)
}

func compare(ctx context.Context, in *manifest.Input, types []cloud.MachineType, caps []int) (r report, err error) {
	if err := openPool(in, types); err != nil {
		return r, err
	}
	work, err := expand(in)
	if err != nil {
		return r, err
	}
	r.Pods = len(work.pods)
	r.Neap, err = runNeap(in, types, r.Pods)
	if err != nil {
		return r, fmt.Errorf("neap: %w", err)
	}
	r.Karpenter, err = runKarpenter(ctx, work, types)
	if err != nil {
		return r, fmt.Errorf("karpenter: %w", err)
	}
	for _, cpus := range caps {
		allowed := work.capped(types, cpus)
		if allowed == nil {
			continue
		}
		capped, err := runKarpenter(ctx, work, allowed)
		capped.MaxCPUs = cpus
		switch {
		case errors.Is(err, errUnplaced):
		case err != nil:
			return r, fmt.Errorf("karpenter, capped at %d CPUs: %w", cpus, err)
		case r.Tuned == nil || capped.Cost < r.Tuned.Cost:
			r.Tuned = &capped
		}
	}
	return r, nil
}

func (r report) print(out io.Writer) {
	t := table.NewWriter()
	t.SetTitle("%d pods; no fleet can cost under %.2f an hour", r.Pods, r.Neap.LowerBound)
	t.AppendHeader(table.Row{"Planner", "Cost/h", "Over bound", "Nodes", "Seconds", "Against Neap"})
	row := func(name string, x result) {
		t.AppendRow(table.Row{name, fmt.Sprintf("%.2f", x.Cost), fmt.Sprintf("%.1f%%", 100*(x.Cost/r.Neap.LowerBound-1)),
			x.Nodes, fmt.Sprintf("%.3f", x.Seconds), fmt.Sprintf("%.0fx", x.Seconds/r.Neap.Seconds)})
	}
	row("Neap", r.Neap)
	row("Karpenter", r.Karpenter)
	if r.Tuned != nil {
		row(fmt.Sprintf("Karpenter, up to %d CPUs", r.Tuned.MaxCPUs), *r.Tuned)
	}
	fmt.Fprintln(out, t.Render())
}
