package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/cloud/fake"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/model"
)

func TestAStaleViewStopsNoGrowthAndBuysNothingTwice(t *testing.T) {
	w := newWorld(t, "{}")
	w.view.Stale = errors.New("limitranges: the watch is down")
	w.submit(1, shape("web", 4))
	w.run(time.Minute)
	w.expectFleet(1)

	// The view might only be hiding this machine's node.
	w.boot = func(*model.Node) bool { return false }
	w.submit(1, shape("queue", 4))
	w.run(time.Hour)
	expect(t, "machines while the view is stale", len(w.instances()), 2)

	w.boot = nil
	w.view.Stale = nil
	w.run(7 * time.Minute)
	w.expectFleet(2)
}

// refusedPod waits beside a node with room for it, and the scheduler takes it to none of the first few nodes.
func refusedPod(t *testing.T, refusing int) *world {
	w := newWorld(t, "{disruption: {consolidation: Never}}")
	w.submit(1, shape("web", 0.5))
	w.run(time.Minute)
	w.refuses = func(_ *model.Pod, n *model.Node) bool { return n.Name <= fmt.Sprintf("node-%04d", refusing) }
	w.submit(1, shape("db", 0.5))
	w.pending[0].Unschedulable = "1 node(s) did not have enough free storage"
	return w
}

func TestTheSchedulerIsBelievedWhereTheModelSeesRoom(t *testing.T) {
	w := refusedPod(t, 1)
	w.run(20 * time.Second)
	expect(t, "machines while the scheduler may only be slow", len(w.instances()), 1)
	w.run(2 * time.Minute)
	w.expectFleet(2)
	i := slices.IndexFunc(w.events, func(e effect.Event) bool { return e.Kind == effect.SchedulerDisagrees })
	expect(t, "a warning quotes it", i >= 0 && w.events[i].Warning && strings.Contains(w.events[i].Message, "enough free storage"), true)
}

func TestAPodThatNoNodeTakesGetsThreeAndThenOneAfterEachPause(t *testing.T) {
	w := refusedPod(t, 1000)
	w.run(7 * time.Minute)
	expect(t, "machines bought for it", len(w.instances())-1, 3)
	why, err := w.engine.Why("pod/" + w.pending[0].Name)
	expect(t, "error", err, nil)
	expect(t, "why quotes the scheduler", why.Reason == model.NewNodesNotTaken && strings.Contains(fmt.Sprint(why), "enough free storage"), true)
	w.run(5 * time.Minute)
	expect(t, "machines after one pause", len(w.instances())-1, 4)
}

func TestTheSchedulerIsNotBelievedOnAStaleView(t *testing.T) {
	w := refusedPod(t, 1)
	w.view.Stale = errors.New("pods: the watch is down")
	w.run(10 * time.Minute)
	expect(t, "machines", len(w.instances()), 1)
}

func TestAPassingTaintBuysNoSecondMachine(t *testing.T) {
	for key, lasts := range map[string]time.Duration{
		"readiness.k8s.io/network":        5 * time.Minute,
		"node.cilium.io/agent-not-ready":  5 * time.Minute,
		"ebs.csi.aws.com/agent-not-ready": 5 * time.Minute,
		"cni.istio.io/not-ready":          5 * time.Minute,
		"example.com/undeclared":          20 * time.Second,
	} {
		w := newWorld(t, "{}")
		w.boot = func(n *model.Node) bool {
			n.Taints = append(n.Taints, model.Taint{Key: key, Effect: model.NoSchedule})
			return true
		}
		w.submit(1, shape("web", 1))
		w.until("the node joins", func() bool { return len(w.nodes) > 0 })
		w.run(lasts)
		expect(t, "error", w.change(w.nodes[0].Name, func(n *model.Node) { n.Taints = nil }), nil)
		w.run(time.Minute)
		expect(t, "machines with the taint "+key, len(w.instances()), 1)
		w.expectFleet(1)
	}
}

// quotaCloud refuses the types whose names begin with c, which share a quota.
type quotaCloud struct {
	*fake.Provider
	// room is the most CPUs that one such machine may have.
	room     *int
	refusals *int
}

func (quotaCloud) QuotaOf(machineType string) string { return machineType[:1] }

func (q quotaCloud) Launch(ctx context.Context, request cloud.LaunchRequest) ([]cloud.Instance, error) {
	if cpus, limited := strings.CutPrefix(request.Choices[0].MachineType, "c"); limited {
		if n, _ := strconv.Atoi(cpus); n > *q.room {
			*q.refusals++
			return nil, &cloud.Error{Kind: cloud.Quota, Choices: request.Choices[:1], Message: "VcpuLimitExceeded"}
		}
	}
	return q.Provider.Launch(ctx, request)
}

func TestAQuotaIsNotClimbedOver(t *testing.T) {
	other := func(name string, factor float64) cloud.MachineType {
		machine := machineType(4)
		machine.Name = name
		machine.Offerings = []cloud.Offering{{Zone: "zone-a", CapacityType: cloud.OnDemand, Price: factor * machine.Offerings[0].Price}}
		return machine
	}
	for name, test := range map[string]struct {
		room  int
		other cloud.MachineType
		want  string
	}{
		"a dear family is not bought":    {0, other("x4", 3), "[]"},
		"one of a like price is":         {0, other("m4", 1.1), "[m4]"},
		"smaller machines may still fit": {2, other("x4", 3), "[c2 c2]"},
	} {
		w := newWorld(t, "{}")
		w.sell(machineType(2), machineType(4), machineType(8), machineType(16), test.other)
		var refusals int
		w.opts.Cloud = quotaCloud{w.cloud, &test.room, &refusals}
		w.restart()
		w.submit(2, shape("web", 2))
		w.run(2 * time.Minute)
		bought := []string{}
		for _, instance := range w.instances() {
			bought = append(bought, instance.MachineType)
		}
		expect(t, name, fmt.Sprint(bought), test.want)
		expect(t, name+": at most one refusal for each size up to the planned one", refusals <= 2, true)

		test.room = 16
		w.run(3 * time.Minute)
		expect(t, name+": pods that wait once the quota is raised", len(w.pending), 0)
	}
}
