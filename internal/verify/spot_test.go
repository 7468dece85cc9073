package verify

import (
	"errors"
	"fmt"
	"testing"

	"github.com/neap/neap/internal/model"
)

// crowdedWorld buys a second small machine in zone b, which gives that market 4 of a bill of 20, with a
// warning. It returns a twin of that machine, which is on sale in an empty market.
func crowdedWorld() (*world, *model.Offering) {
	w := newWorld()
	w.pool.MarketPercent = 15
	w.small.CapacityType = model.Spot
	w.Nodes = nil
	w.Plan = &model.Plan{
		Launch:   []model.Launch{{Name: "new", Pool: "general", Key: w.small.Key(), Price: 2, Pods: []string{"ns/web-0", "ns/web-1"}}},
		Warnings: []model.Warning{{Reason: model.SpotConcentrated, Object: "nodepool/general"}},
		Cost:     model.Cost{Before: 18, After: 20},
	}
	for i := range model.SpreadSpotFrom - 1 {
		n := &model.Node{Machine: machine(fmt.Sprint("other", i), "a", 2), Name: fmt.Sprint("spot", i), State: model.Ready}
		n.CapacityType = model.Spot
		w.Nodes = append(w.Nodes, n)
		w.Keep = append(w.Keep, model.Keep{Node: n.Name, Reason: model.Paused})
	}
	w.Nodes[0].Machine = w.small.Machine
	twin := &model.Offering{Machine: machine("twin", "b", 2)}
	twin.CapacityType = model.Spot
	w.Offerings = append(w.Offerings, twin)
	return w, twin
}

func TestAWarningDoesNotExcuseAFailureToSpread(t *testing.T) {
	w, _ := crowdedWorld()
	var fault *Fault
	if err := Plan(w.Snapshot, w.Plan); !errors.As(err, &fault) || fault.Kind != Concentration {
		t.Errorf("got %v, want a fault of kind %s", err, Concentration)
	}

	for name, excuse := range map[string]func(*world, *model.Offering){
		"is too small":       func(_ *world, twin *model.Offering) { twin.Allocatable[model.CPU] = 1000 },
		"would pass the cap": func(_ *world, twin *model.Offering) { twin.Price = 4 },
		"is avoided":         func(_ *world, twin *model.Offering) { twin.Avoid = &model.Blocker{} },
		"is scarce":          func(_ *world, twin *model.Offering) { twin.Available = new(0) },
		"is burstable":       func(_ *world, twin *model.Offering) { twin.Burstable = true },
		"is arm64":           func(_ *world, twin *model.Offering) { twin.Labels[model.LabelArch] = "arm64" },
		"is tainted":         func(_ *world, twin *model.Offering) { twin.Taints = []model.Taint{{Key: "special"}} },
		"is ruled out":       func(w *world, _ *model.Offering) { w.web.NodeRules = on(model.LabelInstanceType, model.In, "small") },
		"would start a daemon": func(w *world, twin *model.Offering) {
			twin.Allocatable[model.CPU] = 13_000
			w.Daemons = []*model.Shape{daemon(12_000)}
		},
		"may be beyond limits": func(w *world, _ *model.Offering) { w.pool.Limits.HourlyCost = new(20.0) },
	} {
		w, twin := crowdedWorld()
		excuse(w, twin)
		if err := Plan(w.Snapshot, w.Plan); err != nil {
			t.Errorf("where the other type %s: %v", name, err)
		}
	}
}
