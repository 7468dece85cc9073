package plan

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/consolidate"
)

// ErrUnknown says that a snapshot has no node or pod of the name that was asked about.
var ErrUnknown = errors.New("not found")

// WhyNode says why a node stays or goes. The plan must be the snapshot's, and list the node.
func WhyNode(s *model.Snapshot, p *model.Plan, name string) (model.Explanation, error) {
	node := s.Node(name)
	if node == nil {
		return model.Explanation{}, fmt.Errorf("node %s: %w", name, ErrUnknown)
	}
	e := model.Explanation{Subject: "node/" + name, Blockers: []model.Blocker{}, HourlyCost: node.Price, Estimated: node.Unpriced}
	listed := explainNode(s, p, node, &e)
	if !listed {
		return e, fmt.Errorf("node %s is not in the plan: %w", name, ErrUnknown)
	}
	return e, nil
}

func explainNode(s *model.Snapshot, p *model.Plan, node *model.Node, e *model.Explanation) bool {
	if r := removalOf(p, node.Name); r != nil {
		e.Reason = r.Reason
		e.Summary = removalSummary(p, r)
		e.Blockers = append(e.Blockers, r.Overrides...)
		if r.Move == 0 {
			e.Reason = model.CurrentlyBeingDeleted
		}
		return true
	}
	k := keepOf(p, node.Name)
	if k == nil {
		return false
	}
	e.Reason = k.Reason
	e.NextCheck = k.NextCheck
	e.Blockers = append(e.Blockers, k.Blockers...)
	first := &e.Blockers[0]
	e.Summary = fmt.Sprintf("It stays, because %s %s.", first.Object, first.Detail)
	if node.Due != "" {
		e.Summary = fmt.Sprintf("It is %s, but stays, because %s %s.", node.Due, first.Object, first.Detail)
	}
	if slices.Contains(p.Close, node.Name) {
		e.Summary += " It takes no new work meanwhile."
	} else if slices.Contains(p.Discourage, node.Name) && s.SteersMoves {
		e.Summary += " It is not needed, and gets new work only if no other node has room."
	}
	if first.Reason == model.NoPlaceToMovePods {
		first.Detail += othersFor(s, node, strings.TrimPrefix(first.Object, "pod/"))
	}
	return true
}

func removalSummary(p *model.Plan, r *model.Removal) string {
	if r.Move == 0 {
		return fmt.Sprintf("It is on its way out already (%s).", r.Reason)
	}
	summary := fmt.Sprintf("It is to be removed (%s)", r.Reason)
	others := -1
	for _, other := range p.Remove {
		if other.Move == r.Move {
			others++
		}
	}
	if others > 0 {
		summary += " with " + model.Counted(others, "other node")
	}
	machines := 0
	price := 0.0
	for _, l := range p.Launch {
		if l.Move == r.Move {
			machines++
			price += l.Price
		}
	}
	if machines > 0 {
		summary += fmt.Sprintf(", in exchange for %s at %.4f an hour", model.Counted(machines, "new machine"), price)
	}
	if len(r.Overrides) > 0 {
		summary += ", despite " + model.Counted(len(r.Overrides), "protection")
	}
	return summary + "."
}

// othersFor says what the other nodes have against one pod of a node, commonest first.
func othersFor(s *model.Snapshot, node *model.Node, name string) string {
	i := slices.IndexFunc(node.Pods, func(pod *model.Pod) bool { return pod.Name == name })
	if i < 0 || len(s.Nodes) == 1 {
		return ""
	}
	state := fit.New(s)
	state.ApplyOwnRules()
	own := state.Node(node.Name)
	state.Moves.Evict(slices.Clone(own.Residents), func(*fit.Node) fit.Strictness { return fit.Strict })
	state.RemoveNode(own)
	class := state.ClassOf(node.Pods[i])
	verdicts := map[string]int{}
	for _, n := range state.Nodes() {
		if n.Removed {
			continue
		}
		if refusal := state.Check(class, n); !refusal.OK() {
			verdicts[refusal.String()]++
		} else if consolidate.RunsOnlyJobs(s, n.Source) {
			verdicts["runs only jobs, and is to empty as they end"]++
		} else {
			verdicts["has room that other work needs"]++
		}
	}
	parts := slices.SortedFunc(maps.Keys(verdicts), func(a, b string) int { return cmp.Or(verdicts[b]-verdicts[a], cmp.Compare(a, b)) })
	for i, verdict := range parts {
		parts[i] = fmt.Sprintf("%s: %s", verdict, model.Counted(verdicts[verdict], "node"))
	}
	return " (" + strings.Join(parts, "; ") + ")"
}

// removalOf returns the plan's removal of a node, or nil.
func removalOf(p *model.Plan, node string) *model.Removal {
	if i := slices.IndexFunc(p.Remove, func(r model.Removal) bool { return r.Node == node }); i >= 0 {
		return &p.Remove[i]
	}
	return nil
}

// keepOf returns the plan's reasons for keeping a node, or nil.
func keepOf(p *model.Plan, node string) *model.Keep {
	if i := slices.IndexFunc(p.Keep, func(k model.Keep) bool { return k.Node == node }); i >= 0 {
		return &p.Keep[i]
	}
	return nil
}
