package plan

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/verify"
)

// fate says what a verified plan does with the node "a".
func fate(t *testing.T, f *fleet) string {
	t.Helper()
	p := Make(f.Snapshot)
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
	daemon := func(f *fleet) *model.Shape {
		f.app("web").Daemon = true
		return f.app("web")
	}
	toleratesAll := func(f *fleet) { f.app("web").Tolerations = []model.Toleration{{AnyValue: true}} }
	hard := func(f *fleet, a *model.Node, due model.Reason) {
		f.pool.Disruption.TerminationGracePeriod = new(time.Hour)
		a.Due = due
		a.DueSince = f.Now.Add(-time.Hour)
	}
	for _, test := range []struct {
		name, here, elsewhere, want string
		change                      func(f *fleet, a *model.Node)
	}{
		{"two pods of one budget go in turn", "web web", "", goes, func(f *fleet, _ *model.Node) { f.pdb("web", 1) }},
		{"a budget that allows nothing", "web web", "", byPdb, func(f *fleet, _ *model.Node) { f.pdb("web", 0) }},
		{"no budget holds a pod that has not started", "web", "", goes, func(f *fleet, a *model.Node) {
			f.pdb("web", 0)
			f.pdb("web", 0)
			a.Pods[0].Ready = false
			a.Pods[0].NotStarted = true
		}},
		{"a surge satisfies a budget", "web", "", goes, func(f *fleet, _ *model.Node) {
			f.pdb("web", 0)
			f.Budgets[0].AllowsSurge = true
			f.pool.Disruption.Surge = true
		}},
		{"but not one that allows nothing at any size", "web", "", byPdb, func(f *fleet, _ *model.Node) {
			f.pdb("web", 0)
			f.pool.Disruption.Surge = true
		}},
		{"and only a lone replica is surged", "web", "web", byPdb, func(f *fleet, _ *model.Node) {
			f.pdb("web", 0)
			f.Budgets[0].AllowsSurge = true
			f.pool.Disruption.Surge = true
		}},

		{"a daemon's annotation", "web", "", pinned, func(f *fleet, _ *model.Node) { daemon(f).Guards.Pinned = "an annotation" }},
		{"a daemon's budget", "web", "", byPdb, func(f *fleet, _ *model.Node) { daemon(f); f.pdb("web", 0) }},
		{"a daemon's files go with its node", "web", "", "goes: Empty", func(f *fleet, _ *model.Node) { daemon(f).Guards.LocalStorage = "logs" }},
		{"a terminating pod's annotation", "web", "", pinned, func(f *fleet, a *model.Node) {
			f.app("web").Guards.Pinned = "an annotation"
			a.Pods[0].Terminating = true
			a.Pods[0].GraceEnds = f.Now
		}},
		{"holds on a node that is not ready", "web", "", pinned, func(f *fleet, a *model.Node) {
			f.app("web").Guards.Pinned = "an annotation"
			a.Pods[0].Terminating = true
			a.Pods[0].GraceEnds = f.Now
			a.State = model.Unready
		}},
		{"lapses well after its grace", "web", "", "goes: Empty", func(f *fleet, a *model.Node) {
			f.app("web").Guards.Pinned = "an annotation"
			a.Pods[0].Terminating = true
			a.Pods[0].GraceEnds = f.Now.Add(-2 * time.Minute)
		}},
		{"a rollout", "web", "", "stays: RolloutInProgress", func(_ *fleet, a *model.Node) {
			a.Pods[0].Pinned = &model.Blocker{Reason: model.RolloutInProgress}
		}},

		{"the last ready replica", "web web", "", last, func(_ *fleet, a *model.Node) { a.Pods[1].Ready = false }},
		{"a workload that has not recovered", "web", "web web", "stays: AwaitingSuccessors", func(f *fleet, _ *model.Node) {
			f.History.Shortfalls = map[string]model.Shortfall{f.app("web").Owner: {Replicas: 4, Ready: 4, At: f.Now.Add(-time.Hour)}}
		}},

		{"a pod that may come back is not evicted to save money", "web", "", returns, func(f *fleet, _ *model.Node) { toleratesAll(f) }},
		{"but is from a node that has to go", "web", "web", drifts, func(f *fleet, a *model.Node) { toleratesAll(f); a.Due = model.Drifted }},
		{"unless that is more than a wave", "web web", "web", returns, func(f *fleet, a *model.Node) { toleratesAll(f); a.Due = model.Drifted }},
		{"one that tolerates only the cordon stays away", "web", "", goes, func(f *fleet, _ *model.Node) {
			f.app("web").Tolerations = []model.Toleration{{Key: model.TaintUnschedulable, AnyValue: true}}
		}},

		{"a retired node", "web", "", "goes: Retired", func(_ *fleet, a *model.Node) { a.Due = model.Retired }},
		{"one that is protected takes no new work", "web", "", "stays closed: NotEnoughPdb", func(f *fleet, a *model.Node) {
			a.Due = model.Retired
			f.pdb("web", 0)
		}},
		{"nor does one whose grace is running", "web", "", "stays closed: NotEnoughPdb", func(f *fleet, a *model.Node) {
			hard(f, a, model.Expired)
			a.DueSince = f.Now.Add(-59 * time.Minute)
			f.pdb("web", 0)
		}},
		{"a hard lifetime overrides a budget", "web", "", "goes: Expired, despite NotEnoughPdb", func(f *fleet, a *model.Node) {
			hard(f, a, model.Expired)
			f.pdb("web", 0)
		}},
		{"and the node's annotation", "web", "", "goes: Expired, despite ScaleDownDisabledAnnotation", func(f *fleet, a *model.Node) {
			hard(f, a, model.Expired)
			a.Pinned = &model.Blocker{Reason: model.ScaleDownDisabledAnnotation}
		}},
		{"which holds against drift", "web", "", "stays: ScaleDownDisabledAnnotation", func(f *fleet, a *model.Node) {
			hard(f, a, model.Drifted)
			a.Pinned = &model.Blocker{Reason: model.ScaleDownDisabledAnnotation}
		}},
		{"it overrides nothing to save money", "web", "", byPdb, func(f *fleet, a *model.Node) { hard(f, a, ""); f.pdb("web", 0) }},
		{"a host volume outlasts it", "", "", "stays: HoldsHostVolume", func(f *fleet, a *model.Node) {
			hard(f, a, model.Expired)
			a.Pinned = &model.Blocker{Reason: model.HoldsHostVolume}
		}},
		{"a disconnected node is not repaired", "web", "", "stays: Disconnected", func(_ *fleet, a *model.Node) {
			a.Due = model.Unhealthy
			a.Pinned = &model.Blocker{Reason: model.Disconnected}
		}},
	} {
		t.Run(test.name, func(t *testing.T) {
			f := newFleet()
			a := f.node("a", 16, test.here)
			f.node("foreign", 100, test.elsewhere).Pool = ""
			f.node("other", 100, "").Pool = ""
			test.change(f, a)
			if got := fate(t, f); got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

func TestADestinationLetsAllThePodsOfABudgetGo(t *testing.T) {
	for destination, want := range map[bool]int{false: 1, true: 3} {
		f := newFleet()
		f.Destination = destination
		for _, name := range []string{"a", "b", "c"} {
			f.node(name, 16, "web")
			f.node("foreign-"+name, 1, "").Pool = ""
		}
		slices.SortFunc(f.Nodes, func(a, b *model.Node) int { return strings.Compare(a.Name, b.Name) })
		f.pdb("web", 1)
		p := Make(f.Snapshot)
		if err := verify.Plan(f.Snapshot, p); err != nil || len(p.Remove) != want {
			t.Errorf("with destination %v, %d nodes go, want %d; %v", destination, len(p.Remove), want, err)
		}
	}
}
