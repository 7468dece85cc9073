package plantest

import (
	"fmt"
	"slices"
	"testing"

	"github.com/neap/neap/internal/model"
)

// GiB is a number of bytes.
const GiB = 1 << 30

// WithDefaults gives a pool what one that names nothing gets.
func WithDefaults(pool *model.Pool) {
	pool.ArchOnRequest = true
	pool.KeepsArch = true
	pool.SpotOnRequest = true
	pool.KeepsSoftRules = true
	pool.KeepsApart = true
	pool.MarketPercent = 15
}

// CarefulScene is a simple scene of amd64 machines, in a pool with the defaults.
func CarefulScene() *Scene {
	s := SimpleScene()
	s.Destination = true
	WithDefaults(s.Pools[0])
	s.Pools[0].Disruption.Consolidation = model.WhenEmptyOrUnderutilized
	for _, o := range s.Offerings {
		o.Labels[model.LabelArch] = model.DefaultArch
	}
	return s
}

// Case is some changes to a careful scene, and the Summary of the plan that is wanted for it.
type Case struct {
	Name, Want string
	Build      func(*Scene)
}

// RunCareful plans each case in a subtest.
func RunCareful(t *testing.T, cases []Case) {
	t.Helper()
	for _, test := range cases {
		t.Run(test.Name, func(t *testing.T) {
			s := CarefulScene()
			test.Build(s)
			p := s.Plan(t)
			if got := Summary(p); got != test.Want {
				t.Errorf("got %q, want %q; kept %v", got, test.Want, p.Keep)
			}
			if len(p.Unschedulable) == 0 && p.Cost.LowerBound > p.Cost.After {
				t.Errorf("the bound is above the plan: %+v", p.Cost)
			}
		})
	}
}

// Bargain sells an amd64 machine of its own type in zone a, at half the usual price.
func (s *Scene) Bargain(name string, cpus int) *model.Offering {
	o := s.Sell("main", cpus, "a", float64(cpus)/2)
	o.InstanceType = name
	o.Labels[model.LabelInstanceType] = name
	o.Labels[model.LabelArch] = model.DefaultArch
	return o
}

// Arm sells an arm64 bargain.
func (s *Scene) Arm(cpus int) *model.Offering {
	o := s.Bargain(fmt.Sprint("arm", cpus), cpus)
	o.Labels[model.LabelArch] = "arm64"
	return o
}

// Spot sells a spot bargain.
func (s *Scene) Spot(cpus int) *model.Offering {
	o := s.Bargain(fmt.Sprint("spot", cpus), cpus)
	o.CapacityType = model.Spot
	o.Labels[model.LabelCapacityType] = string(model.Spot)
	return o
}

// Offering finds what a simple scene sells.
func (s *Scene) Offering(cpus int, zone string) *model.Offering {
	return s.Offerings[slices.IndexFunc(s.Offerings, func(o *model.Offering) bool { return o.InstanceType == fmt.Sprint("c", cpus) && o.Zone == zone })]
}

// Running gives each offering a node with one pod of a new workload.
func (s *Scene) Running(app string, millicores int64, on ...*model.Offering) *model.Shape {
	shape := s.Want(app, len(on), millicores)
	for i, pod := range s.Take(len(on)) {
		pod.Ready = true
		s.Run(fmt.Sprint(app, i), on[i]).Pods = []*model.Pod{pod}
	}
	return shape
}

// SpotScene sells one size of spot machine in sixty markets, each a little dearer than the last.
func SpotScene(pods int) *Scene {
	s := NewScene()
	s.Pool("main").MarketPercent = 15
	for i := range 20 {
		for j, zone := range Zones {
			o := s.Sell("main", 4, zone, 1+float64(3*i+j)/150)
			o.InstanceType = fmt.Sprint("type", i)
			o.CapacityType = model.Spot
		}
	}
	s.Want("web", pods, 4000)
	return s
}
