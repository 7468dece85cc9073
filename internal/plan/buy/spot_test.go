package buy_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/plantest"
)

func TestSpotIsSpread(t *testing.T) {
	for _, test := range []struct {
		name, warning string
		pods, markets int
		change        func(s *plantest.Scene)
	}{
		{"below ten nodes", "", 9, 1, func(*plantest.Scene) {}},
		{"from ten nodes", "", 10, 10, func(*plantest.Scene) {}},
		{"in few more markets than it takes", "", 100, 8, func(*plantest.Scene) {}},
		{"with the cap off", "", 100, 1, func(s *plantest.Scene) { s.Pools[0].MarketPercent = 100 }},
		{"with too few markets", string(model.SpotConcentrated), 30, 2, func(s *plantest.Scene) { s.Offerings = s.Offerings[:2] }},
	} {
		s := plantest.SpotScene(test.pods)
		test.change(s)
		p := s.Plan(t)
		markets := slices.Compact(strings.Fields(plantest.Bought(p)))
		warning := ""
		for _, w := range p.Warnings {
			warning = string(w.Reason)
		}
		if len(p.Launch) != test.pods || len(markets) != test.markets || warning != test.warning {
			t.Errorf("%s: %d launches in %v, with the warnings %v", test.name, len(p.Launch), markets, p.Warnings)
		}
	}
}

func TestAFloorIsSpreadOverSpotMarkets(t *testing.T) {
	for _, test := range []struct {
		name                 string
		floor, pods, offered int
		fixed                bool
		markets, warnings    int
	}{
		{"below ten nodes", 9, 0, 60, false, 1, 0},
		{"a floor", 12, 0, 60, false, 12, 0},
		{"a fixed pool", 12, 0, 60, true, 12, 0},
		{"with pods that alone would not be spread", 12, 5, 60, true, 12, 0},
		{"a large floor", 100, 0, 60, false, 8, 0},
		{"with too few markets", 12, 0, 3, false, 3, 3},
	} {
		s := plantest.SpotScene(test.pods)
		s.Offerings = s.Offerings[:test.offered]
		s.Pools[0].MinNodes = test.floor
		s.Pools[0].Fixed = test.fixed
		p := s.Plan(t)
		markets := slices.Compact(strings.Fields(plantest.Bought(p)))
		if len(p.Launch) != test.floor || len(markets) != test.markets || len(p.Warnings) != test.warnings || len(p.Unschedulable) > 0 {
			t.Errorf("%s: %d launches in %v, with the warnings %v", test.name, len(p.Launch), markets, p.Warnings)
		}
		for _, w := range p.Warnings {
			if !strings.HasSuffix(w.Detail, "the pool's other markets have no room under it") {
				t.Errorf("%s: the warning is %q", test.name, w.Detail)
			}
		}
	}
}

func TestAlternatives(t *testing.T) {
	const mostAlternatives, priceBand = 40, 2
	for _, test := range []struct {
		name   string
		want   int
		change func(s *plantest.Scene)
	}{
		{"dozens", mostAlternatives, func(*plantest.Scene) {}},
		{"in a pool with limits", mostAlternatives, func(s *plantest.Scene) { s.Pools[0].Limits.Resources = model.Resources{model.CPU: 4000} }},
		{"none beyond the price band", 2, func(s *plantest.Scene) {
			for _, o := range s.Offerings[3:] {
				o.Price += priceBand
			}
		}},
		{"none that would pass a limit", 2, func(s *plantest.Scene) {
			s.Pools[0].Limits.Resources = model.Resources{model.CPU: 7000}
			for _, o := range s.Offerings[3:] {
				o.Allocatable[model.CPU] = 8000
			}
		}},
		{"on demand as the last, at any price", mostAlternatives + 1, func(s *plantest.Scene) { s.Sell("main", 4, "a", 9) }},
	} {
		s := plantest.SpotScene(1)
		test.change(s)
		list := s.Plan(t).Launch[0].Alternatives
		if len(list) != test.want || !slices.IsSortedFunc(list, func(a, b model.Alternative) int { return int(1000 * (a.Price - b.Price)) }) {
			t.Errorf("%s: got %d alternatives, want %d in order of price: %v", test.name, len(list), test.want, list)
		}
	}
}
