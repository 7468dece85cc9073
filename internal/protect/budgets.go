package protect

import (
	"fmt"
	"slices"
	"strings"

	"github.com/neap/neap/internal/model"
)

// Covered reports whether a disruption budget selects pods of the shape.
func (g *Guard) Covered(shape *model.Shape) bool { return len(g.selecting(shape)) > 0 }

func (g *Guard) selecting(shape *model.Shape) []int {
	if len(g.snap.Budgets) == 0 {
		return nil
	}
	over, ok := g.covering[shape]
	if !ok {
		over = g.budgets.Selecting(&g.snap.Cluster, shape)
		slices.Sort(over)
		g.covering[shape] = over
	}
	return over
}

// budgetsOver returns the budgets that the Eviction API consults for a pod. It consults none for
// a pod that is ending or has not started.
func (g *Guard) budgetsOver(pod *model.Pod) []int {
	if pod.Terminating || pod.NotStarted {
		return nil
	}
	return g.selecting(pod.Shape)
}

// Charged returns the indexes of the budgets from which the eviction of a pod takes a disruption.
func (g *Guard) Charged(pod *model.Pod, rules *model.Disruption) []int {
	over := g.budgetsOver(pod)
	free := func(i int) bool {
		budget := &g.snap.Budgets[i]
		return !pod.Ready && budget.EvictUnready || budget.AllowsSurge && g.Surges(pod, rules)
	}
	if slices.ContainsFunc(over, free) {
		return slices.DeleteFunc(slices.Clone(over), free)
	}
	return over
}

// Surges reports whether the pod gets a second one beside it before it is evicted.
func (g *Guard) Surges(pod *model.Pod, rules *model.Disruption) bool {
	return rules.Surge && pod.Ready && g.snap.NeedsHome(pod) && !pod.Shape.RunsAlone() &&
		strings.HasPrefix(pod.Shape.Owner, "deployment/") && g.replicasOf(pod).Live == 1
}

// Disruptions is what the drain of one node takes from each budget.
type Disruptions []disruption

type disruption struct {
	budget int
	pods   int
	// lasting counts the pods that give nothing back while the drain goes on, as no successor of
	// theirs becomes ready elsewhere.
	lasting int
}

// atOnce is how many disruptions the budget must allow for the drain to finish. Pods whose
// successors become ready can go in turn.
func (d disruption) atOnce() int { return min(d.pods, d.lasting+1) }

// Disruptions works out what the drain of a node would take.
func (g *Guard) Disruptions(node *model.Node, rules *model.Disruption) Disruptions {
	if len(g.snap.Budgets) == 0 {
		return nil
	}
	var all Disruptions
	for _, pod := range node.Pods {
		for _, budget := range g.Charged(pod, rules) {
			i := slices.IndexFunc(all, func(d disruption) bool { return d.budget == budget })
			if i < 0 {
				i = len(all)
				all = append(all, disruption{budget: budget})
			}
			all[i].pods++
			if !g.snap.NeedsHome(pod) || MayReturn(pod.Shape) {
				all[i].lasting++
			}
		}
	}
	return all
}

// Tally counts what drains under way, and the moves chosen so far, take from disruption budgets.
type Tally struct {
	snap *model.Snapshot
	// queues says that drains may wait for each other, so that only what lasts is counted.
	queues bool
	spent  []int
}

// NewTally returns a tally for choosing moves. A running controller counts all their pods, so that drains
// do not queue up behind one budget until their deadlines pass. A destination has all the time it needs.
func NewTally(s *model.Snapshot) *Tally {
	return &Tally{snap: s, queues: s.Destination, spent: make([]int, len(s.Budgets))}
}

// NewQueue returns a tally for moves that have been chosen. In whatever order they are asked about,
// their pods can take turns.
func NewQueue(s *model.Snapshot) *Tally {
	t := NewTally(s)
	t.queues = true
	return t
}

// Spend books a drain (1), or takes it back (-1).
func (t *Tally) Spend(disruptions Disruptions, sign int) {
	for _, d := range disruptions {
		if t.queues {
			t.spent[d.budget] += sign * d.lasting
		} else {
			t.spent[d.budget] += sign * d.pods
		}
	}
}

// Bears reports whether every budget has enough left for a drain.
func (t *Tally) Bears(disruptions Disruptions) bool {
	return !slices.ContainsFunc(disruptions, t.overdraws)
}

func (t *Tally) overdraws(d disruption) bool {
	return t.spent[d.budget]+d.atOnce() > t.snap.Budgets[d.budget].Allowed
}

// Overdrawn lists the budgets that have too little left for a drain.
func (t *Tally) Overdrawn(disruptions Disruptions) []model.Blocker {
	var all []model.Blocker
	for _, d := range disruptions {
		if !t.overdraws(d) {
			continue
		}
		budget := &t.snap.Budgets[d.budget]
		b := model.Blocker{
			Reason: model.NotEnoughPdb, Object: "poddisruptionbudget/" + budget.Name,
			Detail: fmt.Sprintf("allows %s, and covers %s on this node", model.Counted(budget.Allowed, "disruption"), model.Counted(d.pods, "pod")),
			Remedy: "add replicas, or let the budget allow more",
		}
		if spent := t.spent[d.budget]; spent > 0 {
			b.Detail += fmt.Sprintf(" and %d on nodes that go", spent)
		}
		if d.atOnce() <= budget.Allowed {
			b.Remedy = "wait for the other removals to finish"
		}
		all = append(all, b)
	}
	return all
}
