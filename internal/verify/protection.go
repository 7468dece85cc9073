package verify

import (
	"slices"
	"strings"
	"time"

	"github.com/neap/neap/internal/model"
)

// checkPin holds a removal to the pins that no repair and no escalation may set aside.
func (c *check) checkPin(d departure) {
	pin := d.node.Pinned
	if pin != nil && d.Reason != model.Interrupted && (pin.Reason == model.HoldsHostVolume || pin.Reason == model.Disconnected) {
		c.fail(Protection, "node %s is protected by %s", d.Node, pin.Reason)
	}
}

// overdue reports whether the grace is over for which protections keep a node that has to go.
func (c *check) overdue(d departure) bool {
	since := d.node.DueSince
	return d.escalates() && (c.s.Destination || !since.IsZero() && !since.Add(*d.pool.Disruption.TerminationGracePeriod).After(c.s.Now))
}

// protector names something, other than a disruption budget, that protects a node.
func (c *check) protector(d departure) string {
	if d.node.Pinned != nil {
		return string(d.node.Pinned.Reason)
	}
	rules := d.pool.Disruption
	for _, pod := range d.node.Pods {
		dead := !pod.GraceEnds.IsZero() && c.s.Now.After(pod.GraceEnds.Add(time.Minute))
		if pod.Terminating && dead {
			continue
		}
		g := pod.Shape.Guards
		unfinished := g.RunToCompletion || g.Job && d.consolidates() && c.matters(pod)
		declared := g.Pinned != "" || unfinished && (!g.Job || !rules.EvictJobs) || pod.ProtectedUntil.After(c.s.Now) || pod.Pinned != nil
		data := g.LocalStorage != "" && rules.ProtectLocalStorage && !pod.Shape.Daemon && !c.expendable(pod.Shape)
		implied := g.Bare || g.OwnerGone || pod.Shape.Unmodelled != "" ||
			g.System && rules.ProtectSystemPods && len(c.budgetsOver(pod.Shape)) == 0
		if declared || data || implied && c.matters(pod) {
			return "pod " + pod.Name
		}
	}
	return ""
}

// toleratesDrain reports whether a pod can land on a node that is being drained.
func toleratesDrain(shape *model.Shape) bool {
	for _, key := range []string{model.TaintUnschedulable, model.TaintDraining} {
		taint := model.Taint{Key: key, Effect: model.NoSchedule}
		if !slices.ContainsFunc(shape.Tolerations, func(t model.Toleration) bool { return t.Tolerates(taint) }) {
			return false
		}
	}
	return shape.Owner != ""
}

// replicas counts the pods of each workload, once a removal asks.
type replicas struct {
	*check
	all, serving map[string]int
}

// endangered names a pod whose eviction would take its service down, or would be in vain.
func (r *replicas) endangered(d departure) string {
	for _, pod := range d.node.Pods {
		if !r.needsHome(pod) || pod.Shape.Owner == "" {
			continue
		}
		if pod.Ready && r.of(pod) > 1 && r.serving[pod.Shape.Workload()] == 1 || d.consolidates() && toleratesDrain(pod.Shape) {
			return "pod " + pod.Name
		}
	}
	return ""
}

// of returns how many replicas the pod's workload has.
func (r *replicas) of(pod *model.Pod) int {
	if r.all == nil {
		r.count()
	}
	return r.all[pod.Shape.Workload()]
}

func (r *replicas) count() {
	r.all = make(map[string]int, 4*len(r.s.Nodes))
	r.serving = make(map[string]int, 4*len(r.s.Nodes))
	add := func(pod *model.Pod, serves bool) {
		if pod.Terminating || pod.Shape.Daemon {
			return
		}
		workload := pod.Shape.Workload()
		r.all[workload]++
		if serves {
			r.serving[workload]++
		}
	}
	for _, pod := range r.s.Pending {
		add(pod, r.s.Destination)
	}
	for _, node := range r.s.Nodes {
		for _, pod := range node.Pods {
			add(pod, pod.Ready)
		}
	}
}

func (c *check) budgetsOver(shape *model.Shape) []int {
	if c.budgets == nil {
		c.budgets = &model.SelectorIndex[int]{}
		for i := range c.s.Budgets {
			c.budgets.Add(&c.s.Budgets[i].Selector, i)
		}
	}
	return c.budgets.Selecting(&c.s.Cluster, shape)
}

// evictions counts a plan's evictions, and those of drains under way, against disruption budgets.
type evictions struct {
	*check
	replicas *replicas
	over     map[*model.Shape][]int
	used     []int
}

// toll is what the pods of a node take from one budget: all of them, and those that have no
// successor to give it back.
type toll struct{ pods, forGood int }

// count returns the toll on each budget, and a pod that is under two.
func (e *evictions) count(node *model.Node) (tolls map[int]toll, doubled *model.Pod) {
	tolls = map[int]toll{}
	pool := e.pools[node.Pool]
	for _, pod := range node.Pods {
		if pod.Terminating || pod.NotStarted {
			continue
		}
		over, ok := e.over[pod.Shape]
		if !ok {
			over = e.budgetsOver(pod.Shape)
			e.over[pod.Shape] = over
		}
		if len(over) > 1 {
			doubled = pod
		}
		for _, i := range over {
			budget := &e.s.Budgets[i]
			if !pod.Ready && budget.EvictUnready || budget.AllowsSurge && pool != nil && pool.Disruption.Surge && e.loneDeployment(pod) {
				continue
			}
			t := tolls[i]
			t.pods++
			if !e.needsHome(pod) || toleratesDrain(pod.Shape) {
				t.forGood++
			}
			tolls[i] = t
		}
	}
	return tolls, doubled
}

func (e *evictions) loneDeployment(pod *model.Pod) bool {
	return pod.Ready && e.needsHome(pod) && strings.HasPrefix(pod.Shape.Owner, "deployment/") && e.replicas.of(pod) == 1
}

// book counts all of a drain's pods or, in a destination, only those that do not come back.
func (e *evictions) book(tolls map[int]toll) {
	for i, t := range tolls {
		if e.s.Destination {
			e.used[i] += t.forGood
		} else {
			e.used[i] += t.pods
		}
	}
}

func (e *evictions) charge(d departure) {
	if len(e.s.Budgets) == 0 {
		return
	}
	if e.used == nil {
		e.over = map[*model.Shape][]int{}
		e.used = make([]int, len(e.s.Budgets))
		for _, node := range e.s.Nodes {
			if going(node) && e.staying[node.Name] == nil {
				tolls, _ := e.count(node)
				e.book(tolls)
			}
		}
	}
	tolls, doubled := e.count(d.node)
	defer e.book(tolls)
	if e.overdue(d) && len(d.Overrides) > 0 {
		return
	}
	if doubled != nil {
		e.fail(Protection, "pod %s is under two disruption budgets, and cannot be evicted", doubled.Name)
	}
	for i, t := range tolls {
		// Pods that come back go in turn.
		atOnce := min(t.pods, t.forGood+1)
		if budget := e.s.Budgets[i]; e.used[i]+atOnce > budget.Allowed {
			e.fail(Protection, "removing %s overdraws disruption budget %s, which allows %d", d.Node, budget.Name, budget.Allowed)
		}
	}
}
