package lowerbound_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/lowerbound"
	"github.com/neap/neap/internal/plan/plantest"
)

func TestPlanAndBoundAgainstBruteForce(t *testing.T) {
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 8))
		s := plantest.NewScene()
		s.Pool("main")
		for _, cpus := range []int{1, 2, 3, 4, 8} {
			s.Sell("main", cpus, "a", float64(cpus)*(0.6+r.Float64()))
		}
		for i := range 1 + r.IntN(7) {
			s.Want(fmt.Sprint("app", i), 1, int64(100+100*r.IntN(40)))
		}
		// cheapest puts each pod in turn with earlier ones or on its own.
		var cheapest func(pods []*model.Pod, loads []int64) float64
		cheapest = func(pods []*model.Pod, loads []int64) (cost float64) {
			if len(pods) == 0 {
				for _, load := range loads {
					price := math.Inf(1)
					for _, o := range s.Offerings {
						if o.Allocatable[model.CPU] >= load {
							price = min(price, o.Price)
						}
					}
					cost += price
				}
				return cost
			}
			cpu := pods[0].Shape.Requests[model.CPU]
			cost = cheapest(pods[1:], append(slices.Clone(loads), cpu))
			for i := range loads {
				loads[i] += cpu
				cost = min(cost, cheapest(pods[1:], loads))
				loads[i] -= cpu
			}
			return cost
		}
		optimum := cheapest(s.Pending, nil)
		p := s.Plan(t)
		if math.Abs(p.Cost.After-optimum) > 1e-6 || p.Cost.LowerBound > optimum || new(lowerbound.Prover).Bound(s.Snapshot) > optimum || p.Cost.LowerBound <= 0 {
			t.Errorf("seed %d: %+v and a bound of %v, where the optimum is %v", seed, p.Cost, new(lowerbound.Prover).Bound(s.Snapshot), optimum)
		}
	}
}

func TestTheBoundCountsTheNodesThatThereAre(t *testing.T) {
	s := plantest.SimpleScene()
	s.Run("bargain", s.Offerings[2]).Price = 1
	s.Run("foreign", s.Offerings[2]).Pool = ""
	s.Want("web", 24, 1000)
	if p := s.Plan(t); math.Abs(p.Cost.After-8.7) > 1e-9 || p.Cost.LowerBound < 8.6 {
		t.Errorf("cost is %+v, want 8.7 and a bound just under it", p.Cost)
	}
}

func TestTheBoundBuysNothingUnagreed(t *testing.T) {
	s := plantest.CarefulScene()
	s.Arm(8)
	s.Spot(8)
	s.Bargain("t", 8).Burstable = true
	s.Want("web", 16, 1000)
	if cost := s.Plan(t).Cost; cost.LowerBound < 0.99*cost.After {
		t.Errorf("%+v, where the plan is the best there is", cost)
	}
}

func TestTheBoundThatCarriesOverStaysTrueAndClose(t *testing.T) {
	f := plantest.NewFleet()
	f.Offerings = f.Offerings[2:3]
	f.App("big").Requests[model.CPU] = 5000
	var prover lowerbound.Prover
	for _, pods := range []int{200, 201, 199, 198, 210, 150, 1} {
		f.Pending = nil
		for range pods {
			f.Pending = append(f.Pending, f.Pod("big"))
		}
		// No machine holds two.
		best := float64(pods) * f.Offerings[0].Price
		if got := prover.Bound(f.Snapshot); got > best || got < 0.97*best {
			t.Errorf("%d pods: got %.2f, and the best fleet costs %.2f", pods, got, best)
		}
	}
}
