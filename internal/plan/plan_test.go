package plan_test

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan"
	"github.com/neap/neap/internal/plan/draft"
	"github.com/neap/neap/internal/plan/explain"
	"github.com/neap/neap/internal/plan/grow"
	"github.com/neap/neap/internal/plan/plantest"
	"github.com/neap/neap/internal/verify"
)

func TestRandomPlansPassTheVerifier(t *testing.T) {
	launched := 0
	refused := 0
	for seed := range uint64(randomScenes) {
		s := randomScene(seed)
		p := plan.Make(s.Snapshot)
		if err := verify.Plan(s.Snapshot, p); err != nil {
			t.Errorf("seed %d: %v", seed, err)
		}
		if seed%8 == 0 && !reflect.DeepEqual(p, plan.Make(randomScene(seed).Snapshot)) {
			t.Errorf("seed %d: a second run gave another plan", seed)
		}
		launched += min(len(p.Launch), 1)
		refused += min(len(p.Unschedulable), 1)
	}
	if launched < randomScenes/2 || refused < randomScenes/10 {
		t.Errorf("only %d plans launch and %d refuse something", launched, refused)
	}
}

func TestRandomRemovalsPassTheVerifier(t *testing.T) {
	removing := 0
	replacing := 0
	for seed := range uint64(wornScenes) {
		s := wornScene(seed)
		p := plan.Make(s.Snapshot)
		if err := verify.Plan(s.Snapshot, p); err != nil {
			t.Errorf("seed %d: %s: %v", seed, plantest.Outcome(p), err)
		}
		if seed%8 == 0 && !reflect.DeepEqual(p, plan.Make(wornScene(seed).Snapshot)) {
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

func TestRandomPlansWithTheDefaultsPassTheVerifier(t *testing.T) {
	for name, draw := range map[string]func(uint64) *plantest.Scene{"growing": randomScene, "worn": wornScene} {
		acting := 0
		for seed := range uint64(randomScenes) {
			s := wary(draw(seed), seed)
			p := plan.Make(s.Snapshot)
			if err := verify.Plan(s.Snapshot, p); err != nil {
				t.Errorf("%s, seed %d: %v", name, seed, err)
			}
			if seed%8 == 0 && !reflect.DeepEqual(p, plan.Make(wary(draw(seed), seed).Snapshot)) {
				t.Errorf("%s, seed %d: a second run gave another plan", name, seed)
			}
			acting += min(len(p.Launch)+len(p.Remove), 1)
		}
		if acting < randomScenes/2 {
			t.Errorf("%s: only %d plans do anything", name, acting)
		}
	}
}

func TestRandomSpotPlansPassTheVerifier(t *testing.T) {
	for name, draw := range map[string]func(uint64) *plantest.Scene{"growing": randomScene, "worn": wornScene} {
		for seed := range uint64(randomScenes) {
			s := onSpot(wary(draw(seed), seed), seed)
			if err := verify.Plan(s.Snapshot, plan.Make(s.Snapshot)); err != nil {
				t.Errorf("%s, seed %d: %v", name, seed, err)
			}
		}
	}
}

func TestRandomSteeredPlansPassTheVerifier(t *testing.T) {
	moving := 0
	for seed := range uint64(wornScenes / 3) {
		s := wornScene(seed)
		s.Destination = false
		s.SteersMoves = true
		p := plan.Make(s.Snapshot)
		if err := verify.Plan(s.Snapshot, p); err != nil {
			t.Errorf("seed %d: %s: %v", seed, plantest.Outcome(p), err)
		}
		if strings.Contains(plantest.Outcome(p), ":"+string(model.Underutilized)) {
			moving++
		}
	}
	if moving < wornScenes/30 {
		t.Errorf("only %d plans consolidate", moving)
	}
}

// Once a plan's machines are on their way, the next plan buys nothing for the pods that it placed.
func TestRandomPlansAreStable(t *testing.T) {
	for seed := range uint64(randomScenes) {
		s := randomScene(seed)
		s.GrowOnly = true
		first := plan.Make(s.Snapshot)
		if len(first.Unschedulable) > 0 {
			continue
		}
		s.CarryOut(first, true)
		if second := plan.Make(s.Snapshot); len(second.Launch)+len(second.Unschedulable) > 0 {
			t.Errorf("seed %d: after %s, the next plan has %s and refuses %v", seed, plantest.Bought(first), plantest.Bought(second), second.Unschedulable)
		}
	}
}

// A pod is not refused while some machine that would take it could still be bought.
func TestRandomPlansLeaveNoPodThatCouldRun(t *testing.T) {
	for seed := range uint64(randomScenes) {
		s := randomScene(seed)
		// Expendable pods are placed last, so a pod that is drawn to one waits for the next plan.
		s.Pending = slices.DeleteFunc(s.Pending, func(pod *model.Pod) bool { return pod.Shape.Priority < 0 })
		d := draft.New(s.Snapshot)
		growth := grow.New(d)
		growth.Run()
		growth.Report()
		for _, u := range d.Plan.Unschedulable {
			at := slices.IndexFunc(s.Pending, func(pod *model.Pod) bool { return pod.Name == u.Pod })
			if at < 0 || u.Reason != model.NoOfferingFits && u.Reason != model.LimitReached {
				continue
			}
			if len(explain.New(d).Pools(s.Pending[at])) < len(s.Pools) {
				t.Errorf("seed %d: a machine could be bought for %s, which is refused: %s", seed, u.Pod, u.Detail)
				break
			}
		}
	}
}
