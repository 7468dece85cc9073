package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/cloud/fake"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/model"
)

func TestMachinesComeAndGoWithTheirWork(t *testing.T) {
	w := newWorld(t, "{}")
	web := shape("web", 1)
	w.submit(12, web)
	w.run(time.Minute)
	w.expectFleet(3)
	expect(t, "launch calls", len(w.cloud.Calls(fake.OpLaunch)), 1)
	expect(t, "admissions", strings.Count(fmt.Sprint(w.effects), "cluster.Admit"), 12)
	expect(t, "nodes in the pool's status", w.engine.Status().Pools["a"].Nodes, 3)

	w.run(time.Minute)
	expect(t, "nodes that have said why they stay", w.count(effect.DisruptionBlocked), 3)
	writes := w.Writes
	w.run(10 * time.Minute)
	expect(t, "writes under steady demand", w.Writes-writes, 0)

	w.finish(web)
	w.run(5 * time.Minute)
	w.expectFleet(0)
}

func TestSteeringCanBeSwitchedOff(t *testing.T) {
	w := newWorld(t, "{}")
	w.opts.NoSteering = true
	w.restart()
	w.submit(4, shape("web", 1))
	w.run(time.Minute)
	w.expectFleet(1)
	expect(t, "admissions", slices.Contains(w.effects, "cluster.Admit"), false)
	expect(t, "taints", len(w.cloud.Calls(fake.OpLaunch)[0].Request.Taints), 0)
}

// A story is run once undisturbed, and then once for each of its writes, crashing right after it.
func crashAnywhere(t *testing.T, setUp func(testing.TB) *world, story func(*world)) {
	whole := setUp(t)
	story(whole)
	for i, name := range whole.effects {
		if slices.Contains([]string{"cloud.Notices", "cloud.Instances", "cloud.Limits", "cloud.MachineTypes", "cloud.Drift", "store.Claims", "plan.full", "plan.grow", "cluster.Report"}, name) {
			continue
		}
		t.Run(fmt.Sprint(i, name), func(t *testing.T) {
			w := setUp(t)
			w.crashAfter = i + 1
			story(w)
		})
	}
}

func TestACrashNeitherLeaksNorLaunchesTwice(t *testing.T) {
	crashAnywhere(t, func(t testing.TB) *world { return newWorld(t, "{disruption: {budgets: [{nodes: 5}]}}") }, func(w *world) {
		web := shape("web", 4)
		w.submit(2, web)
		w.run(time.Minute)
		w.expectFleet(2)
		w.finish(web)
		w.run(2 * time.Minute)
		w.expectFleet(0)
		expect(w.t, "machines ever started", len(w.booted), 2)
	})
}

// preparer resolves each request differently, as a provider does when a new image comes out.
type preparer struct {
	*fake.Provider
	calls int
}

func (p *preparer) Prepare(context.Context, cloud.LaunchRequest) ([]byte, error) {
	p.calls++
	return fmt.Append(nil, "image-", p.calls), nil
}

func TestALostReplyRepeatsTheVerySameRequest(t *testing.T) {
	w := newWorld(t, "{}")
	w.opts.Cloud = &preparer{Provider: w.cloud}
	w.restart()
	w.cloud.FailNext(fake.OpLaunch, &cloud.Error{Kind: cloud.Throttled})
	w.cloud.LoseNextReply(fake.OpLaunch)
	w.submit(8, shape("web", 1))
	w.until("the first call", func() bool { return len(w.cloud.Calls(fake.OpLaunch)) > 0 })
	w.restart()
	w.run(time.Minute)
	w.expectFleet(2)
	calls := w.cloud.Calls(fake.OpLaunch)
	expect(t, "repeated", len(calls) > 1, true)
	for _, call := range calls {
		expect(t, "request", fmt.Sprint(call.Request), fmt.Sprint(calls[0].Request))
		expect(t, "prepared", string(call.Request.Prepared), "image-1")
	}
}

func TestADeposedLeaderCallsTheCloudNoMore(t *testing.T) {
	w := newWorld(t, "{}")
	w.stall = "cloud.Launch"
	w.submit(4, shape("web", 1))
	w.run(10 * time.Second)
	old := w.engine
	late := w.queue
	expect(t, "calls held back", len(late), 1)

	w.stall = ""
	w.restart()
	w.run(time.Minute)
	late[0].work(t.Context())()
	expect(t, "deposed", old.Deposed(), true)
	expect(t, "launch calls", len(w.cloud.Calls(fake.OpLaunch)), 1)
	w.expectFleet(1)
}

// withSpot is a pool that has opted into spot.
const withSpot = "{requirements: [{key: neap.dev/capacity-type, operator: In, values: [on-demand, spot]}]}"

func TestSoldOutSpotFallsBackAtOnce(t *testing.T) {
	w := newWorld(t, withSpot)
	for _, name := range []string{"c2", "c4"} {
		w.cloud.SetSoldOut(cloud.Choice{MachineType: name, Zone: "zone-a", CapacityType: cloud.Spot}, true)
	}
	w.submit(4, shape("web", 1))
	w.run(4 * time.Second)
	expect(t, "instances", len(w.instances()), 1)
	expect(t, "capacity type", w.instances()[0].CapacityType, cloud.OnDemand)
	w.run(time.Minute)
	w.expectFleet(1)
	expect(t, "avoided", len(w.engine.Status().Avoided) > 0, true)
}

func TestAPartialLaunchKeepsWhatItGot(t *testing.T) {
	w := newWorld(t, "{}")
	w.cloud.CapCreates(2)
	w.submit(3, shape("web", 4))
	w.run(time.Minute)
	expect(t, "pending", len(w.pending), 1)
	w.cloud.CapCreates(-1)
	w.run(5 * time.Minute)
	w.expectFleet(3)
}

func TestAMachineThatNeverJoinsIsGivenUp(t *testing.T) {
	w := newWorld(t, withSpot)
	w.boot = func(*model.Node) bool { return len(w.booted) > 1 }
	w.submit(1, shape("web", 4))
	w.run(14 * time.Minute)
	expect(t, "machines before the deadline", len(w.booted), 1)
	w.run(3 * time.Minute)
	w.expectFleet(1)
	expect(t, "time-outs", w.count(effect.ScaleUpTimedOut), 1)
}

func TestAStartingNodeCountsAsComing(t *testing.T) {
	w := newWorld(t, "{startupTaints: [{key: cni, effect: NoSchedule}]}")
	gpu := machineType(4)
	gpu.Allocatable[corev1.ResourceName(model.GPU)] = resource.MustParse("1")
	w.sell(gpu)
	w.boot = func(n *model.Node) bool { delete(n.Allocatable, model.GPU); return true }
	train := shape("train", 1)
	train.Requests[model.GPU] = 1
	w.submit(1, train)
	w.run(3 * time.Minute)
	expect(t, "mark after the hold's deadline", w.nodes[0].Mark, model.Open)
	_ = w.change(w.nodes[0].Name, func(n *model.Node) { n.Taints = nil })
	w.run(3 * time.Minute)
	expect(t, "starting", w.engine.Status().Claims[v1alpha1.Registered], 1)
	_ = w.change(w.nodes[0].Name, func(n *model.Node) { n.Allocatable[model.GPU] = 1 })
	w.run(10 * time.Second)
	w.expectFleet(1)
	expect(t, "machines ever started", len(w.booted), 1)
}

func TestBuyingStopsWhenNewNodesDoNotTakeThePod(t *testing.T) {
	w := newWorld(t, "{}")
	w.boot = func(n *model.Node) bool {
		n.Taints = []model.Taint{{Key: "surprise", Effect: model.NoSchedule}}
		return true
	}
	w.submit(1, shape("web", 1))
	w.run(6 * time.Minute)
	expect(t, "machines ever started", len(w.booted), 3)
	expect(t, "said so", w.said(effect.NotTriggerScaleUp, model.NewNodesNotTaken), true)
	why, err := w.engine.Why("pod/" + w.pending[0].Name)
	expect(t, "error", err, nil)
	expect(t, "reason", why.Reason, model.NewNodesNotTaken)

	w.boot = nil
	w.run(10 * time.Minute)
	w.expectFleet(1)
}

func TestGrowthGoesOnDuringALongSearch(t *testing.T) {
	w := newWorld(t, "{}")
	w.stall = "plan.full"
	w.submit(4, shape("web", 1))
	w.run(time.Minute)
	w.expectFleet(1)
}

func TestTheProvidersLimitsAndMetricFloorsHold(t *testing.T) {
	w := newWorld(t, "{}")
	w.cloud.SetLimits(cloud.Limits{MaxNodes: 3})
	w.floors = map[string]adapter.Floor{"a": {Nodes: 2}}
	w.run(5 * time.Minute)
	w.expectFleet(2)
	w.submit(10, shape("web", 4))
	w.run(time.Minute)
	expect(t, "instances", len(w.instances()) <= 3, true)
	expect(t, "said so", w.said(effect.NotTriggerScaleUp, model.LimitReached), true)
}

func TestAPoolSaysWhatIsWrongWithItsClass(t *testing.T) {
	w := newWorld(t, "{nodeClassRef: {kind: Image, name: base}}")
	w.cloud.SetNodeClassKinds("Image")
	w.submit(1, shape("web", 1))
	w.run(time.Minute)
	ready := meta.FindStatusCondition(w.engine.Status().Pools["a"].Conditions, v1alpha1.PoolReady)
	expect(t, "message", ready.Message, "nodepool/a names the Image base, which does not exist")
	expect(t, "instances", len(w.instances()), 0)

	w.config.Classes = []cloud.NodeClass{{Kind: "Image", Name: "base", Spec: []byte(`{"id":1}`)}}
	w.config.Revision++
	w.run(time.Minute)
	w.expectFleet(1)
	expect(t, "class", string(w.cloud.Calls(fake.OpLaunch)[0].Request.Pool.Class.Spec), `{"id":1}`)
}
