package contain

import (
	"cmp"
	"slices"

	"github.com/neap/neap/internal/model"
)

// blockerOf says why nothing is done for a culprit.
func blockerOf(aside model.Aside) *model.Blocker {
	cause := "the verifier rejected a plan with it (" + aside.Fault + ")"
	if aside.Reason == model.PlannerFailed {
		cause = "no plan could be made with it (" + aside.Fault + ")"
	}
	lead := map[model.CulpritKind]string{
		model.RemovalCulprit: "has its removal set aside", model.SearchCulprit: "has the search for removals set aside",
		model.BoundCulprit: "has the lower bound set aside",
	}[aside.Kind]
	return &model.Blocker{
		Reason: aside.Reason, Object: aside.Object(), Detail: cmp.Or(lead, "is set aside") + ", as " + cause,
		Remedy: "this is a fault in Neap; please report it with the output of neap snapshot",
	}
}

// reducer makes the snapshot that the planner is given. Nothing leaves it that others have to reckon with: a culprit's
// running pods keep their labels, their room and their nodes, and a pool's nodes count against the cluster's limits.
type reducer struct {
	blockers map[model.Culprit]*model.Blocker
	shown    detail
	// shapes has those that stand in for the culprits' own.
	shapes map[standIn]*model.Shape
}

// detail is how much the planner is shown of a culprit that makes it panic.
type detail int

const (
	// bare is the room that its pods take.
	bare detail = iota
	// binding adds what others depend on: its anti-affinity, where a daemon runs, and what a pool would sell.
	binding
)

type standIn struct {
	shape *model.Shape
	waits bool
}

func newReducer(aside []model.Aside, shown detail) *reducer {
	r := &reducer{shown: shown, blockers: make(map[model.Culprit]*model.Blocker, len(aside)), shapes: map[standIn]*model.Shape{}}
	for _, a := range aside {
		r.blockers[a.Culprit] = blockerOf(a)
	}
	return r
}

func (r *reducer) of(kind model.CulpritKind, name string) *model.Blocker {
	return r.blockers[model.Culprit{Kind: kind, Name: name}]
}

func reduce(s *model.Snapshot, aside []model.Aside, shown detail) *model.Snapshot {
	if len(aside) == 0 {
		return s
	}
	r := newReducer(aside, shown)
	out := *s
	out.Cluster = r.cluster(s.Cluster)
	out.GrowOnly = s.GrowOnly || r.of(model.SearchCulprit, "") != nil
	out.Unbounded = s.Unbounded || r.of(model.BoundCulprit, "") != nil
	r.pools(&out)
	return &out
}

// ForDrains returns the snapshot on which moves that are under way are judged. The workloads that made the planner
// fail have no rules of their own in it, except on the nodes that go, so they fail only the moves that take them.
func ForDrains(s *model.Snapshot, aside []model.Aside) *model.Snapshot {
	aside = slices.DeleteFunc(slices.Clone(aside), func(a model.Aside) bool {
		return a.Kind != model.WorkloadCulprit || a.Reason != model.PlannerFailed
	})
	if len(aside) == 0 {
		return s
	}
	// No verifier will see what is made of this snapshot, so all that binds others must stay.
	r := newReducer(aside, binding)
	out := *s
	out.Cluster = r.cluster(s.Cluster)
	for i, node := range s.Nodes {
		if going(node) {
			out.Nodes[i] = node
		}
	}
	return &out
}

func going(node *model.Node) bool { return node.State == model.Closing || node.State == model.Leaving }

func (r *reducer) cluster(c model.Cluster) model.Cluster {
	c.Pending = r.pods(c.Pending, true)
	c.Requests = slices.Clone(c.Requests)
	for i := range c.Requests {
		c.Requests[i].Pods = r.pods(c.Requests[i].Pods, !c.Requests[i].Booked)
	}
	c.Daemons = slices.Clone(c.Daemons)
	for i, daemon := range c.Daemons {
		if blocker := r.of(model.WorkloadCulprit, daemon.Workload()); blocker != nil {
			c.Daemons[i] = r.shape(daemon, false, blocker)
		}
	}
	c.Nodes = slices.Clone(c.Nodes)
	for i, node := range c.Nodes {
		c.Nodes[i] = r.node(*node)
	}
	return c
}

func (r *reducer) node(n model.Node) *model.Node {
	n.Pods = r.pods(n.Pods, false)
	n.WaitingDaemons = slices.DeleteFunc(slices.Clone(n.WaitingDaemons), func(pod *model.Pod) bool {
		return r.of(model.WorkloadCulprit, pod.Subject()) != nil
	})
	if blocker := cmp.Or(r.of(model.RemovalCulprit, n.Name), r.of(model.PoolCulprit, n.Pool)); blocker != nil {
		// A node that is due could go despite its pin.
		n.Due = ""
		n.Pinned = blocker
	}
	return &n
}

// pods returns the list itself if none of them is set aside.
func (r *reducer) pods(pods []*model.Pod, wait bool) []*model.Pod {
	var changed []*model.Pod
	for i, pod := range pods {
		blocker := r.of(model.WorkloadCulprit, pod.Subject())
		if blocker == nil {
			continue
		}
		if changed == nil {
			changed = slices.Clone(pods)
		}
		changed[i] = new(*pod)
		changed[i].Shape = r.shape(pod.Shape, wait, blocker)
		changed[i].Nominated = ""
		// A daemon would keep every node.
		if !pod.Shape.Daemon {
			changed[i].Refused = blocker
			changed[i].Pinned = blocker
		}
	}
	if changed == nil {
		return pods
	}
	return changed
}

// shape returns as little of a culprit's shape as will do. Of a waiting pod, that is who it is.
func (r *reducer) shape(whole *model.Shape, waits bool, blocker *model.Blocker) *model.Shape {
	key := standIn{whole, waits}
	if r.shapes[key] != nil {
		return r.shapes[key]
	}
	shape := &model.Shape{
		Namespace: whole.Namespace, Labels: whole.Labels, Owner: whole.Owner, TaskGroup: whole.TaskGroup,
		Priority: whole.Priority, Daemon: whole.Daemon, Gang: whole.Gang, GangSize: whole.GangSize, Guards: whole.Guards,
		// This decides whether every new machine keeps room for expendable daemons.
		NeverPreempts: whole.NeverPreempts,
	}
	r.shapes[key] = shape
	switch {
	case waits:
		return shape
	case blocker.Reason == model.PlanRejected:
		*shape = *whole
		return shape
	}
	shape.Requests = whole.Requests
	shape.CorePhases = whole.CorePhases
	shape.Assumed = whole.Assumed
	shape.Ports = whole.Ports
	shape.Volumes = whole.Volumes
	shape.VolumeClaims = whole.VolumeClaims
	shape.DeviceClaims = whole.DeviceClaims
	shape.Tolerations = whole.Tolerations
	if r.shown == binding {
		shape.AntiAffinity = whole.AntiAffinity
	}
	if r.shown == binding && whole.Daemon {
		shape.NodeRules = whole.NodeRules
	}
	return shape
}

// pools has those that are set aside buy nothing.
func (r *reducer) pools(s *model.Snapshot) {
	if !slices.ContainsFunc(s.Pools, func(pool *model.Pool) bool { return r.of(model.PoolCulprit, pool.Name) != nil }) {
		return
	}
	s.Pools = slices.Clone(s.Pools)
	for i, pool := range s.Pools {
		if r.of(model.PoolCulprit, pool.Name) != nil {
			// These are the terms on which its nodes take pods.
			s.Pools[i] = &model.Pool{
				Name: pool.Name, ArchOnRequest: pool.ArchOnRequest, KeepsArch: pool.KeepsArch, SpotOnRequest: pool.SpotOnRequest,
				KeepsSoftRules: pool.KeepsSoftRules, KeepsApart: pool.KeepsApart, Disruption: model.Disruption{Consolidation: model.Never},
			}
		}
	}
	s.Groups = slices.DeleteFunc(slices.Clone(s.Groups), func(g *model.Group) bool { return r.of(model.PoolCulprit, g.Pool) != nil })
	offerings := s.Offerings
	s.Offerings = nil
	for _, o := range offerings {
		switch blocker := r.of(model.PoolCulprit, o.Pool); {
		case blocker == nil:
			s.Offerings = append(s.Offerings, o)
		case blocker.Reason == model.PlanRejected || r.shown == binding:
			// It still shows which pods need no last resort, and why they wait.
			avoided := *o
			avoided.Group = ""
			avoided.Avoid = blocker
			s.Offerings = append(s.Offerings, &avoided)
		default:
			// A bound that knows of too few offerings is none.
			s.Unbounded = true
		}
	}
}
