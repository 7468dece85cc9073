// Command live runs the whole of Karpenter and the whole of Neap, in turn, on one real control plane
// with simulated machines. In the trial "halving" each grows a workload from nothing, loses half its
// pods, and settles. In "swing" each serves still and swinging services and a periodic job.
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
	swingFor        time.Duration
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
	kind := flag.String("trial", "halving", "the trial: halving, or swing")
	flag.DurationVar(&set.swingFor, "swing-for", 30*time.Minute, "how long the swing is measured")
	asJSON := flag.Bool("json", false, "print JSON")
	flag.IntVar(&set.peak, "pods", 500, "pods at the peak")
	flag.IntVar(&set.workloads, "workloads", 40, "differently shaped Deployments")
	flag.DurationVar(&set.quiet, "quiet", 2*time.Minute, "how long nothing must happen for a fleet to count as settled")
	flag.DurationVar(&set.patience, "patience", 30*time.Minute, "how long a phase may take")
	flag.BoolVar(&set.settleGrown, "settle-grown", false, "let the grown fleet settle too, before it is priced and halved")
	built := flag.String("karpenter", "", "a `folder` in which Karpenter is built, or was by an earlier run")
	flag.Parse()

	if *kind != "halving" && *kind != "swing" {
		return fmt.Errorf("the trial %q is not halving or swing", *kind)
	}
	var err error
	set.catalog, err = onDemandCatalog(*path)
	if err != nil {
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

	if *kind == "swing" {
		// It takes a fixed time and little of the processor, so all entrants run at once.
		results, err := compare(ctx, dir, *seeds, slices.Collect(slices.Chunk(entrants, 1)), &set, (*trial).swing)
		return errors.Join(err, report(results, *asJSON, "SEED\tAUTOSCALER\tBILL\tEVICTIONS\tSERVICES DOWN"))
	}
	results, err := compare(ctx, dir, *seeds, [][]entrant{entrants}, &set, (*trial).halving)
	return errors.Join(err, report(results, *asJSON, "SEED\tAUTOSCALER\tALL RUNNING\tGROWN\tNODES\tHALVED\tNODES\tAFTER\tSETTLED\tEVICTIONS\tMEMORY"))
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
		types, err = catalog.Read(file)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	for i := range types {
		types[i].Offerings = slices.DeleteFunc(types[i].Offerings, func(o cloud.Offering) bool { return o.CapacityType != cloud.OnDemand })
	}
	return slices.DeleteFunc(types, func(t cloud.MachineType) bool { return len(t.Offerings) == 0 }), nil
}

// measurement is one kind of trial, of the autoscaler with that name.
type measurement[R any] func(t *trial, ctx context.Context, name string) (R, error)

// compare runs each heat with each seed, side by side and on a control plane of its own.
func compare[R any](ctx context.Context, dir string, seeds int, heats [][]entrant, set *settings, measure measurement[R]) ([]R, error) {
	results := make([][]R, seeds*len(heats))
	errs := make([]error, len(results))
	var running sync.WaitGroup
	for i := range results {
		running.Go(func() {
			results[i], errs[i] = inTurn(ctx, filepath.Join(dir, strconv.Itoa(i)), uint64(i/len(heats)+1), heats[i%len(heats)], set, measure)
		})
	}
	running.Wait()
	return slices.Concat(results...), errors.Join(errs...)
}

func inTurn[R any](ctx context.Context, dir string, seed uint64, entrants []entrant, set *settings, measure measurement[R]) ([]R, error) {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	plane, err := testbed.Launch(ctx, dir, testbed.Options{})
	if err != nil {
		return nil, err
	}
	defer plane.Close()
	var results []R
	for _, e := range entrants {
		t := &trial{ControlPlane: plane, settings: set, seed: seed}
		err := t.run(ctx, e, func(ctx context.Context) error {
			r, err := measure(t, ctx, e.name)
			if err == nil {
				log.Printf("%+v", r)
				results = append(results, r)
			}
			return err
		})
		if err != nil {
			return results, err
		}
	}
	return results, nil
}

func report[R interface{ row() string }](results []R, asJSON bool, header string) error {
	if asJSON {
		return json.NewEncoder(os.Stdout).Encode(results)
	}
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, header)
	for _, r := range results {
		fmt.Fprintln(w, r.row())
	}
	return w.Flush()
}
