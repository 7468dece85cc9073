package sim

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/engine"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/disrupt"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/sim/scenario"
)

// small returns a scenario of 20 minutes on a small catalog, with more of a spec and more documents.
func small(t *testing.T, spec string, documents ...string) *scenario.Scenario {
	t.Helper()
	head := "apiVersion: neap.dev/v1alpha1\nkind: Scenario\nspec: {duration: 20m, catalog: catalogs/small.csv, " + spec + "}"
	s, err := scenario.Parse(scenarios+"/test.yaml", []byte(strings.Join(append([]string{head}, documents...), "\n---\n")), nil)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// poolOf is a pool of std-2 machines, which have 1.93 CPUs.
func poolOf(spec string) string {
	return `{apiVersion: neap.dev/v1alpha1, kind: NodePool, metadata: {name: main}, spec: {
  requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [std-2]}, {key: neap.dev/capacity-type, operator: In, values: [on-demand]}], ` + spec + `}}`
}

func groupOf(name, pool string, size int) string {
	return fmt.Sprintf("{apiVersion: neap.dev/v1alpha1, kind: NodeGroup, metadata: {name: %s}, spec: {pool: %s, instanceTypes: [std-2], zones: [zone-a], max: 20, size: %d}}", name, pool, size)
}

func deployment(name string, replicas int, cpu, podSpec string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %[1]s}, spec: {replicas: %d, selector: {matchLabels: {app: %[1]s}},
  template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: c, resources: {requests: {cpu: %[3]s}}}], %s}}}}`, name, replicas, cpu, podSpec)
}

// gangOfFour is a workload whose PodGroup has a minimum of four.
func gangOfFour(replicas int) string {
	return "{apiVersion: scheduling.k8s.io/v1alpha2, kind: PodGroup, metadata: {name: train}, spec: {schedulingPolicy: {gang: {minCount: 4}}}}\n---\n" +
		deployment("train", replicas, "900m", "schedulingGroup: {podGroupName: train}")
}

const anyType = "{apiVersion: neap.dev/v1alpha1, kind: NodePool, metadata: {name: main}}"

func daemonSet(name, cpu string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: %[1]s}, spec: {selector: {matchLabels: {app: %[1]s}},
  template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: c, resources: {requests: {cpu: %[2]s}}}]}}}}`, name, cpu)
}

// daemonsMadeCritical has the planner rule out every machine that is too small for a daemon.
func daemonsMadeCritical(view *adapter.View) {
	view.Daemons = slices.Clone(view.Daemons)
	for i, daemon := range view.Daemons {
		view.Daemons[i] = new(*daemon)
		view.Daemons[i].Priority = 2_000_000_000
	}
}

// A bug is planted by giving the engine a port that misleads it, or that does other than it asks.
type (
	buggyPools struct {
		adapter.Pools
		edit func([]*v1alpha1.NodePool)
	}
	buggyCluster struct {
		clusterPort
		view func(*adapter.View)
		// read takes the place of a fresh read, and reread changes the result of one.
		read, reread func(*model.Node) *model.Node
		evict        func(*disrupt.Eviction)
		// deaf says that withdrawing a node does nothing.
		deaf bool
	}
	buggyCloud struct {
		*cloudPort
		launch    func(*cloud.LaunchRequest)
		grow      func(to int) int
		terminate func(id string) error
		lookUp    func(id string) (cloud.Instance, error)
		// groupless says that every list of groups is thrown away.
		groupless bool
	}
)

func (b buggyPools) Config() adapter.Config {
	config := b.Pools.Config()
	config.Pools = slices.Clone(config.Pools)
	for i, pool := range config.Pools {
		config.Pools[i] = pool.DeepCopy()
	}
	b.edit(config.Pools)
	return config
}

func (b buggyCluster) View() adapter.View {
	view := b.clusterPort.View()
	if b.view != nil {
		b.view(&view)
	}
	return view
}

func (b buggyCluster) ReadNode(ctx context.Context, n *model.Node) (*model.Node, error) {
	if b.read != nil {
		return b.read(n), nil
	}
	fresh, err := b.clusterPort.ReadNode(ctx, n)
	if err == nil && b.reread != nil {
		fresh = b.reread(fresh)
	}
	return fresh, err
}

func (b buggyCluster) Evict(ctx context.Context, eviction disrupt.Eviction) (disrupt.Outcome, error) {
	if b.evict != nil {
		b.evict(&eviction)
	}
	return b.clusterPort.Evict(ctx, eviction)
}

func (b buggyCluster) Withdraw(ctx context.Context, n *model.Node) error {
	if b.deaf {
		return nil
	}
	return b.clusterPort.Withdraw(ctx, n)
}

func (b buggyCloud) Launch(ctx context.Context, req cloud.LaunchRequest) ([]cloud.Instance, error) {
	if b.launch != nil {
		b.launch(&req)
	}
	return b.cloudPort.Launch(ctx, req)
}

func (b buggyCloud) Grow(ctx context.Context, group string, from, to int) error {
	if b.grow != nil {
		to = b.grow(to)
	}
	return b.cloudPort.Grow(ctx, group, from, to)
}

func (b buggyCloud) Terminate(ctx context.Context, id string) error {
	if b.terminate != nil {
		return b.terminate(id)
	}
	return b.cloudPort.Terminate(ctx, id)
}

func (b buggyCloud) Instance(ctx context.Context, id string) (cloud.Instance, error) {
	if b.lookUp != nil {
		return b.lookUp(id)
	}
	return b.cloudPort.Instance(ctx, id)
}

func (b buggyCloud) Groups(ctx context.Context) ([]cloud.Group, error) {
	groups, err := b.cloudPort.Groups(ctx)
	if b.groupless {
		return nil, err
	}
	return groups, err
}

// doubled gives a node twice its CPUs.
func doubled(n *model.Node) *model.Node {
	n = new(*n)
	n.Allocatable = model.Resources{model.CPU: 2 * n.Allocatable[model.CPU], model.Memory: n.Allocatable[model.Memory]}
	return n
}

// reshaped plants the bug of misreading every running pod.
func reshaped(change func(*model.Shape)) func(*engine.Options) {
	shapes := map[*model.Shape]*model.Shape{}
	misread := func(n *model.Node) *model.Node {
		return withPods(n, func(pod *model.Pod) {
			if shapes[pod.Shape] == nil {
				shapes[pod.Shape] = new(*pod.Shape)
				change(shapes[pod.Shape])
			}
			pod.Shape = shapes[pod.Shape]
		})
	}
	return inCluster(buggyCluster{view: eachNode(misread), reread: misread})
}

// stalledByGiant plants the bug of buying nothing while a pod waits that nothing can hold.
func stalledByGiant(view *adapter.View) {
	if slices.ContainsFunc(view.Pending, func(p *model.Pod) bool { return p.Shape.Requests[model.CPU] > 100_000 }) {
		view.Pending = nil
	}
}

func inPools(edit func(*v1alpha1.NodePoolSpec)) func(*engine.Options) {
	return func(o *engine.Options) {
		o.Pools = buggyPools{o.Pools, func(pools []*v1alpha1.NodePool) { edit(&pools[0].Spec) }}
	}
}

func inCluster(bug buggyCluster) func(*engine.Options) {
	return func(o *engine.Options) { bug.clusterPort = o.Cluster.(clusterPort); o.Cluster = bug }
}

func inCloud(bug buggyCloud) func(*engine.Options) {
	return func(o *engine.Options) { bug.cloudPort = o.Cloud.(*cloudPort); o.Cloud = bug }
}

func TestEachCheckCatchesAPlantedBug(t *testing.T) {
	t.Parallel()
	const (
		drifted          = "faults: [{kind: NewImage, at: 3m}]"
		emptied          = "demand: [{workload: web, steps: [{at: 5m, replicas: 0}]}]"
		thinned          = "demand: [{workload: filler, steps: [{at: 5m, replicas: 0}]}]"
		changedThenGrown = "faults: [{kind: TargetChanged, at: 10s}], demand: [{workload: web, steps: [{at: 1m, replicas: 12}]}]"
		oneToAHost       = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: kubernetes.io/hostname, " + ofWeb + "}]}}"
		job              = `{apiVersion: batch/v1, kind: Job, metadata: {name: job}, spec: {parallelism: 4,
  template: {spec: {restartPolicy: Never, containers: [{name: c, resources: {requests: {cpu: 600m}}}]}}}}`
	)
	wide := deployment("web", 4, "600m", "")
	filler := deployment("filler", 4, "1200m", "")
	web := deployment("web", 6, "900m", "")
	pool := poolOf("")
	notFound := func(string) (cloud.Instance, error) { return cloud.Instance{}, cloud.ErrNotFound }
	evictsNobody := inCluster(buggyCluster{evict: func(e *disrupt.Eviction) { e.Pods = []*model.Pod{{Name: "another", Shape: e.Pods[0].Shape}} }})
	calls := 0
	mustCatch(t, []plantedBug{
		{"limits are forgotten", small(t, "", poolOf("limits: {nodes: 2}"), web),
			inPools(func(p *v1alpha1.NodePoolSpec) { p.Limits = v1alpha1.Limits{} }), Limits, "over its limit of 2"},
		{"budgets are forgotten", small(t, emptied, pool, web),
			inPools(func(p *v1alpha1.NodePoolSpec) {
				p.Disruption.Budgets = []v1alpha1.Budget{{Nodes: new(intstr.FromInt32(9))}}
			}), Limits, "at once"},
		{"the hourly budget is forgotten", small(t, emptied, poolOf("disruption: {budgets: [{perHour: 2}]}"), web),
			inPools(func(p *v1alpha1.NodePoolSpec) { p.Disruption.Budgets = nil }), Limits, "in an hour"},
		{"the pause is forgotten", small(t, emptied, poolOf("disruption: {paused: true}"), web),
			inPools(func(p *v1alpha1.NodePoolSpec) { p.Disruption.Paused = false }), Limits, "is paused"},
		{"every drain is forced", small(t, drifted, pool, web),
			inCluster(buggyCluster{evict: func(e *disrupt.Eviction) { e.Force = true }}), Limits, "was forced"},
		{"local storage is not protected", small(t, drifted, pool, deployment("web", 6, "900m", "volumes: [{name: v, emptyDir: {}}]")),
			inPools(func(p *v1alpha1.NodePoolSpec) { p.Disruption.Protect.LocalStorage = new(false) }), Limits, "no event says so"},
		{"a gang is not protected", small(t, drifted, pool, gangOfFour(4)),
			reshaped(func(s *model.Shape) { s.Guards.Ganged = false }), Limits, "no event says so"},
		{"a closed node is read from a cache", small(t, drifted, pool, web),
			inCluster(buggyCluster{read: func(n *model.Node) *model.Node {
				n = new(*n)
				n.Mark = model.Closed
				return n
			}}), WorkFits, "without being read again"},
		{"nodes seem twice their size", small(t, "", pool, web),
			inCluster(buggyCluster{view: eachNode(doubled)}), WorkFits, "no room elsewhere"},
		{"also while the view lags", small(t, "faults: [{kind: LaggingView, for: 4h}]", pool, web),
			inCluster(buggyCluster{view: eachNode(doubled)}), WorkFits, "no room elsewhere"},
		{"anti-affinity is forgotten", small(t, "", pool, deployment("web", 3, "100m", oneToAHost)),
			reshaped(func(s *model.Shape) { s.AntiAffinity = nil }), WorkFits, "no room elsewhere"},
		{"limits are forgotten once someone else has changed a group", small(t, changedThenGrown, poolOf("limits: {nodes: 3}"), groupOf("workers", "main", 1), deployment("web", 0, "900m", "")),
			inPools(func(p *v1alpha1.NodePoolSpec) { p.Limits = v1alpha1.Limits{} }), Limits, "over its limit of 3"},
		{"a pool forgets its groups", small(t, "", pool, groupOf("workers", "main", 0), web),
			inCloud(buggyCloud{groupless: true}), Limits, "outside them"},
		{"a move fails at ever longer pauses", small(t, thinned, poolOf("disruption: {drain: {deadline: 2m}, evictionsPerDay: {perReplica: 50}}"), wide, filler),
			evictsNobody, Convergence, "is to try again"},
		{"a full node is called spare", small(t, "", poolOf("disruption: {consolidateAfter: 24h}"), deployment("web", 24, "900m", "")),
			inCluster(buggyCluster{view: eachNode(doubled)}), Convergence, "still discouraged"},
		{"a full node is closed for its jobs", small(t, "", pool, job),
			reshaped(func(s *model.Shape) { s.Requests = model.Resources{model.CPU: 1} }), Convergence, "still closed"},
		{"a daemon is charged to machines that are too small for it", small(t, "", anyType, web, daemonSet("big", "7.9")),
			inCluster(buggyCluster{view: daemonsMadeCritical}), Isolation, "default/web-0 has waited"},
		{"one pod stops all buying for a while", small(t, "demand: [{workload: giant, steps: [{at: 10m, replicas: 0}]}]", pool, web, deployment("giant", 1, "900", "")),
			inCluster(buggyCluster{view: stalledByGiant}), Isolation, "default/web-0 has waited"},
		{"a pool claims another's group", small(t, "", pool, groupOf("theirs", "other", 1)),
			func(o *engine.Options) {
				o.Pools = buggyPools{o.Pools, func(pools []*v1alpha1.NodePool) { pools[0].Name = "other" }}
			}, Ownership, "was terminated, and no pool owns it"},
		{"a stale view is trusted", small(t, emptied+", faults: [{kind: StaleView, at: 5m30s}]", pool, web),
			inCluster(buggyCluster{view: func(view *adapter.View) { view.Stale = nil }}), FreshReads, "known to be stale"},
		{"absence from a list is believed", small(t, "faults: [{kind: PartialLists, at: 3m, for: 15m, rate: 1}]", pool, web),
			inCloud(buggyCloud{lookUp: notFound}), FreshReads, "while it"},
		{"a retry takes a new token", small(t, "faults: [{kind: CallTimeout, for: 30s, rate: 1}, {kind: PartialLists, for: 2m, rate: 1}]", pool, web),
			inCloud(buggyCloud{launch: func(req *cloud.LaunchRequest) {
				calls++
				if calls > 3 {
					req.Token += "-again"
				}
			}}), NoLeaks, "claims are stored"},
		{"a group is grown by one too many", small(t, "", pool, groupOf("workers", "main", 0), web),
			inCloud(buggyCloud{grow: func(to int) int { return to + 1 }}), NoLeaks, "was grown by 4"},
		{"machines are never terminated", small(t, emptied, pool, web),
			inCloud(buggyCloud{terminate: func(string) error { return nil }, lookUp: notFound}), NoLeaks, "claim"},
		{"rations are forgotten", small(t, thinned, poolOf("disruption: {evictionsPerDay: {perReplica: 0}}"), wide, filler),
			inPools(func(p *v1alpha1.NodePoolSpec) { p.Disruption.EvictionsPerDay = v1alpha1.Ration{} }), NoHarm, "its ration is 0"},
		{"jobs are not protected", small(t, thinned, pool, job, filler),
			inPools(func(p *v1alpha1.NodePoolSpec) { p.Disruption.Protect.Jobs = new(false) }), NoHarm, "to save money"},
		{"pending pods are not seen", small(t, "", pool, web),
			inCluster(buggyCluster{view: func(view *adapter.View) { view.Pending = nil }}), Convergence, "6 pods are pending that could run"},
		{"nodes are replaced for ever", small(t, "", pool, deployment("web", 1, "900m", "")),
			inPools(func(p *v1alpha1.NodePoolSpec) {
				p.Disruption.ExpireAfter = &v1alpha1.Duration{Duration: metav1.Duration{Duration: 5 * time.Minute}}
			}), Convergence, "still being changed"},
	})
}

func TestAGangIsOwedMachinesOnlyOnceItHasItsMinimum(t *testing.T) {
	t.Parallel()
	blind := inCluster(buggyCluster{view: func(view *adapter.View) { view.Pending = nil }})
	for replicas, owed := range map[int]bool{3: false, 4: true} {
		if got := run(t, small(t, "", poolOf(""), gangOfFour(replicas)), Options{Seed: 1, tamper: blind}).Violations; (len(got) > 0) != owed {
			t.Errorf("nothing is bought for %d pods of a gang of 4, and the checks found %v", replicas, got)
		}
	}
}

// plantedBug is a scenario that passes, a bug to plant in it, and the violation that must then be found.
type plantedBug struct {
	bug       string
	scenario  *scenario.Scenario
	plant     func(*engine.Options)
	invariant Invariant
	detail    string
}

func mustCatch(t *testing.T, bugs []plantedBug) {
	t.Helper()
	for _, c := range bugs {
		t.Run(c.bug, func(t *testing.T) {
			t.Parallel()
			mustPass(t, run(t, c.scenario, Options{Seed: 1}))
			mustViolate(t, run(t, c.scenario, Options{Seed: 1, tamper: c.plant}), c.invariant, c.detail)
		})
	}
}

func mustViolate(t *testing.T, r *Result, invariant Invariant, detail string) {
	t.Helper()
	if !slices.ContainsFunc(r.Violations, func(v Violation) bool { return v.Invariant == invariant && strings.Contains(v.Detail, detail) }) {
		t.Errorf("want a violation of %s that says %q; got %v", invariant, detail, r.Violations)
	}
}
