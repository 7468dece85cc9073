package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/model"
)

// patience is how many ready nodes may fail to take a pod before Neap stops buying for it.
const patience = 3

// demand is the work that waits.
type demand struct {
	waiters map[string]*waiter
	round   int
	// first and last are when work that no plan has seen arrived.
	first, last time.Time
	// unschedulable is what the latest plan could not place.
	unschedulable []model.Unschedulable
	answers       map[string]*answer
	// homes is where the running pods of nodes on their way out are planned to go.
	homes map[string]*claim
}

// waiter is a pending pod, or a pod of a capacity request.
type waiter struct {
	// pod is nil for one that only a stored claim has named so far.
	pod   *model.Pod
	round int
	// claim is the latest machine that the pod was planned for.
	claim *claim
	// admitted is the latest instance whose earmark it was let past.
	admitted string
	// misses counts the earlier machines that became ready and did not take it.
	misses int
	// told is the latest reason, given in an event, for which it cannot run.
	told model.Reason
}

// answer is the latest that was sent to a capacity request.
type answer struct {
	gate
	met bool
}

func (e *Engine) observeDemand() {
	d := &e.demand
	view := &e.fleet.view
	d.round++
	for _, pod := range view.Pending {
		e.await(pod)
	}
	for _, request := range view.Requests {
		for _, pod := range request.Pods {
			e.await(pod)
		}
	}
	if view.Stale == nil {
		maps.DeleteFunc(d.waiters, func(_ string, w *waiter) bool { return w.round != d.round })
		maps.DeleteFunc(d.answers, func(name string, _ *answer) bool {
			return !slices.ContainsFunc(view.Requests, func(r model.CapacityRequest) bool { return r.Name == name })
		})
	}
}

func (e *Engine) await(pod *model.Pod) {
	d := &e.demand
	w := d.waiters[pod.Name]
	if w == nil || w.pod != nil && w.pod.UID != pod.UID {
		w = &waiter{}
		d.waiters[pod.Name] = w
	}
	if w.pod == nil || w.pod.Refused != nil && pod.Refused == nil {
		d.last = e.now
		if d.first.IsZero() {
			d.first = e.now
		}
	}
	w.pod = pod
	w.round = d.round
}

// batchCloses is when the work that has arrived is to be planned, or zero if there is none.
func (e *Engine) batchCloses() time.Time {
	d := &e.demand
	if d.first.IsZero() {
		return time.Time{}
	}
	return earliest(d.last.Add(e.timers.BatchIdle), d.first.Add(e.timers.BatchMax))
}

// earliest takes the zero time for never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// withIntent returns the pods with what the engine remembers of them: the machine that each is
// planned for, which keeps later plans from shuffling them, or why nothing may be bought for it.
func (e *Engine) withIntent(pods []*model.Pod) []*model.Pod {
	out := slices.Clone(pods)
	for i, pod := range pods {
		w := e.demand.waiters[pod.Name]
		if w == nil || pod.Refused != nil {
			continue
		}
		nominated := pod.Nominated
		refused := e.backoffs.gangs.active(pod.Shape.Gang, e.now)
		switch c := w.claim; {
		case c == nil:
		case c.coming():
			nominated = e.show(c).Name
		case nominated == "" && !c.readyAt.IsZero() && !e.past(c.readyAt, e.timers.Settle) && w.misses < patience-1:
			// The scheduler may still be placing pods that were not steered.
			nominated = c.Status.Node
		case w.misses >= patience-1 && !c.readyAt.IsZero() && !crowded(c.node, pod):
			pause := min(e.timers.Backoff<<min(w.misses-(patience-1), 16), e.timers.BackoffMax)
			if until := c.readyAt.Add(pause); e.now.Before(until) {
				refused = &model.Blocker{
					Reason: model.NewNodesNotTaken, Object: c.object(),
					Detail: fmt.Sprintf("is the last of %d nodes in a row that were bought for the pod and did not take it; no more before %s", w.misses+1, until.UTC().Format(time.TimeOnly+" MST")),
					Remedy: "compare the new nodes' taints, labels and allocatable with what the pod needs",
				}
			}
		}
		if nominated != pod.Nominated || refused != nil {
			out[i] = new(*pod)
			out[i].Nominated, out[i].Refused = nominated, refused
		}
	}
	return out
}

// withHomes does the same for the pods that are to be evicted.
func (e *Engine) withHomes(nodes []*model.Node) []*model.Node {
	if len(e.demand.homes) == 0 {
		return nodes
	}
	nodes = slices.Clone(nodes)
	homes := map[string]*claim{}
	for i, n := range nodes {
		if n.State != model.Closing && n.State != model.Leaving {
			continue
		}
		nodes[i] = new(*n)
		nodes[i].Pods = slices.Clone(n.Pods)
		for j, pod := range n.Pods {
			if c := e.demand.homes[pod.Name]; c != nil && (c.coming() || c.is(v1alpha1.Ready)) {
				homes[pod.Name] = c
				nodes[i].Pods[j] = new(*pod)
				nodes[i].Pods[j].Nominated = e.show(c).Name
			}
		}
	}
	e.demand.homes = homes
	return nodes
}

// intend notes that a pod is planned for a claim.
func (e *Engine) intend(name string, c *claim) {
	w := e.demand.waiters[name]
	if w == nil {
		e.demand.homes[name] = c
	}
	if !c.coming() {
		return
	}
	c.Status.Pods = append(c.Status.Pods, name)
	c.admitted = false
	if w == nil || w.pod == nil || w.claim == c {
		return
	}
	if before := w.claim; before != nil && before.up() && !crowded(before.node, w.pod) {
		w.misses++
	}
	w.claim = c
	w.told = ""
	e.record(Event{
		Kind: TriggeredScaleUp, Object: "pod/" + name, UID: w.pod.UID, Pool: c.Spec.Pool,
		Message: fmt.Sprintf("%s is coming for it: %s", c.object(), c.machine()),
	})
}

// crowded reports whether other work took the room that the node had for the pod, which is no
// fault of the node's.
func crowded(n *model.Node, pod *model.Pod) bool {
	if n == nil {
		return false
	}
	daemons := model.Resources{}
	all := model.Resources{}
	for _, p := range n.Pods {
		all.Add(p.Shape.Requests, 1)
		if p.Shape.Daemon {
			daemons.Add(p.Shape.Requests, 1)
		}
	}
	full := int64(len(n.Pods)) >= n.Allocatable.Supply(model.Pods)
	for name, amount := range pod.Shape.Requests {
		supply := n.Allocatable.Supply(name)
		if daemons[name]+amount > supply {
			return false
		}
		full = full || all[name]+amount > supply
	}
	return full
}

func (e *Engine) tellUnschedulable(pods []model.Unschedulable) {
	e.demand.unschedulable = pods
	var news []model.Unschedulable
	for _, u := range pods {
		w := e.demand.waiters[u.Pod]
		if w == nil || w.pod == nil || w.told == u.Reason {
			continue
		}
		w.told = u.Reason
		news = append(news, u)
		message := u.Detail
		if u.Remedy != "" {
			message += "; " + u.Remedy
		}
		e.record(Event{Kind: NotTriggerScaleUp, Object: "pod/" + u.Pod, UID: w.pod.UID, Reason: u.Reason, Message: message})
	}
	if len(news) > 0 {
		e.log.Warn("nothing is bought for some pods", "pods", len(news), "first", news[0].Pod, "reason", news[0].Reason, "detail", news[0].Detail)
	}
}

// answerRequests tells each capacity request its outcome. One that is met hears so only once
// all its room is on ready nodes.
func (e *Engine) answerRequests(d *decision) {
	if len(d.plan.Requests) == 0 {
		return
	}
	waits := map[string]bool{}
	for _, launch := range d.plan.Launch {
		for _, pod := range launch.Pods {
			waits[pod] = true
		}
	}
	for _, place := range d.plan.Place {
		c := e.claimNamed(place.Node)
		waits[place.Pod] = c != nil && !c.is(v1alpha1.Ready) || e.fleet.byName[place.Node] == nil
	}
	for _, outcome := range d.plan.Requests {
		if outcome.Met && slices.ContainsFunc(requestPods(d.snapshot, outcome.Request), func(p *model.Pod) bool { return waits[p.Name] }) {
			continue
		}
		a := e.demand.answers[outcome.Request]
		if a == nil {
			a = &answer{}
			e.demand.answers[outcome.Request] = a
		}
		if a.busy || a.met == outcome.Met && !a.open(e.now) {
			continue
		}
		a.met = outcome.Met
		a.next = e.now.Add(e.timers.Refresh)
		e.log.Info("answering a capacity request", "request", outcome.Request, "met", outcome.Met, "detail", outcome.Detail)
		cluster := e.opts.Cluster
		e.do(&a.gate, "cluster.Answer", outcome.Request, e.fenced(func(ctx context.Context) error {
			return unless(cluster.(adapter.Answerer).Answer(ctx, outcome), ErrGone)
		}), func(error) {})
	}
}

func requestPods(s *model.Snapshot, name string) []*model.Pod {
	for _, r := range s.Requests {
		if r.Name == name {
			return r.Pods
		}
	}
	return nil
}
