package plan

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/neap/neap/internal/model"
)

// protections knows which pods may not be evicted, and what is left of each disruption budget.
type protections struct {
	snap    *model.Snapshot
	budgets selectorIndex[int]
	over    map[*model.Shape][]int
	// spent counts the evictions of drains under way and of the moves chosen so far.
	spent []int
}

func newProtections(s *model.Snapshot) *protections {
	p := &protections{snap: s, over: map[*model.Shape][]int{}, spent: make([]int, len(s.Budgets))}
	for i := range s.Budgets {
		p.budgets.add(&s.Budgets[i].Selector, i)
	}
	return p
}

// keepsNode reports whether a running pod is work for which its node is paid.
func keepsNode(s *model.Snapshot, pod *model.Pod) bool {
	return pod.IsWork() && pod.Shape.Priority >= s.Settings.ExpendableBelow
}

// comesBack reports whether a running pod needs a home when its node goes.
func comesBack(s *model.Snapshot, pod *model.Pod) bool {
	return keepsNode(s, pod) && !pod.Shape.Guards.Bare && !pod.Shape.Guards.OwnerGone
}

func onItsWayOut(node *model.Node) bool {
	return node.State == model.Closing || node.State == model.Leaving
}

// covering returns the disruption budgets that select a shape.
func (p *protections) covering(shape *model.Shape) []int {
	if len(p.spent) == 0 {
		return nil
	}
	over, ok := p.over[shape]
	if !ok {
		over = p.budgets.selecting(p.snap, shape)
		slices.Sort(over)
		p.over[shape] = over
	}
	return over
}

// guards lists what protects a node, but for the allowance of disruption budgets.
func (p *protections) guards(node *model.Node, rules *model.Disruption) []model.Blocker {
	var all []model.Blocker
	if node.Pinned != nil {
		all = append(all, *node.Pinned)
	}
	for _, pod := range node.Pods {
		all = p.guardsOf(all, pod, rules)
	}
	return all
}

func (p *protections) guardsOf(all []model.Blocker, pod *model.Pod, rules *model.Disruption) []model.Blocker {
	if !pod.IsWork() {
		return all
	}
	const waive = "annotate it cluster-autoscaler.kubernetes.io/safe-to-evict=true"
	add := func(reason model.Reason, detail, remedy string) {
		all = append(all, model.Blocker{Reason: reason, Object: "pod/" + pod.Name, Detail: detail, Remedy: remedy})
	}
	g, over := &pod.Shape.Guards, p.covering(pod.Shape)
	if g.Pinned != "" {
		add(model.NotSafeToEvictAnnotation, "refuses eviction by "+g.Pinned, "remove the annotation")
	}
	if pod.ProtectedUntil.After(p.snap.Now) {
		add(model.NotSafeToEvictAnnotation, "refuses eviction until "+pod.ProtectedUntil.UTC().Format(time.RFC3339), "wait, or remove the annotation")
	}
	if g.RunToCompletion {
		add(model.BlockedByOnCompletionPod, "is to be left to finish", "wait for it to end")
	}
	if len(over) > 1 {
		var names []string
		for _, i := range over {
			names = append(names, p.snap.Budgets[i].Name)
		}
		add(model.NotEnoughPdb, "cannot be evicted, because more than one PodDisruptionBudget selects it: "+strings.Join(names, ", "),
			"narrow their selectors")
	}
	// An expendable pod has only the protections that someone gave it by name.
	if !keepsNode(p.snap, pod) {
		return all
	}
	if g.Bare {
		add(model.NotReplicated, "has no owner that would start it again", "run it under a controller, or "+waive)
	}
	if g.OwnerGone {
		add(model.ControllerNotFound, "has an owner that no longer exists", "delete the pod")
	}
	if g.LocalStorage != "" && rules.ProtectLocalStorage {
		add(model.LocalStorageRequested, "would lose the data in volume "+g.LocalStorage,
			waive+", or set the pool's disruption.protect.localStorage to false")
	}
	if g.System && rules.ProtectSystemPods && len(over) == 0 {
		add(model.UnmovableKubeSystemPod, "is a system pod with no PodDisruptionBudget",
			"give it one, or set the pool's disruption.protect.systemPods to false")
	}
	if pod.Shape.Unmodelled != "" {
		add(model.NotModelled, "uses "+pod.Shape.Unmodelled+", so nothing is known of where else it can run", "move it yourself")
	}
	return all
}

// eviction is how many pods of a node one disruption budget covers, and how many of those get no new home.
type eviction struct{ budget, pods, homeless int }

func (p *protections) evictions(node *model.Node) []eviction {
	if len(p.spent) == 0 {
		return nil
	}
	var all []eviction
	for _, pod := range node.Pods {
		// The orchestrator holds an expendable pod to its budget like any other.
		if !pod.IsWork() {
			continue
		}
		for _, budget := range p.covering(pod.Shape) {
			if !pod.Ready && p.snap.Budgets[budget].EvictUnready {
				continue
			}
			i := slices.IndexFunc(all, func(e eviction) bool { return e.budget == budget })
			if i < 0 {
				i, all = len(all), append(all, eviction{budget: budget})
			}
			if all[i].pods++; !comesBack(p.snap, pod) {
				all[i].homeless++
			}
		}
	}
	return all
}

// spend books evictions (1), or takes them back (-1).
func (p *protections) spend(evictions []eviction, sign int) {
	for _, e := range evictions {
		p.spent[e.budget] += sign * e.pods
	}
}

// atOnce is how many of the evictions a budget must allow. A node that has to go may be drained a
// pod at a time; one that only saves money must be able to go in one step. A pod that gets no new
// home never gives back what it took from the budget.
func (e eviction) atOnce(reason model.Reason) int {
	if savesMoney(reason) {
		return e.pods
	}
	return min(e.pods, e.homeless+1)
}

func (p *protections) bears(evictions []eviction, reason model.Reason) bool {
	return !slices.ContainsFunc(evictions, func(e eviction) bool {
		return p.spent[e.budget]+e.atOnce(reason) > p.snap.Budgets[e.budget].Allowed
	})
}

// overdrawn lists the disruption budgets that cannot bear the evictions.
func (p *protections) overdrawn(evictions []eviction, reason model.Reason) []model.Blocker {
	var all []model.Blocker
	for _, e := range evictions {
		budget, spent, atOnce := &p.snap.Budgets[e.budget], p.spent[e.budget], e.atOnce(reason)
		if spent+atOnce <= budget.Allowed {
			continue
		}
		b := model.Blocker{
			Reason: model.NotEnoughPdb, Object: "poddisruptionbudget/" + budget.Name,
			Detail: fmt.Sprintf("allows %s, and covers %s on this node", model.Counted(budget.Allowed, "disruption"), model.Counted(e.pods, "pod")),
			Remedy: "add replicas, or let the budget allow more",
		}
		if spent > 0 {
			b.Detail += fmt.Sprintf(" and %d on nodes that go", spent)
		}
		if atOnce <= budget.Allowed {
			b.Remedy = "wait for the other removals to finish"
		}
		all = append(all, b)
	}
	return all
}

func savesMoney(reason model.Reason) bool {
	return reason == model.Empty || reason == model.Underutilized
}

// selectorIndex finds the pod selectors that pick a shape without trying them all.
type selectorIndex[T any] struct {
	// byLabel files each selector under a label that its pods must have, or else under the empty one.
	byLabel map[[2]string][]selecting[T]
}

type selecting[T any] struct {
	selector *model.PodSelector
	owner    T
}

func (x *selectorIndex[T]) add(selector *model.PodSelector, owner T) {
	var label [2]string
	for _, r := range selector.Labels {
		if r.Operator == model.In && len(r.Values) == 1 {
			label = [2]string{r.Key, r.Values[0]}
		}
	}
	if x.byLabel == nil {
		x.byLabel = map[[2]string][]selecting[T]{}
	}
	x.byLabel[label] = append(x.byLabel[label], selecting[T]{selector, owner})
}

// selecting returns, in no particular order, the owners of the selectors that pick the shape.
func (x *selectorIndex[T]) selecting(s *model.Snapshot, shape *model.Shape) []T {
	var owners []T
	try := func(key, value string) {
		for _, entry := range x.byLabel[[2]string{key, value}] {
			if entry.selector.Matches(shape, s.Namespaces[shape.Namespace]) {
				owners = append(owners, entry.owner)
			}
		}
	}
	try("", "")
	for key, value := range shape.Labels {
		try(key, value)
	}
	return owners
}
