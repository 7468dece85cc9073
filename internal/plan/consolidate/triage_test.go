package consolidate_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan"
	"github.com/neap/neap/internal/plan/plantest"
	"github.com/neap/neap/internal/verify"
)

// fate says what a verified plan does with the node "a".
func fate(t *testing.T, f *plantest.Fleet) string {
	t.Helper()
	p := plan.Make(f.Snapshot)
	if err := verify.Plan(f.Snapshot, p); err != nil {
		t.Fatal(err)
	}
	if i := slices.IndexFunc(p.Keep, func(k model.Keep) bool { return k.Node == "a" }); i >= 0 {
		if slices.Contains(p.Close, "a") {
			return "stays closed: " + string(p.Keep[i].Blockers[0].Reason)
		}
		return "stays: " + string(p.Keep[i].Blockers[0].Reason)
	}
	removal := p.Remove[slices.IndexFunc(p.Remove, func(r model.Removal) bool { return r.Node == "a" })]
	if len(removal.Overrides) > 0 {
		return fmt.Sprintf("goes: %s, despite %s", removal.Reason, removal.Overrides[0].Reason)
	}
	return "goes: " + string(removal.Reason)
}

func TestWhatADrainCouldFinish(t *testing.T) {
	const (
		goes    = "goes: Underutilized"
		drifts  = "goes: Drifted"
		byPdb   = "stays: NotEnoughPdb"
		pinned  = "stays: NotSafeToEvictAnnotation"
		returns = "stays: ToleratesCordon"
		last    = "stays: LastReadyReplica"
	)
	daemon := func(f *plantest.Fleet) *model.Shape {
		f.App("web").Daemon = true
		return f.App("web")
	}
	toleratesAll := func(f *plantest.Fleet) { f.App("web").Tolerations = []model.Toleration{{AnyValue: true}} }
	hard := func(f *plantest.Fleet, a *model.Node, due model.Reason) {
		f.Pool.Disruption.TerminationGracePeriod = new(time.Hour)
		a.Due = due
		a.DueSince = f.Now.Add(-time.Hour)
	}
	for _, test := range []struct {
		name, here, elsewhere, want string
		change                      func(f *plantest.Fleet, a *model.Node)
	}{
		{"two pods of one budget go in turn", "web web", "", goes, func(f *plantest.Fleet, _ *model.Node) { f.PDB("web", 1) }},
		{"a budget that allows nothing", "web web", "", byPdb, func(f *plantest.Fleet, _ *model.Node) { f.PDB("web", 0) }},
		{"no budget holds a pod that has not started", "web", "", goes, func(f *plantest.Fleet, a *model.Node) {
			f.PDB("web", 0)
			f.PDB("web", 0)
			a.Pods[0].Ready = false
			a.Pods[0].NotStarted = true
		}},
		{"a surge satisfies a budget", "web", "", goes, func(f *plantest.Fleet, _ *model.Node) {
			f.PDB("web", 0)
			f.Budgets[0].AllowsSurge = true
			f.Pool.Disruption.Surge = true
		}},
		{"but not one that allows nothing at any size", "web", "", byPdb, func(f *plantest.Fleet, _ *model.Node) {
			f.PDB("web", 0)
			f.Pool.Disruption.Surge = true
		}},
		{"and only a lone replica is surged", "web", "web", byPdb, func(f *plantest.Fleet, _ *model.Node) {
			f.PDB("web", 0)
			f.Budgets[0].AllowsSurge = true
			f.Pool.Disruption.Surge = true
		}},

		{"a daemon's annotation", "web", "", pinned, func(f *plantest.Fleet, _ *model.Node) { daemon(f).Guards.Pinned = "an annotation" }},
		{"a daemon's budget", "web", "", byPdb, func(f *plantest.Fleet, _ *model.Node) { daemon(f); f.PDB("web", 0) }},
		{"a daemon's files go with its node", "web", "", "goes: Empty", func(f *plantest.Fleet, _ *model.Node) { daemon(f).Guards.LocalStorage = "logs" }},
		{"a terminating pod's annotation", "web", "", pinned, func(f *plantest.Fleet, a *model.Node) {
			f.App("web").Guards.Pinned = "an annotation"
			a.Pods[0].Terminating = true
			a.Pods[0].GraceEnds = f.Now
		}},
		{"holds on a node that is not ready", "web", "", pinned, func(f *plantest.Fleet, a *model.Node) {
			f.App("web").Guards.Pinned = "an annotation"
			a.Pods[0].Terminating = true
			a.Pods[0].GraceEnds = f.Now
			a.State = model.Unready
		}},
		{"lapses well after its grace", "web", "", "goes: Empty", func(f *plantest.Fleet, a *model.Node) {
			f.App("web").Guards.Pinned = "an annotation"
			a.Pods[0].Terminating = true
			a.Pods[0].GraceEnds = f.Now.Add(-2 * time.Minute)
		}},
		{"a rollout", "web", "", "stays: RolloutInProgress", func(_ *plantest.Fleet, a *model.Node) {
			a.Pods[0].Pinned = &model.Blocker{Reason: model.RolloutInProgress}
		}},

		{"the last ready replica", "web web", "", last, func(_ *plantest.Fleet, a *model.Node) { a.Pods[1].Ready = false }},
		{"a workload that has not recovered", "web", "web web", "stays: AwaitingSuccessors", func(f *plantest.Fleet, _ *model.Node) {
			f.History.Shortfalls = map[string]model.Shortfall{f.App("web").Owner: {Replicas: 4, Ready: 4, At: f.Now.Add(-time.Hour)}}
		}},

		{"a pod that may come back is not evicted to save money", "web", "", returns, func(f *plantest.Fleet, _ *model.Node) { toleratesAll(f) }},
		{"but is from a node that has to go", "web", "web", drifts, func(f *plantest.Fleet, a *model.Node) { toleratesAll(f); a.Due = model.Drifted }},
		{"unless that is more than a wave", "web web", "web", returns, func(f *plantest.Fleet, a *model.Node) { toleratesAll(f); a.Due = model.Drifted }},
		{"one that tolerates only the cordon stays away", "web", "", goes, func(f *plantest.Fleet, _ *model.Node) {
			f.App("web").Tolerations = []model.Toleration{{Key: model.TaintUnschedulable, AnyValue: true}}
		}},

		{"a retired node", "web", "", "goes: Retired", func(_ *plantest.Fleet, a *model.Node) { a.Due = model.Retired }},
		{"one that is protected takes no new work", "web", "", "stays closed: NotEnoughPdb", func(f *plantest.Fleet, a *model.Node) {
			a.Due = model.Retired
			f.PDB("web", 0)
		}},
		{"nor does one whose grace is running", "web", "", "stays closed: NotEnoughPdb", func(f *plantest.Fleet, a *model.Node) {
			hard(f, a, model.Expired)
			a.DueSince = f.Now.Add(-59 * time.Minute)
			f.PDB("web", 0)
		}},
		{"a hard lifetime overrides a budget", "web", "", "goes: Expired, despite NotEnoughPdb", func(f *plantest.Fleet, a *model.Node) {
			hard(f, a, model.Expired)
			f.PDB("web", 0)
		}},
		{"and the node's annotation", "web", "", "goes: Expired, despite ScaleDownDisabledAnnotation", func(f *plantest.Fleet, a *model.Node) {
			hard(f, a, model.Expired)
			a.Pinned = &model.Blocker{Reason: model.ScaleDownDisabledAnnotation}
		}},
		{"which holds against drift", "web", "", "stays: ScaleDownDisabledAnnotation", func(f *plantest.Fleet, a *model.Node) {
			hard(f, a, model.Drifted)
			a.Pinned = &model.Blocker{Reason: model.ScaleDownDisabledAnnotation}
		}},
		{"it overrides nothing to save money", "web", "", byPdb, func(f *plantest.Fleet, a *model.Node) { hard(f, a, ""); f.PDB("web", 0) }},
		{"a host volume outlasts it", "", "", "stays: HoldsHostVolume", func(f *plantest.Fleet, a *model.Node) {
			hard(f, a, model.Expired)
			a.Pinned = &model.Blocker{Reason: model.HoldsHostVolume}
		}},
		{"a disconnected node is not repaired", "web", "", "stays: Disconnected", func(_ *plantest.Fleet, a *model.Node) {
			a.Due = model.Unhealthy
			a.Pinned = &model.Blocker{Reason: model.Disconnected}
		}},
	} {
		t.Run(test.name, func(t *testing.T) {
			f := plantest.NewFleet()
			a := f.Node("a", 16, test.here)
			f.Node("foreign", 100, test.elsewhere).Pool = ""
			f.Node("other", 100, "").Pool = ""
			test.change(f, a)
			if got := fate(t, f); got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

func TestADestinationLetsAllThePodsOfABudgetGo(t *testing.T) {
	for destination, want := range map[bool]int{false: 1, true: 3} {
		f := plantest.NewFleet()
		f.Destination = destination
		for _, name := range []string{"a", "b", "c"} {
			f.Node(name, 16, "web")
			f.Node("foreign-"+name, 1, "").Pool = ""
		}
		slices.SortFunc(f.Nodes, func(a, b *model.Node) int { return strings.Compare(a.Name, b.Name) })
		f.PDB("web", 1)
		p := plan.Make(f.Snapshot)
		if err := verify.Plan(f.Snapshot, p); err != nil || len(p.Remove) != want {
			t.Errorf("with destination %v, %d nodes go, want %d; %v", destination, len(p.Remove), want, err)
		}
	}
}

func TestTwoNodesDoNotEachCloseBecauseTheOtherHasRoomForTheReserve(t *testing.T) {
	f := plantest.NewFleet()
	f.App("job").Guards.RunToCompletion = true
	f.App("job").Guards.Job = true
	f.Node("a", 16, "job")
	f.Node("b", 16, "job")
	f.Expect(model.Outlook{Drift: 1, Reserve: model.Resources{model.CPU: 9000}})
	if p := f.Plan(t); len(p.Close) != 1 {
		t.Errorf("closes %v", p.Close)
	}
}

func TestAMachineThatThePlanItselfBuysHoldsUpNoGroupsMinimum(t *testing.T) {
	f := plantest.NewFleet()
	f.Node("a", 4, "web")
	f.Group(model.Group{Min: 1, Max: 9})
	f.App("large").Requests[model.CPU] = 4000
	f.App("large").NodeRules = plantest.Requiring(model.LabelPool, "general")
	f.Pending = []*model.Pod{f.Pod("large")}
	f.Node("foreign", 100, "").Pool = ""
	f.Nodes[1].Labels[model.LabelPool] = "none"
	if p := f.Plan(t); len(p.Launch) != 1 || len(p.Remove) > 0 {
		t.Errorf("got %s", plantest.Outcome(p))
	}
}
