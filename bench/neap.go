package main

import (
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/manifest"
	"github.com/neap/neap/internal/plan"
	"github.com/neap/neap/internal/verify"
)

var errUnplaced = errors.New("not every pod was placed")

// runNeap times one cold run from parsed objects to the verified plan, as `neap plan` does.
func runNeap(in *manifest.Input, types []cloud.MachineType, pods int) (result, error) {
	runtime.GC()
	start := time.Now()
	snapshot, err := in.Snapshot(types, start)
	if err != nil {
		return result{}, err
	}
	p := plan.Make(snapshot)
	if err := verify.Plan(snapshot, p); err != nil {
		return result{}, err
	}
	r := result{Seconds: time.Since(start).Seconds(), Cost: p.Cost.After, LowerBound: p.Cost.LowerBound, Nodes: len(p.Launch)}
	placed := 0
	for _, launch := range p.Launch {
		placed += len(launch.Pods)
	}
	if placed != pods {
		return r, fmt.Errorf("%w: %d of %d", errUnplaced, placed, pods)
	}
	return r, nil
}
