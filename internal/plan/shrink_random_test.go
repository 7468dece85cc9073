package plan

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/verify"
)

// wornScene is a random scene that has been grown, and has since lost pods and gained troubles.
func wornScene(seed uint64) *scene {
	r := rand.New(rand.NewPCG(seed, 9))
	s := randomScene(seed)
	one := func(in int) bool { return r.IntN(in) == 0 }
	if !one(4) {
		s.GrowOnly = true
		s.carryOut(Make(s.Snapshot), true)
		for _, n := range s.Nodes {
			if n.State == model.Upcoming {
				n.State = model.Ready
			}
			for _, pod := range s.Pending {
				if pod.Nominated == n.Name {
					n.Pods = append(n.Pods, &model.Pod{Name: pod.Name, Shape: pod.Shape, Ready: true})
				}
			}
		}
		s.Pending = slices.DeleteFunc(s.Pending, func(pod *model.Pod) bool { return pod.Nominated != "" })
	}
	s.Destination = one(2)
	s.GrowOnly = false
	if one(5) {
		s.Settings.FloorNodes = r.IntN(4)
		s.Settings.Floor = model.Resources{model.CPU: int64(r.IntN(20)) * 1000}
	}
	for _, pool := range s.Pools {
		pool.Disruption.CloseWhileProtected = one(3)
		pool.Disruption.Consolidation = model.WhenEmptyOrUnderutilized
		if one(2) {
			pool.Disruption.Budgets = []model.Budget{{AtOnce: &model.Share{Value: r.IntN(4)}}}
		}
	}
	for _, app := range []string{"app0", "app1"} {
		if one(3) {
			s.Budgets = append(s.Budgets, model.DisruptionBudget{Name: "default/" + app, Selector: ofApp(app), Allowed: r.IntN(4)})
		}
	}
	for _, n := range s.Nodes {
		n.Pods = slices.DeleteFunc(n.Pods, func(pod *model.Pod) bool { return !pod.Shape.Daemon && one(3) })
		if one(5) {
			n.Due = []model.Reason{model.Drifted, model.Expired, model.Unhealthy}[r.IntN(3)]
		}
		if len(n.Pods) > 0 && one(20) {
			n.Pods[0].Shape.Guards.RunToCompletion = true
		}
	}
	return s
}

const wornScenes = 300

func TestRandomRemovalsPassTheVerifier(t *testing.T) {
	removing := 0
	replacing := 0
	for seed := range uint64(wornScenes) {
		s := wornScene(seed)
		p := Make(s.Snapshot)
		if err := verify.Plan(s.Snapshot, p); err != nil {
			t.Errorf("seed %d: %s: %v", seed, outcome(p), err)
		}
		if seed%8 == 0 && !reflect.DeepEqual(p, Make(wornScene(seed).Snapshot)) {
			t.Errorf("seed %d: a second run gave another plan", seed)
		}
		if slices.ContainsFunc(p.Remove, func(r model.Removal) bool { return r.Move > 0 }) {
			removing++
		}
		if slices.ContainsFunc(p.Launch, func(l model.Launch) bool { return l.Move > 0 }) {
			replacing++
		}
	}
	if removing < wornScenes/4 || replacing < wornScenes/10 {
		t.Errorf("only %d plans remove a node, and %d replace one", removing, replacing)
	}
}
