package plan_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/plantest"
)

func freeVolume(name, key, value string) model.FreeVolume {
	return model.FreeVolume{Name: name, Terms: []model.Selector{plantest.Having(key, value)}}
}

func TestMovesOfPodsThatCompete(t *testing.T) {
	onePod := func(f *plantest.Fleet) {
		f.App("web").VolumeClaims = []model.VolumeClaim{{Name: "ns/data", OnePod: true}}
	}
	surging := func(f *plantest.Fleet) {
		f.Node("a", 4, "web")
		f.Roomy()
		f.Pool.Disruption.Surge = true
		f.PDB("web", 0)
		f.Budgets[0].AllowsSurge = true
	}
	contested := func(f *plantest.Fleet) {
		f.Node("a", 2, "web filler")
		f.App("filler").Priority = -100
		for range 40 {
			f.Pending = append(f.Pending, f.Pod("filler"))
		}
		f.Nodes[0].Due = model.Drifted
	}
	for _, test := range []struct {
		name, want string
		changes    []func(*plantest.Fleet)
	}{
		{"a surge satisfies a budget", "-a:", []func(*plantest.Fleet){surging}},
		{"but not where its second pod has no zone to go to", "a:NoPlaceToMovePods", []func(*plantest.Fleet){surging, func(f *plantest.Fleet) {
			f.App("web").AntiAffinity = []model.PodRule{{Selector: plantest.AppSelector("web"), TopologyKey: model.LabelZone}}
		}}},
		{"nor where that could start on the same node", "ToleratesCordon", []func(*plantest.Fleet){surging, func(f *plantest.Fleet) {
			f.App("web").Tolerations = []model.Toleration{{AnyValue: true}}
			f.Nodes[0].Due = model.Drifted
		}}},
		{"a pod that runs alone gets none", "NotEnoughPdb", []func(*plantest.Fleet){surging, onePod}},
		{"it moves without one", "-a:", []func(*plantest.Fleet){surging, onePod, func(f *plantest.Fleet) { f.Budgets = nil }}},
		{"a pod can win back its new room", "-a:", []func(*plantest.Fleet){contested}},
		{"unless it never preempts", "RoomContested", []func(*plantest.Fleet){contested, func(f *plantest.Fleet) { f.App("web").NeverPreempts = true }}},
		{"or could gather its workload before another move is done", "RoomContested", []func(*plantest.Fleet){contested, func(f *plantest.Fleet) {
			f.Pool.KeepsApart = true
			f.App("web").AntiAffinity = []model.PodRule{{Selector: plantest.AppSelector("web"), TopologyKey: model.LabelHostname}}
			for _, name := range []string{"stays", "goes"} {
				n := f.Node(name, 1, "web")
				n.Zone = "b"
				n.Labels[model.LabelZone] = "b"
			}
			f.Nodes[2].State = model.Leaving
			f.Nodes[2].Going = model.Drifted
			f.Node("coming", 1, "").State = model.Upcoming
		}}},
		{"one free volume lets one pod move", "-a:Underutilized b:NoPlaceToMovePods", []func(*plantest.Fleet){func(f *plantest.Fleet) {
			f.Node("a", 8, "web")
			f.Node("b", 4, "cache")
			f.Roomy()
			claims := []model.VolumeClaim{{Candidates: []model.FreeVolume{freeVolume("d", model.LabelHostname, "foreign")}}}
			f.App("web").VolumeClaims = claims
			f.App("cache").VolumeClaims = claims
		}}},
	} {
		f := plantest.NewFleet()
		for _, change := range test.changes {
			change(f)
		}
		if got := plantest.Outcome(f.Plan(t)); !strings.Contains(got, test.want) {
			t.Errorf("%s: got %q, want %q in it", test.name, got, test.want)
		}
	}
}

func TestWhatAPreemptionFreesIsNotForPodsThatNeverPreempt(t *testing.T) {
	f := plantest.NewFleet()
	f.GrowOnly = true
	f.App("filler").Priority = -100
	f.App("filler").Requests[model.CPU] = 4000
	f.Node("a", 4, "filler")
	f.App("urgent").Priority = 10
	f.App("polite").NeverPreempts = true
	f.Pending = []*model.Pod{f.Pod("polite"), f.Pod("urgent")}
	if p := f.Plan(t); len(p.Launch) != 1 || len(p.Place) > 1 {
		t.Errorf("want a machine for the polite pod; got %+v and %+v", p.Launch, p.Place)
	}
}

func TestWhatAPreemptionFreesIsNotForAnExpendableCheckOfCapacity(t *testing.T) {
	f := plantest.NewFleet()
	f.GrowOnly = true
	f.App("filler").Priority = -100
	f.App("filler").Requests[model.CPU] = 4000
	f.Node("a", 4, "filler")
	f.Pending = []*model.Pod{f.Pod("urgent")}
	f.App("probe").Priority = -100
	f.App("probe").Gang = "ns/check"
	f.Requests = []model.CapacityRequest{{Name: "ns/check", CheckOnly: true, Pods: []*model.Pod{f.Pod("probe")}}}
	if p := f.Plan(t); p.Requests[0].Met {
		t.Errorf("the request is met by %+v", p.Place)
	}
}

func TestPlansForCompetingPodsAreSound(t *testing.T) {
	for seed := range uint64(300) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { competingFleet(rand.New(rand.NewPCG(seed, 0))).Plan(t) })
	}
}

func competingFleet(r *rand.Rand) *plantest.Fleet {
	f := plantest.NewFleet()
	f.Destination = r.IntN(2) == 0
	for _, cpus := range []int{2, 8} {
		f.Offerings = append(f.Offerings, &model.Offering{Machine: plantest.FleetMachine(cpus, 4, "b")})
	}
	var volumes []model.FreeVolume
	for i := range 6 {
		volume := freeVolume(fmt.Sprint("d", i), model.LabelHostname, fmt.Sprint("n", r.IntN(5)))
		if r.IntN(3) == 0 {
			volume = freeVolume(volume.Name, model.LabelZone, []string{"a", "b"}[r.IntN(2)])
		}
		volumes = append(volumes, volume)
	}
	apps := []string{"filler", "v", "w", "x", "y", "z"}
	f.App("filler").Priority = -100
	for _, app := range apps {
		shape := f.App(app)
		shape.Requests[model.CPU] = int64(500 * (1 + r.IntN(4)))
		shape.NeverPreempts = r.IntN(2) == 0
		first := r.IntN(len(volumes))
		switch r.IntN(6) {
		case 0:
			shape.VolumeClaims = []model.VolumeClaim{{Name: fmt.Sprint("ns/sole-", r.IntN(2)), OnePod: true}}
		case 1:
			shape.VolumeClaims = []model.VolumeClaim{{Name: "ns/" + app, Candidates: volumes[first:]}}
		case 2:
			shape.VolumeClaims = []model.VolumeClaim{{Candidates: volumes[:first+1]}, {Candidates: volumes[first:]}}[r.IntN(2):]
		case 3:
			plantest.ZoneSpread(shape)
			shape.Spreads[0].Selector = plantest.AppSelector(app)
			shape.VolumeClaims = []model.VolumeClaim{{Candidates: volumes}}
		}
	}
	draw := func() string { return apps[r.IntN(len(apps))] }
	for i := range 5 {
		n := f.Node(fmt.Sprint("n", i), 6, "filler "+draw()+" "+draw())
		switch r.IntN(8) {
		case 0:
			n.Due = model.Drifted
		case 1:
			n.State = model.Leaving
			n.Going = model.Interrupted
		}
	}
	for range r.IntN(12) {
		f.Pending = append(f.Pending, f.Pod(draw()))
	}
	return f
}
