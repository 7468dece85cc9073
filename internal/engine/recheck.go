package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan"
)

// mostChecks bounds the moves in one effect, so that it ends well within the time for a call.
const mostChecks = 100

// check asks whether the closed nodes of a move may still go. The first comes right after they are
// closed, and the final one, which counts no room on machines that are not ready, before any eviction.
type check struct {
	move   *move
	claims []*claim
	final  bool
	// seen are the nodes as the view has them, and shown as plans see them.
	seen, shown []*model.Node

	err      error
	blockers []model.Blocker
}

func (e *Engine) newCheck(m *move, final bool) *check {
	ch := e.reading(m.closing)
	ch.move, ch.final = m, final
	return ch
}

func (e *Engine) reading(claims []*claim) *check {
	ch := &check{claims: claims}
	for _, c := range claims {
		ch.seen, ch.shown = append(ch.seen, c.node), append(ch.shown, e.show(c))
	}
	return ch
}

func (e *Engine) recheck(checks []*check) {
	if len(checks) == 0 {
		return
	}
	checks = checks[:min(len(checks), mostChecks)]
	cluster := e.opts.Cluster
	e.do(&e.rechecking, "cluster.ReadNode", "cluster", func(ctx context.Context) error {
		for _, ch := range checks {
			ch.err = ch.read(ctx, cluster)
		}
		return nil
	}, func(error) { e.weighChecks(checks) })
}

// weighChecks takes its snapshot only once the nodes are read. Many reads take seconds, in which
// the room on other nodes may go.
func (e *Engine) weighChecks(checks []*check) {
	e.observe()
	checks = slices.DeleteFunc(checks, func(ch *check) bool {
		return !slices.Equal(ch.claims, e.closingOf(ch.move.id)) || slices.ContainsFunc(ch.shown, func(n *model.Node) bool { return e.fleet.byName[n.Name] == nil })
	})
	s := e.snapshot()
	e.do(&e.rechecking, "plan.recheck", "cluster", func(context.Context) (err error) {
		defer recoverInto(&err)
		var first, final []*check
		for _, ch := range checks {
			switch {
			case ch.err != nil || ch.shown[0].Going == "":
			case ch.final:
				final = append(final, ch)
			default:
				first = append(first, ch)
			}
		}
		judge(*s, first)
		judge(*s, final)
		return nil
	}, func(err error) {
		for _, ch := range checks {
			switch m := ch.move; {
			case err != nil || !slices.Equal(ch.claims, e.closingOf(m.id)):
			case ch.err != nil:
				m.retry = e.now.Add(e.timers.Retry)
				e.log.Warn("could not check a closed node", "object", ch.claims[0].object(), "error", ch.err)
			case len(ch.blockers) > 0:
				e.abandon(m.id, e.timers.Settle, describe(ch.blockers))
			case ch.final && e.distrust() == nil:
				e.beginEvictions(ch.claims)
			default:
				m.vetted = true
			}
		}
	})
}

// read reads the nodes again, past every cache. One that no plan removed goes only if it is empty.
func (ch *check) read(ctx context.Context, cluster Cluster) error {
	for i, n := range ch.seen {
		fresh, err := cluster.ReadNode(ctx, n)
		if err != nil {
			return err
		}
		if fresh.Mark != model.Closed {
			return fmt.Errorf("node %s is not closed", n.Name)
		}
		shown := *ch.shown[i]
		shown.Pods, shown.Pinned, ch.shown[i] = fresh.Pods, fresh.Pinned, &shown
		if shown.Going == "" && hasWork(fresh) {
			ch.blockers = append(ch.blockers, model.Blocker{Object: "node/" + n.Name, Detail: "has work now"})
		}
	}
	return nil
}

// judge fills in the blockers of checks of one kind. Mostly all pass together. If not, each is
// judged after those that have passed, whose pods have first call on room and on disruption budgets.
func judge(s model.Snapshot, checks []*check) {
	if len(checks) == 0 {
		return
	}
	s.Nodes = slices.Clone(s.Nodes)
	for _, n := range s.Nodes {
		if checks[0].final && n.State == model.Upcoming {
			put(s.Nodes, *n, model.Unready)
		}
	}
	names := make([][]string, len(checks))
	for i, ch := range checks {
		for _, n := range ch.shown {
			put(s.Nodes, *n, model.Closing)
			names[i] = append(names[i], n.Name)
		}
	}
	if len(checks) > 1 && len(plan.Recheck(&s, slices.Concat(names...))) == 0 {
		return
	}
	for i, ch := range checks {
		state := model.Leaving
		if ch.blockers = plan.Recheck(&s, names[i]); len(ch.blockers) > 0 {
			// Its room is not counted on, as it reopens only a moment later.
			state = model.Closing
		}
		for _, n := range ch.shown {
			put(s.Nodes, *n, state)
		}
	}
}

// put replaces a node in a sorted list that is the caller's own.
func put(nodes []*model.Node, n model.Node, state model.NodeState) {
	i, _ := slices.BinarySearchFunc(nodes, n.Name, func(n *model.Node, name string) int { return cmp.Compare(n.Name, name) })
	n.Pods = keepHomes(n.Pods, nodes[i].Pods)
	n.State, nodes[i] = state, &n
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
