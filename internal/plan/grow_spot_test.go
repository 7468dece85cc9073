package plan

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/verify"
)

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
		s := spotScene(test.pods)
		s.Offerings = s.Offerings[:test.offered]
		s.Pools[0].MinNodes = test.floor
		s.Pools[0].Fixed = test.fixed
		p := s.plan(t)
		markets := slices.Compact(strings.Fields(bought(p)))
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

// spreadFleet runs a fixed pool of twelve spot nodes, each in a market of its own, the first of them with a pod each.
func spreadFleet(pods int) *scene {
	s := spotScene(pods)
	pool := s.Pools[0]
	pool.MinNodes = 12
	pool.Fixed = true
	pool.Disruption.Consolidation = model.WhenEmptyOrUnderutilized
	running := s.take(pods)
	for i, o := range s.Offerings[:pool.MinNodes] {
		n := s.run(o.InstanceType+o.Zone, o)
		if i < pods {
			n.Pods = running[i : i+1]
		}
	}
	return s
}

func TestConsolidationLeavesASpreadFloorAlone(t *testing.T) {
	for _, pods := range []int{0, 12} {
		if p := spreadFleet(pods).plan(t); len(p.Launch) > 0 || len(p.Remove) > 0 {
			t.Errorf("with %d pods, the plan buys %q and removes %v", pods, bought(p), p.Remove)
		}
	}
}

func TestAnIdleNodeIsNotReplacedInAFullMarket(t *testing.T) {
	s := spreadFleet(0)
	s.Nodes[11].Due = model.Expired
	if got := bought(s.plan(t)); got != "type3c" {
		t.Errorf("bought %q, want type3c, the cheapest market with room", got)
	}
}

// onSpot gives each pool of a scene a floor, and sells its single machines as spot, each under several names.
func onSpot(s *scene, seed uint64) *scene {
	r := rand.New(rand.NewPCG(seed, 15))
	for _, pool := range s.Pools {
		pool.MarketPercent = 15
		pool.SpotOnRequest = false
		pool.MinNodes = 6 + r.IntN(12)
		if r.IntN(4) > 0 {
			pool.Limits = model.Limits{}
			pool.SpotTypes = 0
		}
	}
	for _, o := range slices.Clone(s.Offerings) {
		if o.Group != "" {
			continue
		}
		for i := range r.IntN(4) {
			twin := *o
			twin.InstanceType = fmt.Sprint(o.InstanceType, o.CapacityType, i)
			twin.CapacityType = model.Spot
			twin.Price *= 0.3 + 0.4*r.Float64()
			twin.Labels = maps.Clone(o.Labels)
			twin.Labels[model.LabelInstanceType] = twin.InstanceType
			s.Offerings = append(s.Offerings, &twin)
		}
	}
	return s
}

func TestRandomSpotPlansPassTheVerifier(t *testing.T) {
	for name, draw := range map[string]func(uint64) *scene{"growing": randomScene, "worn": wornScene} {
		for seed := range uint64(randomScenes) {
			s := onSpot(wary(draw(seed), seed), seed)
			if err := verify.Plan(s.Snapshot, Make(s.Snapshot)); err != nil {
				t.Errorf("%s, seed %d: %v", name, seed, err)
			}
		}
	}
}
