package disrupt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/neap/neap/internal/contain"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/consolidate"
)

// Check asks whether the closed nodes of a move may still go. The first comes right after they are
// closed, and the final one, which counts no room on machines that are not ready, before any eviction.
//
// Call Read on each check of a batch, and then Judge on all, with a snapshot taken after the reads:
// many reads take seconds, in which the room on other nodes may go.
type Check struct {
	Move string
	// Err is why the check has no verdict.
	Err error
	// Fault, if set, is the panic for which the verdict is no.
	Fault error

	claims []string
	final  bool
	// seen are the nodes as the view has them, and shown as plans see them.
	seen, shown []*model.Node
	blockers    []model.Blocker
}

func newCheck(nodes []*Node, final bool) *Check {
	check := &Check{Move: nodes[0].Removal.Move, claims: claimsOf(nodes), final: final}
	for _, n := range nodes {
		check.seen = append(check.seen, n.Seen)
		check.shown = append(check.shown, n.Shown)
	}
	return check
}

// Read reads the nodes again. One that no plan removed goes only if it is empty.
func (c *Check) Read(ctx context.Context, cluster Cluster) {
	for i, n := range c.seen {
		fresh, err := readClosed(ctx, cluster, n)
		if err != nil {
			c.Err = err
			return
		}
		shown := *c.shown[i]
		shown.Pods = fresh.Pods
		shown.Pinned = fresh.Pinned
		c.shown[i] = &shown
		if shown.Going == "" && fresh.HasWork() {
			c.blockers = append(c.blockers, model.Blocker{Object: "node/" + n.Name, Detail: "has work now"})
		}
	}
}

var errNotClosed = errors.New("is not closed")

func readClosed(ctx context.Context, cluster Cluster, node *model.Node) (*model.Node, error) {
	fresh, err := cluster.ReadNode(ctx, node)
	if err == nil && fresh.Mark != model.Closed {
		return nil, fmt.Errorf("node %s %w", node.Name, errNotClosed)
	}
	return fresh, err
}

// Judge gives its verdict to each check whose nodes were read.
func Judge(s *model.Snapshot, checks []*Check) {
	var first, final []*Check
	for _, c := range checks {
		for _, n := range c.shown {
			if now := nodeIn(s, n.Name); c.Err == nil && (now == nil || now.State != model.Closing) {
				c.Err = fmt.Errorf("node %s has left its move", n.Name)
			}
		}
		switch {
		case c.Err != nil || c.shown[0].Going == "":
		case c.final:
			final = append(final, c)
		default:
			first = append(first, c)
		}
	}
	judge(*s, first, consolidate.Recheck)
	judge(*s, final, consolidate.Recheck)
}

// judge fills in the blockers of checks of one kind. Mostly all pass together. If not, each is
// judged after those that have passed, whose pods have first call on room and on disruption budgets.
// A move on which the planner fails is given up, and holds up no other.
func judge(s model.Snapshot, checks []*Check, recheck func(*model.Snapshot, []string) []model.Blocker) {
	if len(checks) == 0 {
		return
	}
	s.Nodes = slices.Clone(s.Nodes)
	for _, n := range s.Nodes {
		if checks[0].final && n.State == model.Upcoming {
			// Its room is not there yet. It is not unready either, which would count against the cluster's health.
			closed := *n
			closed.Mark = model.Closed
			put(&s, closed, model.Upcoming)
		}
	}
	names := make([][]string, len(checks))
	for i, c := range checks {
		for _, n := range c.shown {
			put(&s, *n, model.Closing)
			names[i] = append(names[i], n.Name)
		}
	}
	ask := func(nodes []string) (blockers []model.Blocker, fault error) {
		defer contain.Recover(&fault)
		return recheck(&s, nodes), nil
	}
	if len(checks) > 1 {
		if blockers, fault := ask(slices.Concat(names...)); len(blockers) == 0 && fault == nil {
			return
		}
	}
	for i, c := range checks {
		c.blockers, c.Fault = ask(names[i])
		if c.Fault != nil {
			c.blockers = []model.Blocker{plannerFailed(names[i][0])}
		}
		state := model.Leaving
		if len(c.blockers) > 0 {
			// Its room is not counted on, as it reopens only a moment later.
			state = model.Closing
		}
		for _, n := range c.shown {
			put(&s, *n, state)
		}
	}
}

func plannerFailed(node string) model.Blocker {
	return model.Blocker{Reason: model.PlannerFailed, Object: "node/" + node, Detail: "could not be judged, as the planner failed"}
}

func findNode(s *model.Snapshot, name string) (int, bool) {
	return slices.BinarySearchFunc(s.Nodes, name, func(n *model.Node, name string) int { return cmp.Compare(n.Name, name) })
}

func nodeIn(s *model.Snapshot, name string) *model.Node {
	if i, found := findNode(s, name); found {
		return s.Nodes[i]
	}
	return nil
}

// put replaces a node in a snapshot whose list of nodes is the caller's own.
func put(s *model.Snapshot, n model.Node, state model.NodeState) {
	i, _ := findNode(s, n.Name)
	n.Pods = keepHomes(n.Pods, s.Nodes[i].Pods)
	n.State = state
	s.Nodes[i] = &n
}

// keepHomes gives freshly read pods the homes that the snapshot had planned for them.
func keepHomes(fresh, planned []*model.Pod) []*model.Pod {
	fresh = slices.Clone(fresh)
	for i, pod := range fresh {
		if j := slices.IndexFunc(planned, func(p *model.Pod) bool { return p.Name == pod.Name }); j >= 0 && planned[j].Nominated != "" {
			fresh[i] = new(*pod)
			fresh[i].Nominated = planned[j].Nominated
		}
	}
	return fresh
}
