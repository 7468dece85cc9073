// Command live runs the whole of Karpenter and the whole of Neap, in turn, on one real control plane
// with simulated machines. Each grows a workload from nothing, loses half its pods, and settles.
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
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/e2e/testbed"
	"github.com/neap/neap/internal/catalog"
)

// bootTime is how long a machine takes to become a node, for both autoscalers.
const bootTime = 10 * time.Second

type settings struct {
	catalog         []cloud.MachineType
	peak, workloads int
	quiet, patience time.Duration
	settleGrown     bool
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	var set settings
	path := flag.String("catalog", "", "a CSV `file` of machines and prices; by default the simulated catalog")
	seeds := flag.Int("seeds", 3, "how many workloads to draw; they run side by side, each on a control plane of its own")
	names := flag.String("run", "neap,karpenter,karpenter-16", "the autoscalers: neap, karpenter, or karpenter-N with machines of up to N CPUs")
	asJSON := flag.Bool("json", false, "print JSON")
	flag.IntVar(&set.peak, "pods", 500, "pods at the peak")
	flag.IntVar(&set.workloads, "workloads", 40, "differently shaped Deployments")
	flag.DurationVar(&set.quiet, "quiet", 2*time.Minute, "how long nothing must happen for a fleet to count as settled")
	flag.DurationVar(&set.patience, "patience", 30*time.Minute, "how long a phase may take")
	flag.BoolVar(&set.settleGrown, "settle-grown", false, "let the grown fleet settle too, before it is priced and halved")
	built := flag.String("karpenter", "", "a `folder` in which Karpenter is built, or was by an earlier run")
	flag.Parse()

	var err error
	if set.catalog, err = onDemandCatalog(*path); err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "neap-live-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	defer testbed.RemoveBinary()
	entrants, err := enter(strings.Split(*names, ","), cmp.Or(*built, filepath.Join(dir, "karpenter")))
	if err != nil {
		return err
	}

	results, errs := make([][]result, *seeds), make([]error, *seeds)
	var running sync.WaitGroup
	for i := range results {
		running.Go(func() {
			results[i], errs[i] = compare(ctx, filepath.Join(dir, strconv.Itoa(i)), uint64(i+1), entrants, &set)
		})
	}
	running.Wait()
	return errors.Join(append(errs, report(slices.Concat(results...), *asJSON))...)
}

// onDemandCatalog leaves out spot offerings, between which Karpenter does not consolidate by default.
func onDemandCatalog(path string) ([]cloud.MachineType, error) {
	types := catalog.Simulated()
	if path != "" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		if types, err = catalog.Read(file); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	for i := range types {
		types[i].Offerings = slices.DeleteFunc(types[i].Offerings, func(o cloud.Offering) bool { return o.CapacityType != cloud.OnDemand })
	}
	return slices.DeleteFunc(types, func(t cloud.MachineType) bool { return len(t.Offerings) == 0 }), nil
}

func compare(ctx context.Context, dir string, seed uint64, entrants []entrant, set *settings) ([]result, error) {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	plane, err := testbed.Launch(ctx, dir, testbed.Options{})
	if err != nil {
		return nil, err
	}
	defer plane.Close()
	var results []result
	for _, e := range entrants {
		r, err := (&trial{ControlPlane: plane, settings: set, seed: seed}).run(ctx, e)
		if err != nil {
			return results, fmt.Errorf("%s, seed %d: %w", e.name, seed, err)
		}
		log.Printf("%+v", r)
		results = append(results, r)
	}
	return results, nil
}

func report(results []result, asJSON bool) error {
	if asJSON {
		return json.NewEncoder(os.Stdout).Encode(results)
	}
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "SEED\tAUTOSCALER\tALL RUNNING\tGROWN\tNODES\tHALVED\tNODES\tAFTER\tSETTLED\tEVICTIONS\tMEMORY")
	for _, r := range results {
		fmt.Fprintf(w, "%d\t%s\t%.0f s\t%.3f/h\t%d\t%.3f/h\t%d\t%.0f s\t%t\t%d + %d\t%d MiB\n", r.Seed, r.Autoscaler, r.SecondsToRunning,
			r.Grown.Cost, r.Grown.Nodes, r.Halved.Cost, r.Halved.Nodes, r.Halved.Seconds, r.Halved.Settled, r.Grown.Evictions, r.Halved.Evictions, r.MemoryMiB)
	}
	return w.Flush()
}
