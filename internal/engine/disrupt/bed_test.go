package disrupt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/model"
)

const startTime = 15 * time.Second

// bed is a controller with no engine, on a cluster in which every successor goes to the node "spare".
type bed struct {
	t          *testing.T
	controller *Controller
	start, now time.Time
	rules      model.Disruption
	keepsApart bool
	floor      int
	steering   SteeringState
	cluster    model.Cluster
	// view, if set, is shown to the controller in the place of the cluster.
	view *model.Cluster
	// removals are the stored ones, by node, and ended says how each has ended.
	removals map[string]*v1alpha1.Removal
	ended    map[string]string
	returned string

	shapes map[string]*model.Shape
	wanted map[string]int
	pods   int
	// successor may change a new pod, and returns its node or "" if it is never created.
	successor func(pod *model.Pod, from string) string
	lingering []model.Blocker
	// stopTime is how long an evicted pod takes to stop.
	stopTime time.Duration
	// log has the evictions and overrides, with the seconds at which they came.
	log    []string
	delays []string
}

func newBed(t *testing.T) *bed {
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	b := &bed{
		t: t, start: start, now: start, stopTime: 5 * time.Second,
		rules:    model.Disruption{DrainDeadline: 5 * time.Minute, LoadBalancerDelay: 30 * time.Second, ProtectLocalStorage: true},
		removals: map[string]*v1alpha1.Removal{}, ended: map[string]string{}, shapes: map[string]*model.Shape{}, wanted: map[string]int{},
		successor: func(*model.Pod, string) string { return "spare" },
	}
	b.restart()
	b.node("spare", "")
	return b
}

func (b *bed) restart() {
	old := b.controller
	b.controller = New(Timers{Step: time.Second, Lag: 30 * time.Second, RolledBack: time.Hour, Force: 10 * time.Minute})
	if old != nil {
		b.controller.Inherit(old.Shortfalls(), b.now)
	}
}

func (b *bed) app(name string) *model.Shape {
	if b.shapes[name] == nil {
		b.shapes[name] = &model.Shape{Namespace: "ns", Owner: name, Labels: model.Labels{"app": name}, Requests: model.Resources{model.CPU: 1000}}
	}
	return b.shapes[name]
}

func (b *bed) pod(shape *model.Shape) *model.Pod {
	b.pods++
	name := fmt.Sprintf("%s-%02d", shape.Owner, b.pods)
	return &model.Pod{Name: name, UID: name, Shape: shape, Created: b.now, NotStarted: true}
}

// node adds a node with one ready pod for each word of apps.
func (b *bed) node(name, apps string) *model.Node {
	n := &model.Node{Name: name, State: model.Ready, Machine: model.Machine{Pool: "pool", Allocatable: model.Resources{model.CPU: 100_000}}}
	for app := range strings.FieldsSeq(apps) {
		pod := b.pod(b.app(app))
		pod.Created = b.now.Add(-time.Hour)
		pod.Ready = true
		pod.NotStarted = false
		n.Pods = append(n.Pods, pod)
		b.wanted[app]++
	}
	b.cluster.Nodes = append(b.cluster.Nodes, n)
	slices.SortFunc(b.cluster.Nodes, func(x, y *model.Node) int { return cmp.Compare(x.Name, y.Name) })
	return n
}

func (b *bed) find(name string) *model.Node { return nodeIn(&model.Snapshot{Cluster: b.cluster}, name) }

func (b *bed) remove(name string, reason model.Reason) {
	b.find(name).Mark = model.Closed
	b.removals[name] = &v1alpha1.Removal{Reason: string(reason), Move: name, Phase: v1alpha1.Cordoning, Deadline: metav1.NewMicroTime(b.now.Add(time.Hour))}
	delete(b.ended, name)
}

// interrupt has the cloud take a node, leaving that long before what is left is forced out.
func (b *bed) interrupt(name string, left time.Duration) {
	b.remove(name, model.Interrupted)
	b.removals[name].Phase = v1alpha1.Evicting
	b.removals[name].Deadline = metav1.NewMicroTime(b.now.Add(left))
}

func (b *bed) run(d time.Duration) {
	for end := b.now.Add(d); b.now.Before(end); b.now = b.now.Add(time.Second) {
		b.age()
		// Calls take no time, so one second sees a drain as far as it can get.
		for range 12 {
			b.step()
		}
	}
}

// age starts and stops pods, and works out what the budgets allow. Each lets one pod be down.
func (b *bed) age() {
	for _, n := range b.cluster.Nodes {
		n.Pods = slices.DeleteFunc(n.Pods, func(pod *model.Pod) bool { return pod.Terminating && !b.now.Before(pod.GraceEnds) })
		for _, pod := range n.Pods {
			if pod.NotStarted && !pod.Terminating && b.now.Sub(pod.Created) >= startTime {
				pod.Ready = true
				pod.NotStarted = false
			}
		}
	}
	for i := range b.cluster.Budgets {
		budget := &b.cluster.Budgets[i]
		budget.Allowed = max(0, 1+b.ready(budget.Name)-b.wanted[budget.Name])
	}
}

func (b *bed) budget(app string) {
	selector := model.PodSelector{Namespaces: []string{"ns"}, Labels: model.Selector{{Key: "app", Operator: model.In, Values: []string{app}}}}
	b.cluster.Budgets = append(b.cluster.Budgets, model.DisruptionBudget{Name: app, Selector: selector})
}

func (b *bed) ready(app string) (ready int) {
	for _, n := range b.cluster.Nodes {
		for _, pod := range n.Pods {
			if pod.Shape.Owner == app && pod.Ready {
				ready++
			}
		}
	}
	return ready
}

func copyOf(n *model.Node) *model.Node {
	n = new(*n)
	n.Pods = slices.Clone(n.Pods)
	for i, pod := range n.Pods {
		n.Pods[i] = new(*pod)
	}
	return n
}

// freeze makes the view stand still without saying so.
func (b *bed) freeze() { b.view = &b.snapshot().Cluster }

func (b *bed) snapshot() *model.Snapshot {
	s := &model.Snapshot{Now: b.now, Settings: model.DefaultSettings(), Cluster: *cmp.Or(b.view, &b.cluster)}
	s.Pools = []*model.Pool{{Name: "pool", Disruption: b.rules, KeepsApart: b.keepsApart, MinNodes: b.floor}}
	s.Nodes = slices.Clone(s.Nodes)
	for i, n := range s.Nodes {
		s.Nodes[i] = copyOf(n)
		if removal := b.removals[n.Name]; removal != nil {
			s.Nodes[i].Going = model.Reason(removal.Reason)
			s.Nodes[i].State = map[bool]model.NodeState{true: model.Closing, false: model.Leaving}[Reversible(removal)]
		}
	}
	return s
}

func (b *bed) step() {
	s := b.snapshot()
	in := Input{Now: b.now, Cluster: s.Cluster, Revision: uint64(b.now.Unix()), Settings: s.Settings, Trusted: true, Replanned: true, WaveStored: true}
	in.Steering = b.steering
	for i, n := range cmp.Or(b.view, &b.cluster).Nodes {
		if removal := b.removals[n.Name]; removal != nil {
			closed := b.find(n.Name).Mark == model.Closed
			in.Nodes = append(in.Nodes, Node{Claim: n.Name, Removal: *removal, Seen: copyOf(n), Shown: s.Nodes[i], Rules: b.rules, Closed: closed, Idle: true})
		}
	}
	effects := b.controller.Step(in)
	for _, save := range effects.Saves {
		b.removals[save.Claim] = &save.Removal
		b.returned = cmp.Or(save.Returned, b.returned)
		if save.Removal.Phase == v1alpha1.Done {
			b.end(save.Claim, fmt.Sprintf("gone at %d", b.seconds()))
			b.find(save.Claim).Pods = nil
		}
	}
	for _, override := range effects.Overrides {
		b.note("override: " + override.Why)
	}
	for _, delay := range effects.Delays {
		b.delays = append(b.delays, fmt.Sprintf("%d %s", b.seconds(), delay.Blockers[0].Object))
	}
	for _, abandon := range effects.Abandons {
		b.end(abandon.Move, "abandoned: "+abandon.Why)
	}
	for _, reopen := range effects.Reopens {
		b.end(reopen.Claim, "rolled back: "+reopen.Why)
	}
	b.call(effects)
}

func (b *bed) call(effects Effects) {
	ctx := b.t.Context()
	if checks := effects.Checks; checks != nil {
		for _, check := range checks {
			check.Read(ctx, b)
		}
		Judge(b.snapshot(), checks)
		b.controller.Checked(checks, nil)
	}
	for _, visit := range effects.Visits {
		if err := visit.Run(ctx, b); err != nil {
			b.t.Fatal(err)
		}
		b.controller.Visited(visit, b.now)
	}
	if survey := effects.Survey; survey != nil {
		survey.Run(ctx, b, b.snapshot())
		b.controller.Surveyed(survey, nil, b.now)
	}
}

func (b *bed) end(node, how string) {
	b.ended[node] = how
	delete(b.removals, node)
}

func (b *bed) seconds() int { return int(b.now.Sub(b.start).Seconds()) }

func (b *bed) note(what string) { b.log = append(b.log, fmt.Sprintf("%d %s", b.seconds(), what)) }

func (b *bed) ReadNode(_ context.Context, n *model.Node) (*model.Node, error) {
	return copyOf(b.find(n.Name)), nil
}

func (b *bed) Serves(_ context.Context, pod *model.Pod) (bool, error) {
	return slices.ContainsFunc(b.cluster.Nodes, func(n *model.Node) bool {
		return slices.ContainsFunc(n.Pods, func(p *model.Pod) bool { return p.UID == pod.UID && p.Ready })
	}), nil
}

func (b *bed) Replicas(_ context.Context, workload string) (int, error) {
	if wanted, known := b.wanted[workload]; known {
		return wanted, nil
	}
	return 0, errors.ErrUnsupported
}

func (b *bed) Evict(_ context.Context, eviction Eviction) (Outcome, error) {
	var outcome Outcome
	for _, pod := range b.find(eviction.Node.Name).Pods {
		if !slices.ContainsFunc(eviction.Pods, func(p *model.Pod) bool { return p.UID == pod.UID }) {
			continue
		}
		b.age()
		if !eviction.Force && slices.ContainsFunc(b.cluster.Budgets, func(pdb model.DisruptionBudget) bool { return pdb.Name == pod.Shape.Owner && pdb.Allowed == 0 }) {
			continue
		}
		b.note(pod.Name)
		outcome.Evicted = append(outcome.Evicted, new(*pod))
		pod.Terminating = true
		pod.Ready = false
		pod.GraceEnds = b.now.Add(b.stopTime)
		next := b.pod(pod.Shape)
		if to := b.find(b.successor(next, eviction.Node.Name)); to != nil && !pod.Shape.Daemon {
			to.Pods = append(to.Pods, next)
		}
	}
	return outcome, nil
}

func (b *bed) Lingering(context.Context, *model.Node) ([]model.Blocker, error) {
	return b.lingering, nil
}

func (b *bed) Undrain(context.Context, *model.Node) error { return nil }

func (b *bed) Withdraw(context.Context, *model.Node) error { return nil }

// expect compares the log, and the way in which the removal of the node "a" has ended, with their beginnings.
func (b *bed) expect(ended string, log ...string) {
	b.t.Helper()
	if !slices.EqualFunc(b.log, log, strings.HasPrefix) {
		b.t.Errorf("the log is\n%q, want\n%q", b.log, log)
	}
	if got := b.ended["a"]; !strings.HasPrefix(got, ended) || ended == "" && got != "" {
		b.t.Errorf("the removal has ended as %q, want %q", got, ended)
	}
}
