package supply_test

import (
	"math"
	"strings"
	"testing"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/draft"
	"github.com/neap/neap/internal/plan/plantest"
	"github.com/neap/neap/internal/plan/supply"
)

func spell(offers []*supply.Offer) string {
	var names []string
	for _, o := range offers {
		names = append(names, o.InstanceType+o.Zone)
	}
	return strings.Join(names, " ")
}

func TestProfilesAreOnlyAsFineAsTheRules(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*model.Shape)
		want   int
	}{
		"no rule":        {func(*model.Shape) {}, 1},
		"one over nodes": {func(s *model.Shape) { s.AntiAffinity = plantest.OnHost("web") }, 1},
		"one over zones": {plantest.ZoneSpread, 3},
		"a memory limit": {func(s *model.Shape) { s.MemoryLimit = 12 * plantest.GiB }, 2},
	} {
		s := plantest.SimpleScene()
		test.change(s.Want("web", 1, 500))
		if got := len(draft.New(s.Snapshot).Catalog().Profiles); got != test.want {
			t.Errorf("%s: got %d profiles, want %d", name, got, test.want)
		}
	}
}

func TestTiersGoByWeightAndThenReservation(t *testing.T) {
	s := plantest.NewScene()
	s.Pool("light")
	s.Pool("heavy").Weight = 1
	s.Sell("light", 1, "a", 1)
	s.Sell("heavy", 4, "a", 4)
	s.Sell("heavy", 2, "a", 3)
	s.Sell("heavy", 8, "a", 9).CapacityType = model.Reserved
	s.Sell("heavy", 16, "a", 2).Avoid = &model.Blocker{}
	s.Sell("unknown", 32, "a", 1)
	catalog := draft.New(s.Snapshot).Catalog()
	var tiers []string
	for _, tier := range catalog.Tiers {
		tiers = append(tiers, spell(tier.Offers))
	}
	if got := strings.Join(tiers, ", "); got != "c8a, c2a c4a, c1a" || spell(catalog.Offers) != "c1a c16a c2a c4a c8a" {
		t.Errorf("the tiers are %q, and all offers %q", got, spell(catalog.Offers))
	}
}

func TestWhatMayBeBoughtForAPodAndWhatItIsWorth(t *testing.T) {
	s := plantest.CarefulScene()
	s.Arm(8)
	s.Bargain("metal", 16).Resort = model.Metal
	s.Daemons = []*model.Shape{{Daemon: true, Requests: model.Resources{model.CPU: 1000}}}
	plain := s.Want("plain", 1, 1000)
	arm := s.Want("arm", 1, 1000)
	arm.NodeRules = plantest.Requiring(model.LabelArch, "arm64")
	large := s.Want("large", 1, 15000)
	d := draft.New(s.Snapshot)
	catalog := d.Catalog()
	for _, test := range []struct {
		shape        *model.Shape
		frontier     string
		share, alone float64
	}{{plain, "c2a c4a c8a", 1.1, 2}, {arm, "arm8a", 4.0 / 7, 4}, {large, "c2a c4a c8a metala", 8, 8}} {
		c := d.State.Class(test.shape)
		frontier := spell(catalog.OnSale.Frontier(catalog.Eligible.For(c)))
		share := catalog.Estimate.Share(c)
		if alone := catalog.Estimate.Alone(c, 0); frontier != test.frontier || math.Abs(share-test.share) > 1e-9 || alone != test.alone {
			t.Errorf("%s: may have %q, for a share of %v, or %v alone", test.shape.Owner, frontier, share, alone)
		}
	}
}

func TestLimitsCountNodesAndLaunches(t *testing.T) {
	for detail, change := range map[string]func(*plantest.Scene, *model.Offering){
		"pool main has a limit of 3 nodes":   func(s *plantest.Scene, _ *model.Offering) { s.Pools[0].Limits.Nodes = new(3) },
		"pool main has a limit of 7 an hour": func(s *plantest.Scene, _ *model.Offering) { s.Pools[0].Limits.HourlyCost = new(7.0) },
		"the cluster has a ceiling of 6 CPUs": func(s *plantest.Scene, _ *model.Offering) {
			s.Settings.Ceiling.Resources = model.Resources{model.CPU: 6000}
		},
		"group main-c2a has a maximum of 3 nodes": func(s *plantest.Scene, o *model.Offering) { s.GroupOf(o, 3) },
		"no more on-demand c2 can be had in a":    func(_ *plantest.Scene, o *model.Offering) { o.Available = new(2) },
	} {
		s := plantest.SimpleScene()
		change(s, s.Offerings[0])
		s.Run("running", s.Offerings[0])
		d := draft.New(s.Snapshot)
		catalog := d.Catalog()
		o := catalog.Offers[0]
		for range 5 {
			if catalog.MayBuy(o) {
				d.Launch(o)
			}
		}
		if got := len(d.Launches()); got != 2 || catalog.Limits.Blocker(o).Detail != detail {
			t.Errorf("%s: %d could be bought", detail, got)
		}
	}
}
