package plan_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/plantest"
)

// mixedRates draws a Nomad fleet whose machines have cores of several rates, and work that reserves some.
type mixedRates struct {
	*plantest.Fleet
	r *rand.Rand
}

func (f mixedRates) clock(m *model.Machine) {
	m.CoreMHz = 2000 + 500*f.r.Int64N(4)
	m.Allocatable[model.Cores] = m.Allocatable[model.CPU] / 1000
	m.Allocatable[model.MHz] = m.Allocatable[model.Cores] * m.CoreMHz
}

// work returns a pod whose requests assume that rate.
func (f mixedRates) work(app string, coreMHz int64) *model.Pod {
	pod := f.Pod(app)
	phases := model.CorePhases{{MHz: 100 + 700*f.r.Int64N(5), Cores: f.r.Int64N(3)}}
	f.reserve(pod.Shape, phases, coreMHz)
	return pod
}

// reserve gives a shape the requests of some phases, and at times of one more, which has a core of its own.
func (f mixedRates) reserve(shape *model.Shape, phases model.CorePhases, coreMHz int64) {
	cores := phases[0].Cores
	if f.r.IntN(3) == 0 {
		phases = append(phases, model.CorePhase{Cores: 1})
		cores++
	}
	shape.Requests = model.Resources{model.MHz: phases.MHzAt(coreMHz), model.Cores: cores, model.Memory: 1 << 20}
	if cores > 0 {
		shape.CorePhases = phases
	}
}

func holdsAtItsRate(m *model.Machine, pods ...*model.Pod) bool {
	var mhz, cores int64
	for _, pod := range pods {
		mhz += pod.Shape.MHzOn(m)
		cores += pod.Shape.Requests[model.Cores]
	}
	return mhz <= m.Allocatable[model.MHz] && cores <= m.Allocatable[model.Cores]
}

func TestReservedCoresOnMachinesOfSeveralRates(t *testing.T) {
	var launches, removals int
	for seed := range uint64(500) {
		f := mixedRates{plantest.NewFleet(), rand.New(rand.NewPCG(seed, 1))}
		f.Packs = true
		f.Destination = true
		f.Offerings = f.Offerings[:1+f.r.IntN(3)]
		for _, o := range f.Offerings {
			f.clock(&o.Machine)
		}
		for i := range f.r.IntN(5) {
			n := f.Node(fmt.Sprint("n", i), 2<<f.r.IntN(3), "")
			f.clock(&n.Machine)
			for k := range 3 {
				if pods := append(slices.Clone(n.Pods), f.work(fmt.Sprint(n.Name, "-", k), n.CoreMHz)); holdsAtItsRate(&n.Machine, pods...) {
					n.Pods = pods
				}
			}
		}
		var daemons []*model.Pod
		if f.r.IntN(3) == 0 {
			agent := f.Pod("agent")
			agent.Shape.Daemon = true
			f.reserve(agent.Shape, model.CorePhases{{MHz: 500 * f.r.Int64N(8), Cores: 1}}, 2000)
			f.Daemons = []*model.Shape{agent.Shape}
			daemons = append(daemons, agent)
		}
		waiting := map[string]*model.Pod{}
		for i := range f.r.IntN(5) {
			pod := f.work(fmt.Sprint("waiting-", i), 2000)
			f.Pending = append(f.Pending, pod)
			waiting[pod.Name] = pod
		}

		// The verifier counts what each machine holds.
		p := f.Plan(t)
		launches += len(p.Launch)
		removals += len(p.Remove)
		sold := func(would func(*model.Machine) bool) bool {
			return slices.ContainsFunc(f.Offerings, func(o *model.Offering) bool { return would(&o.Machine) })
		}
		for _, u := range p.Unschedulable {
			pods := append(slices.Clone(daemons), waiting[u.Pod])
			if !sold(func(m *model.Machine) bool { return holdsAtItsRate(m, daemons...) }) {
				// A daemon that fits nowhere takes no room.
				pods = pods[len(daemons):]
			}
			if sold(func(m *model.Machine) bool { return holdsAtItsRate(m, pods...) }) {
				t.Errorf("seed %d: a machine would hold %+v", seed, u)
			}
		}
	}
	if launches < 100 || removals < 100 {
		t.Errorf("only %d launches and %d removals were tried", launches, removals)
	}
}
