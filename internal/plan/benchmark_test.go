package plan_test

import (
	"fmt"
	"math"
	"runtime"
	"testing"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan"
	"github.com/neap/neap/internal/plan/plantest"
)

// BenchmarkSmallPlan is the plan that a running controller makes most often: a few dozen pods, on a catalog of 300 offerings.
func BenchmarkSmallPlan(b *testing.B) {
	s := plantest.NewScene()
	s.GrowOnly = true
	s.Pool("main")
	for i := range 300 {
		cpus := 2 << (i / 3 % 6)
		o := s.Sell("main", cpus, plantest.Zones[i%3], float64(cpus)*(1+float64(i/18)/20))
		o.InstanceType = fmt.Sprint("type", i/3)
		o.Allocatable[model.Memory] = int64(cpus*(2+i/18)) << 30
	}
	for i := range 6 {
		shape := s.Want(fmt.Sprint("app", i), 2+i, int64(250+i*370))
		shape.Requests[model.Memory] = int64(1+i*i%5) << 30
		if i%3 == 0 {
			plantest.ZoneSpread(shape)
		}
	}
	b.ReportAllocs()
	for b.Loop() {
		plan.Make(s.Snapshot)
	}
}

// BenchmarkGrowthInALargeCluster plans for a burst of waiting pods beside 5,000 nodes and 150,000 running pods.
func BenchmarkGrowthInALargeCluster(b *testing.B) {
	for _, limited := range []bool{false, true} {
		s := plantest.SimpleScene()
		s.GrowOnly = true
		for i := range 5000 {
			shape := s.Want(fmt.Sprint("app", i), 30, int64(200+i%60))
			s.Run(fmt.Sprint("n", i), s.Offerings[2+i%3*3]).Pods = s.Take(30)
			if i%10 == 0 {
				shape.AntiAffinity = plantest.OnHost(fmt.Sprint("new", i/10))
			}
		}
		for i := range 500 {
			shape := s.Want(fmt.Sprint("new", i), 20, int64(100+i*7))
			shape.Priority = int32(i % 5)
			if i%3 == 0 {
				plantest.ZoneSpread(shape)
			}
		}
		if limited {
			s.Pools[0].Limits.Nodes = new(5500)
		}
		b.Run(fmt.Sprint("limited=", limited), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				plan.Make(s.Snapshot)
			}
		})
	}
}

func benchmarkConsolidation(b *testing.B, f *plantest.Fleet) {
	var p *model.Plan
	for b.Loop() {
		p = f.Plan(b)
	}
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	b.ReportMetric(float64(memory.Sys>>20), "MiB-from-OS")
	b.ReportMetric(float64(len(p.Remove)), "removed")
	b.ReportMetric(math.Round(1000*p.Cost.After/p.Cost.Before)/1000, "after/before")
	b.ReportMetric(math.Round(1000*p.Cost.After/p.Cost.LowerBound)/1000, "after/bound")
}

// BenchmarkConsolidation plans and verifies the whole saving on 5,000 nodes with 150,000 pods.
func BenchmarkConsolidation(b *testing.B) {
	f := plantest.HalfEmptyFleet(1, 5000, 3000, 0.5)
	f.Destination = true
	benchmarkConsolidation(b, f)
}

// BenchmarkConsolidationStep is one plan of a running controller for the same cluster.
func BenchmarkConsolidationStep(b *testing.B) {
	f := plantest.HalfEmptyFleet(1, 5000, 3000, 0.5)
	f.Pool.Disruption.Budgets = []model.Budget{{AtOnce: &model.Share{Value: 10, Percent: true}}}
	benchmarkConsolidation(b, f)
}

// BenchmarkConsolidationAtRest is the routine plan for 1,000 full nodes whose refusals are remembered.
func BenchmarkConsolidationAtRest(b *testing.B) {
	f := plantest.HalfEmptyFleet(1, 1000, 200, 1.5)
	for range 1000 {
		p := f.Plan(b)
		fresh := false
		f.Apply(p)
		earlier := f.History.Unremovable
		f.History.Unremovable = map[string]model.Keep{}
		for _, k := range p.Keep {
			f.History.Unremovable[k.Node] = k
			fresh = fresh || k.Basis != earlier[k.Node].Basis
		}
		if !fresh && len(p.Remove) == 0 {
			break
		}
	}
	benchmarkConsolidation(b, f)
}
