package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/yaml"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/cloud/fake"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/disrupt"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/engine/parttest"
	"github.com/neap/neap/internal/market"
	"github.com/neap/neap/internal/model"
)

// machineType has a CPU price that falls with size, and spot at half of it.
func machineType(cpus int) cloud.MachineType {
	price := 0.1*float64(cpus) + 0.02
	return fake.NewMachineType(fake.TypeOptions{
		Name: fmt.Sprintf("c%d", cpus),
		Resources: corev1.ResourceList{
			corev1.ResourceCPU: *resource.NewQuantity(int64(cpus), resource.DecimalSI), corev1.ResourcePods: resource.MustParse("100"),
		},
		Offerings: []cloud.Offering{
			{Zone: "zone-a", CapacityType: cloud.OnDemand, Price: price},
			{Zone: "zone-a", CapacityType: cloud.Spot, Price: price / 2},
		},
	})
}

// world is all that surrounds an engine, on a virtual clock: a cluster with a first-fit scheduler
// that counts only CPUs, a store, and the fake cloud.
type world struct {
	// The store's lock guards the cluster too, for the test that runs an engine on goroutines, and its Writes count the cluster's.
	*parttest.Store
	t      testing.TB
	now    time.Time
	cloud  *fake.Provider
	types  []cloud.MachineType
	opts   Options
	engine *Engine
	// shadow, if set, is ticked in the place of the engine.
	shadow *Shadow
	config adapter.Config
	floors map[string]adapter.Floor

	queue   []queued
	effects []string
	// stall names an effect that does not get to run; crashAfter is the number of the one whose outcome is lost.
	stall      string
	crashAfter int
	events     []effect.Event

	nodes    []*model.Node
	pending  []*model.Pod
	requests []model.CapacityRequest
	answers  []model.RequestAnswer
	view     adapter.View
	booted   map[string]bool
	bootTime time.Duration
	// boot may change a node as it joins, or return false to keep it from joining.
	boot func(*model.Node) bool
	// refuses, if set, is a filter of the scheduler that Neap does not model.
	refuses      func(*model.Pod, *model.Node) bool
	drainBlocker *model.Blocker
	// admitted gives the instance whose earmarked node each pod may enter. If it is nil, admissions are refused.
	admitted map[string]string
	pods     int
}

type queued struct {
	name string
	work func(context.Context) func()
}

func newWorld(t testing.TB, pools ...string) *world {
	w := &world{
		t: t, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), cloud: fake.New(),
		Store: parttest.NewStore(), booted: map[string]bool{}, bootTime: 20 * time.Second, admitted: map[string]string{},
	}
	w.cloud.SetClock(w.Now)
	w.sell(machineType(2), machineType(4))
	w.setPools(pools...)
	w.opts = Options{Cluster: w, Store: w.Store, Pools: w, Floors: w, Cloud: w.cloud, Clock: w, Executor: w, Observer: w}
	if _, test := t.(*testing.T); test {
		w.opts.Log = slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if a.Key == slog.TimeKey {
				return slog.String(a.Key, w.now.Format(time.TimeOnly))
			}
			return a
		}}))
	}
	w.restart()
	return w
}

func (w *world) sell(types ...cloud.MachineType) {
	w.types = types
	w.cloud.SetCatalog(types)
}

// setPools takes specs as YAML. The pools are named a, b, and so on.
func (w *world) setPools(specs ...string) {
	w.config.Pools = nil
	w.config.Revision++
	for i, spec := range specs {
		p := &v1alpha1.NodePool{}
		p.Name = string(rune('a' + i))
		if err := yaml.UnmarshalStrict([]byte(spec), &p.Spec); err != nil {
			w.t.Fatal(err)
		}
		w.config.Pools = append(w.config.Pools, p)
	}
}

func (w *world) lock() (unlock func()) {
	w.Lock()
	return w.Unlock
}

func (w *world) restart() {
	w.engine = New(w.opts)
	w.queue = nil
}

func (w *world) Now() time.Time                      { return w.now }
func (w *world) Config() adapter.Config              { return w.config }
func (w *world) Floors() map[string]adapter.Floor    { return w.floors }
func (w *world) Event(e effect.Event)                { w.events = append(w.events, e) }
func (w *world) Effect(string, time.Duration, error) {}

func (w *world) Go(name string, work func(context.Context) func()) {
	w.queue = append(w.queue, queued{name, work})
}

// settle ticks, with no time passing, until nothing is left to do.
func (w *world) settle() {
	for range 1000 {
		if w.shadow != nil {
			w.shadow.Tick()
		} else {
			w.engine.Tick()
		}
		queue := w.queue
		ran := false
		w.queue = nil
		for _, e := range queue {
			if e.name == w.stall {
				w.queue = append(w.queue, e)
				continue
			}
			done := e.work(context.Background())
			ran = true
			w.effects = append(w.effects, e.name)
			if len(w.effects) == w.crashAfter {
				w.restart()
				break
			}
			done()
		}
		if !ran {
			return
		}
	}
	w.t.Fatalf("the engine spins: %v", w.effects[len(w.effects)-10:])
}

func (w *world) run(d time.Duration) {
	for end := w.now.Add(d); w.now.Before(end); w.now = w.now.Add(2 * time.Second) {
		w.bootMachines()
		w.settle()
		w.schedule()
	}
	if w.count(effect.PlanRejected) > 0 {
		w.t.Fatal("a plan was rejected")
	}
}

func (w *world) until(what string, done func() bool) {
	w.t.Helper()
	for end := w.now.Add(time.Hour); !done(); w.run(time.Second) {
		if w.now.After(end) {
			w.t.Fatalf("still waiting for %s", what)
		}
	}
}

func (w *world) instances() []cloud.Instance {
	for {
		if instances, err := w.cloud.Instances(context.Background()); err == nil {
			return instances
		}
	}
}

func (w *world) bootMachines() {
	for _, in := range w.instances() {
		if w.booted[in.ID] || w.now.Sub(in.Created) < w.bootTime {
			continue
		}
		w.booted[in.ID] = true
		t := w.types[slices.IndexFunc(w.types, func(t cloud.MachineType) bool { return t.Name == in.MachineType })]
		n := &model.Node{
			Name: fmt.Sprintf("node-%04d", len(w.booted)), UID: in.ID, ProviderID: in.ID, State: model.Ready,
			Created: w.now, Since: w.now, PodsChanged: w.now,
			Machine: model.Machine{Pool: in.Pool, Allocatable: market.Resources(t.Allocatable), Labels: maps.Clone(t.Labels)},
		}
		maps.Copy(n.Labels, model.Labels{model.LabelInstanceType: t.Name, model.LabelZone: in.Zone, model.LabelHostname: n.Name})
		for _, call := range w.cloud.Calls(fake.OpLaunch) {
			if call.Request.Token == in.Token {
				maps.Copy(n.Labels, call.Request.Labels)
				n.Taints = market.ModelTaints(call.Request.Taints)
			}
		}
		if i := slices.Index(n.Taints, w.JoinTaints()[0]); i >= 0 {
			n.Taints = slices.Delete(n.Taints, i, i+1)
			n.Mark = model.Held
		}
		if w.boot == nil || w.boot(n) {
			w.nodes = append(w.nodes, n)
			w.view.Revision++
		}
	}
}

func (w *world) node(name string) *model.Node {
	if i := slices.IndexFunc(w.nodes, func(n *model.Node) bool { return n.Name == name }); i >= 0 {
		return w.nodes[i]
	}
	return nil
}

// change replaces a node by a changed copy, as a view must.
func (w *world) change(name string, change func(*model.Node)) error {
	i := slices.Index(w.nodes, w.node(name))
	if i < 0 {
		return adapter.ErrGone
	}
	n := *w.nodes[i]
	n.Labels = maps.Clone(n.Labels)
	n.Pods = slices.Clone(n.Pods)
	n.Allocatable = maps.Clone(n.Allocatable)
	change(&n)
	slices.SortFunc(n.Pods, func(a, b *model.Pod) int { return cmp.Compare(a.Name, b.Name) })
	w.nodes = slices.Clone(w.nodes)
	w.nodes[i] = &n
	w.view.Revision++
	return nil
}

func (w *world) schedule() {
	w.pending = slices.DeleteFunc(slices.Clone(w.pending), func(pod *model.Pod) bool {
		preferred := slices.DeleteFunc(slices.Clone(w.nodes), func(n *model.Node) bool { return n.Mark == model.Discouraged })
		for _, n := range slices.Concat([]*model.Node{w.node(pod.Nominated)}, preferred, w.nodes) {
			if n == nil || n.State != model.Ready || len(n.Taints) > 0 || w.refuses != nil && w.refuses(pod, n) ||
				n.Mark != model.Open && n.Mark != model.Discouraged && (n.Mark != model.Earmarked || w.admitted[pod.Name] != n.ProviderID) {
				continue
			}
			used := model.Resources{}
			for _, p := range append(slices.Clone(n.Pods), pod) {
				used.Add(p.Shape.Requests, 1)
			}
			if used[model.CPU] <= n.Allocatable[model.CPU] && used[model.GPU] <= n.Allocatable[model.GPU] {
				running := *pod
				running.Ready = true
				running.Nominated = ""
				return w.change(n.Name, func(n *model.Node) {
					n.Pods = append(n.Pods, &running)
					n.PodsChanged = w.now
				}) == nil
			}
		}
		return false
	})
}

func shape(owner string, cpus float64) *model.Shape {
	return &model.Shape{Namespace: "default", Owner: "deployment/default/" + owner, Requests: model.Resources{model.CPU: int64(cpus * 1000)}}
}

func (w *world) pod(s *model.Shape) *model.Pod {
	w.pods++
	name := fmt.Sprintf("default/pod-%06d", w.pods)
	return &model.Pod{Name: name, UID: name, Shape: s, Created: w.now}
}

func (w *world) submit(n int, s *model.Shape) {
	for range n {
		w.pending = append(w.pending, w.pod(s))
	}
	w.view.Revision++
}

// finish ends every pod of the shape.
func (w *world) finish(s *model.Shape) {
	of := func(p *model.Pod) bool { return p.Shape == s }
	w.pending = slices.DeleteFunc(slices.Clone(w.pending), of)
	w.view.Revision++
	for _, n := range w.nodes {
		if slices.ContainsFunc(n.Pods, of) {
			_ = w.change(n.Name, func(n *model.Node) {
				n.Pods = slices.DeleteFunc(n.Pods, of)
				n.PodsChanged = w.now
			})
		}
	}
}

func (w *world) View() adapter.View {
	defer w.lock()()
	w.view.Cluster = model.Cluster{Nodes: w.nodes, Pending: w.pending, Requests: w.requests}
	return w.view
}

func (w *world) Changed() <-chan struct{} { return nil }
func (w *world) Record(effect.Event) {
	defer w.lock()()
	w.Writes++
}

func (w *world) JoinTaints() []model.Taint {
	return []model.Taint{{Key: "joining", Effect: model.NoSchedule}}
}

func (w *world) ReadNode(_ context.Context, n *model.Node) (*model.Node, error) {
	defer w.lock()()
	n = w.node(n.Name)
	if n == nil {
		return nil, adapter.ErrGone
	}
	return n, nil
}

func (w *world) Mark(ctx context.Context, n *model.Node, mark model.Mark) error {
	return w.Join(ctx, n, nil, nil, mark)
}

func (w *world) Join(_ context.Context, n *model.Node, labels, _ model.Labels, mark model.Mark) error {
	defer w.lock()()
	w.Writes++
	return w.change(n.Name, func(n *model.Node) {
		maps.Copy(n.Labels, labels)
		n.Mark = mark
		n.Pool = n.Labels[model.LabelPool]
	})
}

func (w *world) Admit(_ context.Context, pod *model.Pod, instance string) error {
	defer w.lock()()
	if w.admitted == nil {
		return errors.New("forbidden")
	}
	w.Writes++
	w.admitted[pod.Name] = instance
	return nil
}

func (w *world) Evict(_ context.Context, eviction disrupt.Eviction) (disrupt.Outcome, error) {
	defer w.lock()()
	w.Writes++
	if w.drainBlocker != nil && !eviction.Force {
		return disrupt.Outcome{Blockers: []model.Blocker{*w.drainBlocker}}, nil
	}
	err := w.change(eviction.Node.Name, func(n *model.Node) {
		n.Pods = slices.DeleteFunc(n.Pods, func(p *model.Pod) bool { return slices.Contains(eviction.Pods, p) })
	})
	for _, pod := range eviction.Pods {
		w.submit(1, pod.Shape)
	}
	return disrupt.Outcome{Evicted: eviction.Pods}, err
}

func (w *world) Serves(_ context.Context, pod *model.Pod) (bool, error) {
	defer w.lock()()
	return slices.ContainsFunc(w.nodes, func(n *model.Node) bool {
		return slices.ContainsFunc(n.Pods, func(p *model.Pod) bool { return p.UID == pod.UID && p.Ready })
	}), nil
}

func (w *world) Replicas(context.Context, string) (int, error) { return 0, errors.ErrUnsupported }

func (w *world) Lingering(context.Context, *model.Node) ([]model.Blocker, error) { return nil, nil }

func (w *world) Undrain(context.Context, *model.Node) error {
	defer w.lock()()
	w.Writes++
	return nil
}

func (w *world) Forget(_ context.Context, n *model.Node, _ *v1alpha1.NodePool) error {
	defer w.lock()()
	w.Writes++
	w.nodes = slices.DeleteFunc(slices.Clone(w.nodes), func(other *model.Node) bool { return other.Name == n.Name })
	w.view.Revision++
	return nil
}

func (w *world) Answer(_ context.Context, answer model.RequestAnswer) error {
	defer w.lock()()
	w.Writes++
	w.answers = append(w.answers, answer)
	w.requests = slices.Clone(w.requests)
	w.requests[0].Booked = true
	if !answer.Met {
		w.requests = nil
	}
	w.view.Revision++
	return nil
}

func (w *world) Report(context.Context, string, v1alpha1.NodePoolStatus) error {
	defer w.lock()()
	w.Writes++
	return nil
}

func (w *world) count(kind effect.EventKind) (n int) {
	for _, e := range w.events {
		if e.Kind == kind {
			n++
		}
	}
	return n
}

func (w *world) said(kind effect.EventKind, reason model.Reason) bool {
	return slices.ContainsFunc(w.events, func(e effect.Event) bool { return e.Kind == kind && e.Reason == reason })
}

// expectFleet demands that all work runs, and that n machines, ready claims and open nodes match one to one.
func (w *world) expectFleet(n int) {
	w.t.Helper()
	instances := w.instances()
	if len(instances) != n || len(w.Kept) != n || len(w.nodes) != n || len(w.pending) > 0 {
		w.t.Fatalf("want %d of each; got %d instances, %d claims and %d nodes, with %d pods pending", n, len(instances), len(w.Kept), len(w.nodes), len(w.pending))
	}
	for _, c := range w.Kept {
		node := w.node(c.Status.Node)
		if c.Status.Phase != v1alpha1.Ready || node == nil || node.ProviderID != c.Status.ProviderID || node.Mark != model.Open && !w.spare(node) ||
			!slices.ContainsFunc(instances, func(in cloud.Instance) bool { return in.ID == node.ProviderID }) {
			w.t.Fatalf("claim %+v does not match node %+v", c.Status, node)
		}
	}
}

func (w *world) spare(n *model.Node) bool {
	return n.Mark == model.Discouraged && slices.Contains(w.engine.Status().Plan.Discourage, n.Name)
}

func expect[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// blind is a cloud whose list can be made to fail.
type blind struct {
	*fake.Provider
	failing *bool
}

func (b blind) Instances(ctx context.Context) ([]cloud.Instance, error) {
	if *b.failing {
		return nil, errors.New("no answer")
	}
	return b.Provider.Instances(ctx)
}
