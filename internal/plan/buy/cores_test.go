package buy_test

import (
	"testing"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/plantest"
)

func sellCores(s *plantest.Scene, cores, coreMHz int64, price float64) {
	o := s.Sell("main", int(cores), "a", price)
	o.CoreMHz = coreMHz
	o.Allocatable[model.Cores] = cores
	o.Allocatable[model.MHz] = cores * coreMHz
}

func TestReservedCoresAreBoughtForAtEachMachinesRate(t *testing.T) {
	for name, c := range map[string]struct {
		asks model.CorePhase
		// likely is the rate that its requests assume.
		likely int64
		pods   int
		want   string
	}{
		"all of a machine's cores, asked for on a faster one": {model.CorePhase{Cores: 2}, 4000, 1, "c2a"},
		"a core and MHz that just fit":                        {model.CorePhase{MHz: 2500, Cores: 1}, 2000, 1, "c2a"},
		"and that fit only at a lower rate":                   {model.CorePhase{MHz: 2800, Cores: 1}, 2000, 1, "c4a"},
		"two that share a machine only at a lower rate":       {model.CorePhase{MHz: 100, Cores: 1}, 2000, 2, "c4a"},
		"three that fill a machine at its own rate":           {model.CorePhase{MHz: 500, Cores: 2}, 2000, 3, "c8a"},
	} {
		t.Run(name, func(t *testing.T) {
			s := plantest.NewScene()
			s.Pool("main")
			sellCores(s, 2, 2500, 2)
			sellCores(s, 4, 2500, 3.9)
			sellCores(s, 8, 2500, 7.7)
			sellCores(s, 1, 1000, 9)
			shape := s.Want("pinned", c.pods, 0)
			shape.CorePhases = model.CorePhases{c.asks}
			shape.Requests = model.Resources{model.Cores: c.asks.Cores, model.MHz: shape.CorePhases.MHzAt(c.likely)}
			if got := plantest.Bought(s.Plan(t)); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestADaemonTakesTheMHzOfOnlyItsLargestPhase(t *testing.T) {
	s := plantest.NewScene()
	s.Pool("main")
	sellCores(s, 2, 3000, 2)
	sellCores(s, 1, 1500, 9)
	phases := model.CorePhases{{Cores: 1}, {Cores: 1}}
	s.Daemons = []*model.Shape{{
		Owner: "job/agent", Daemon: true, CorePhases: phases, Requests: model.Resources{model.Cores: 2, model.MHz: phases.MHzAt(2000)},
	}}
	s.Want("web", 1, 0).Requests = model.Resources{model.MHz: 3000}
	if got := plantest.Bought(s.Plan(t)); got != "c2a" {
		t.Errorf("got %q, want the machine that the two fill", got)
	}
}
