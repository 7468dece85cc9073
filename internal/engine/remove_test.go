package engine

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/cloud/fake"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/model"
)

// running returns a world with n full nodes.
func running(t testing.TB, pool string, n int) (*world, *model.Shape) {
	w := newWorld(t, pool)
	web := shape("web", 4)
	w.submit(n, web)
	w.run(time.Minute)
	w.expectFleet(n)
	return w, web
}

func (w *world) closed() bool {
	return slices.ContainsFunc(w.nodes, func(n *model.Node) bool { return n.Mark == model.Closed })
}

func TestDriftReplacesANodeOnlyOnceItsReplacementIsReady(t *testing.T) {
	crashAnywhere(t, func(t testing.TB) *world { return newWorld(t, "{}") }, func(w *world) {
		w.submit(1, shape("web", 4))
		w.run(time.Minute)
		old := w.nodes[0].Name
		w.setPools("{labels: {release: two}}")
		w.until("the eviction", func() bool { return w.node(old) == nil || len(w.node(old).Pods) == 0 })
		w.run(time.Second)
		expect(w.t, "pods left waiting", len(w.pending), 0)
		w.run(time.Minute)
		w.expectFleet(1)
		expect(w.t, "label", w.nodes[0].Labels["release"], "two")
		expect(w.t, "machines ever started", len(w.booted), 2)
	})
}

func TestTheProviderExpiryAndRepairEachReplaceANode(t *testing.T) {
	for reason, cause := range map[model.Reason]func(*world){
		model.Drifted: func(w *world) { w.cloud.SetDrift(w.nodes[0].ProviderID, "a new image") },
		model.Expired: func(w *world) { w.setPools("{disruption: {expireAfter: 8m}}") },
		model.Unhealthy: func(w *world) {
			w.cloud.SetRepairPolicies(cloud.RepairPolicy{Condition: "Disk", Status: "False", Toleration: 5 * time.Minute})
			w.ail(0)
		},
	} {
		t.Run(string(reason), func(t *testing.T) {
			w, _ := running(t, "{}", 1)
			cause(w)
			w.run(10 * time.Minute)
			w.expectFleet(1)
			expect(t, "replaced", w.said(effect.Terminated, reason), true)
			expect(t, "machines ever started", len(w.booted), 2)
		})
	}
}

func (w *world) ail(node int) {
	_ = w.change(w.nodes[node].Name, func(n *model.Node) { n.Conditions = []model.Condition{{Type: "Disk", Status: "False", Since: w.now}} })
}

func TestMostOfAPoolIsNotRepairedAtOnce(t *testing.T) {
	w, _ := running(t, "{}", 4)
	w.cloud.SetRepairPolicies(cloud.RepairPolicy{Condition: "Disk", Status: "False", Toleration: time.Minute})
	w.ail(0)
	w.ail(1)
	w.run(5 * time.Minute)
	expect(t, "removals", w.count(effect.ScaleDown), 0)
	expect(t, "condition", meta.FindStatusCondition(w.engine.Status().Pools["a"].Conditions, v1alpha1.PoolCanShrink).Reason, string(model.ClusterUnhealthy))
}

func TestDriftHaltsWhenReplacementsFail(t *testing.T) {
	w, _ := running(t, "{}", 2)
	w.boot = func(*model.Node) bool { return false }
	w.setPools("{labels: {release: two}}")
	w.run(19 * time.Minute)
	w.expectFleet(2)
	expect(t, "machines ever started", len(w.booted), 3)
	expect(t, "evictions", w.count(effect.Evicted), 0)
}

func TestProtectedWorkThatLandsSavesItsNode(t *testing.T) {
	w, web := running(t, "{}", 1)
	w.finish(web)
	w.stall = "cluster.Mark"
	w.until("the removal", func() bool { return w.count(effect.ScaleDown) > 0 })
	job := shape("job", 1)
	job.Guards.Pinned = "do-not-disrupt"
	w.submit(1, job)
	w.schedule()
	w.stall = ""
	w.run(5 * time.Minute)
	w.expectFleet(1)
	expect(t, "evictions", w.count(effect.Evicted), 0)
	expect(t, "undone", w.count(effect.ScaleDownFailed), 1)
}

func TestWaitingWorkReopensAClosingNode(t *testing.T) {
	w, web := running(t, "{}", 1)
	w.finish(web)
	w.stall = "plan.recheck"
	w.until("the node to close", w.closed)
	w.submit(1, web)
	w.run(10 * time.Second)
	w.stall = ""
	w.run(time.Minute)
	w.expectFleet(1)
	expect(t, "machines ever started", len(w.booted), 1)
}

func TestAStuckDrainIsUndoneOrForced(t *testing.T) {
	for _, end := range []string{"Undo", "Force"} {
		t.Run(end, func(t *testing.T) {
			w, _ := running(t, "{}", 1)
			w.drainBlocker = &model.Blocker{Reason: model.NotEnoughPdb, Object: "poddisruptionbudget/default/db"}
			w.setPools("{labels: {release: two}, disruption: {drain: {deadline: 2m, onDeadline: " + end + "}}}")
			w.run(6 * time.Minute)
			w.expectFleet(1)
			kind := map[string]effect.EventKind{"Undo": effect.ScaleDownFailed, "Force": effect.ProtectionOverride}[end]
			expect(t, "named the blocker", slices.ContainsFunc(w.events, func(e effect.Event) bool {
				return e.Kind == kind && strings.Contains(e.Message, "poddisruptionbudget/default/db")
			}), true)
			expect(t, "evicted", w.count(effect.Evicted) > 0, end == "Force")
		})
	}
}

func TestProtectedWorkThatLandsMidDrainIsNotForcedOut(t *testing.T) {
	w, _ := running(t, "{}", 1)
	w.drainBlocker = &model.Blocker{Reason: model.NotEnoughPdb}
	w.setPools("{labels: {release: two}, disruption: {drain: {deadline: 2m, onDeadline: Force}}}")
	w.until("the drain", func() bool { return slices.Contains(w.effects, "plan.wave") })
	expect(t, "error", w.change(w.nodes[0].Name, func(n *model.Node) {
		n.Pods[0] = new(*n.Pods[0])
		n.Pods[0].ProtectedUntil = w.now.Add(time.Hour)
	}), nil)
	w.run(5 * time.Minute)
	w.expectFleet(1)
	expect(t, "evictions", w.count(effect.Evicted), 0)
	expect(t, "undone", w.count(effect.ScaleDownFailed), 1)
}

func TestTheGraceOfAHardLifetimeSurvivesARestartAndBuysNothing(t *testing.T) {
	w := newWorld(t, "{disruption: {terminationGracePeriod: 30m}}")
	job := shape("job", 4)
	job.Guards.Pinned = "do-not-disrupt"
	w.submit(1, job)
	w.run(time.Minute)
	w.cloud.SetDrift(w.nodes[0].ProviderID, "a new image")
	w.until("the node to close", w.closed)
	w.run(20 * time.Minute)
	w.restart()
	w.run(9 * time.Minute)
	expect(t, "machines started within the grace", len(w.booted), 1)
	w.run(4 * time.Minute)
	w.expectFleet(1)
	expect(t, "overridden", w.said(effect.ProtectionOverride, model.Drifted) && w.said(effect.Terminated, model.Drifted), true)
}

func TestARetiredNodeThatIsProtectedTakesNoNewWork(t *testing.T) {
	w := newWorld(t, "{}")
	job := shape("job", 4)
	job.Guards.Pinned = "do-not-disrupt"
	w.submit(1, job)
	w.run(time.Minute)
	for _, retiring := range []bool{true, false} {
		expect(t, "error", w.change(w.nodes[0].Name, func(n *model.Node) { n.Retiring = retiring }), nil)
		w.run(time.Minute)
		expect(t, "closed", w.closed(), retiring)
	}
	w.expectFleet(1)
	expect(t, "events", w.count(effect.Retiring), 1)
}

func TestAnHourlyBudgetSurvivesARestart(t *testing.T) {
	w, web := running(t, "{disruption: {budgets: [{perHour: 1}]}}", 2)
	w.finish(web)
	w.run(5 * time.Minute)
	w.restart()
	w.run(50 * time.Minute)
	w.expectFleet(1)
	w.run(10 * time.Minute)
	w.expectFleet(0)
}

func TestAnInterruptionLaunchesAndDrainsAtOnce(t *testing.T) {
	w, _ := running(t, withSpot, 1)
	doomed := w.instances()[0]
	w.cloud.Notify(cloud.Notice{Kind: cloud.Interruption, InstanceID: doomed.ID, Deadline: w.now.Add(2 * time.Minute)})
	w.run(6 * time.Second)
	expect(t, "evictions", w.count(effect.Evicted), 1)
	expect(t, "launches", w.count(effect.MachineLaunched), 2)
	expect(t, "acknowledgements", len(w.cloud.Calls(fake.OpAcknowledge)), 1)
	w.run(time.Minute)
	w.expectFleet(1)
	expect(t, "the same offering again", w.instances()[0].Choice == doomed.Choice, false)
}

func TestNothingIsRemovedOnAStaleOrFailedRead(t *testing.T) {
	w, web := running(t, "{}", 1)
	w.finish(web)
	w.view.Stale = errors.New("the watch has broken")
	w.run(5 * time.Minute)
	w.expectFleet(1)

	w.view.Stale = nil
	w.opts.Cloud = blind{w.cloud, new(bool)}
	w.setPools("{disruption: {paused: true}}")
	w.restart()
	w.run(time.Minute)
	*w.opts.Cloud.(blind).failing = true
	w.run(time.Minute)
	w.setPools("{}")
	w.run(5 * time.Minute)
	w.expectFleet(1)

	*w.opts.Cloud.(blind).failing = false
	w.run(time.Minute)
	w.expectFleet(0)
}

func TestAnOrphanIsSweptButNoOneElsesMachine(t *testing.T) {
	w := newWorld(t, "{}")
	w.boot = func(*model.Node) bool { return false }
	choice := cloud.Choice{MachineType: "c2"}
	w.cloud.AddInstance(cloud.Instance{ID: "orphan", State: cloud.Running, Choice: choice, Pool: "a", Token: "lost"})
	w.cloud.AddInstance(cloud.Instance{ID: "theirs", State: cloud.Running, Choice: choice})
	w.run(time.Minute)
	expect(t, "instances within the grace", len(w.instances()), 2)
	w.run(2 * time.Minute)
	expect(t, "instances", len(w.instances()), 1)
	expect(t, "survivor", w.instances()[0].ID, "theirs")
}

func TestANodeOrAMachineThatVanishesTakesTheOtherWithIt(t *testing.T) {
	w, web := running(t, "{disruption: {consolidation: Never}}", 2)
	w.finish(web)
	w.cloud.RemoveInstance(w.nodes[0].ProviderID)
	_ = w.Forget(t.Context(), w.nodes[1], nil)
	w.run(3 * time.Minute)
	w.expectFleet(0)
	expect(t, "instance gone", w.said(effect.Terminated, model.InstanceGone), true)
	expect(t, "node gone", w.said(effect.Terminated, model.NodeGone), true)
}

func TestALabelledNodeIsAdoptedUnlessAnotherAutoscalerOwnsIt(t *testing.T) {
	w := newWorld(t, "{labels: {team: shop}}")
	w.boot = func(n *model.Node) bool {
		n.Pool = "a"
		n.Labels[model.LabelPool] = "a"
		n.Mark = model.Closed
		n.Pods = []*model.Pod{w.pod(shape("web", 4))}
		if n.ProviderID == "theirs" {
			n.Pinned = &model.Blocker{Reason: model.OwnedByAnotherAutoscaler}
		}
		return true
	}
	for _, id := range []string{"ours", "theirs"} {
		w.cloud.AddInstance(cloud.Instance{ID: id, State: cloud.Running, Choice: cloud.Choice{MachineType: "c4", Zone: "zone-a", CapacityType: cloud.Spot}})
	}
	w.run(10 * time.Minute)
	expect(t, "claims", len(w.Kept), 1)
	expect(t, "removals", w.count(effect.ScaleDown), 0)
	expect(t, "a mark left behind", w.closed(), false)
	expect(t, "their node's label", w.nodes[1].Labels["team"], "")
	expect(t, "our node's label", w.nodes[0].Labels["team"], "shop")
}

func TestADeletedClaimOrPoolLosesNothing(t *testing.T) {
	w, web := running(t, "{}", 2)
	clear(w.Kept)
	w.run(5 * time.Minute)
	w.expectFleet(2)

	clear(w.Kept)
	w.setPools()
	w.restart()
	w.run(10 * time.Minute)
	w.expectFleet(2)
	expect(t, "evictions", w.count(effect.Evicted), 0)

	w.finish(web)
	w.run(5 * time.Minute)
	w.expectFleet(0)
}

func TestANodeSaysAgainWhyItStaysOnceItIsDue(t *testing.T) {
	w, _ := running(t, "{limits: {nodes: 1}}", 1)
	w.run(5 * time.Minute)
	told := w.count(effect.DisruptionBlocked)
	w.cloud.SetDrift(w.nodes[0].ProviderID, "a new image")
	w.run(15 * time.Minute)
	expect(t, "further events", w.count(effect.DisruptionBlocked)-told, 1)
}
