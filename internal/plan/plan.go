// Package plan decides what to do about a snapshot: which machines to buy, where waiting work
// goes, and which nodes to give back. It is pure, and the same snapshot always gives the same plan.
//
// The planner changes a fit.State, in trials that are kept or undone, and reads the plan off the
// state at the end. docs/planner.md describes growth, and docs/disruption.md removal.
package plan

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// Make plans for a snapshot, which it does not change.
func Make(s *model.Snapshot) *model.Plan {
	p := newPlanner(s)
	p.grow()
	if !s.GrowOnly {
		p.shrink()
	}
	if s.Destination {
		p.useFreedLimits()
	}
	p.answer()
	p.finish()
	return p.plan
}

type planner struct {
	snap   *model.Snapshot
	state  *fit.State
	plan   *model.Plan
	pools  map[string]*model.Pool
	groups map[string]*model.Group
	// launches are in the order of their buying. Those whose node is Removed were cancelled.
	launches []*launch

	// placeholders keep room, and are listed nowhere: headroom and the pods of booked requests.
	placeholders map[*model.Pod]bool
	headroom     []*model.Pod
	// ganged are the waiting pods that belong to a gang. A running pod's gang binds it no longer.
	ganged map[*model.Pod]bool
	// preemptible says that some node runs an expendable pod.
	preemptible bool
	// unmet is the waiting work that has no room so far.
	unmet []shortfall
	// roomless are the waiting expendable pods for which growth has found no room.
	roomless []*batch

	// onSale is made on first use, as most plans buy nothing.
	onSale *shop
}

// launch is a machine that the plan buys.
type launch struct {
	node   *fit.Node
	offer  *offer
	reason model.Reason
	move   int
	// dearest, if positive, is the most that an alternative may cost.
	dearest float64
}

func newPlanner(s *model.Snapshot) *planner {
	p := &planner{
		snap: s, state: fit.New(s),
		plan: &model.Plan{
			Launch: []model.Launch{}, Place: []model.Placement{}, Remove: []model.Removal{},
			Keep: []model.Keep{}, Unschedulable: []model.Unschedulable{}, Warnings: []model.Warning{},
		},
		pools: make(map[string]*model.Pool, len(s.Pools)), groups: make(map[string]*model.Group, len(s.Groups)),
		placeholders: map[*model.Pod]bool{}, ganged: map[*model.Pod]bool{},
	}
	p.state.LookAhead()
	p.state.Heed()
	p.preemptible = slices.ContainsFunc(p.state.Classes(), func(c *fit.Class) bool { return p.snap.Expendable(c.Shape) })
	for _, pool := range s.Pools {
		p.pools[pool.Name] = pool
		p.headroom = append(p.headroom, headroomPods(s, pool)...)
	}
	for _, group := range s.Groups {
		p.groups[group.Name] = group
	}
	// The shop reads the dimensions and label keys of all classes, so all must be known before it opens.
	meet := func(pods []*model.Pod, placeholder bool) {
		for _, pod := range pods {
			p.state.Class(pod.Shape)
			if placeholder {
				p.placeholders[pod] = true
			}
		}
	}
	meet(s.Pending, false)
	meet(p.headroom, true)
	for _, request := range s.Requests {
		meet(request.Pods, request.Booked)
	}
	for _, daemon := range s.Daemons {
		p.state.Class(daemon)
	}
	return p
}

func (p *planner) placeholder(pod *model.Pod) bool { return p.placeholders[pod] }

// needsHome reports whether a pod must be placed again when its node goes.
func (p *planner) needsHome(pod *model.Pod) bool { return p.placeholder(pod) || p.snap.NeedsHome(pod) }

func onItsWayOut(node *model.Node) bool {
	return node.State == model.Closing || node.State == model.Leaving
}

// vacate takes a node out of the state, and returns the pods that need another. Limits still count it.
func (p *planner) vacate(n *fit.Node) []*model.Pod {
	var pods []*model.Pod
	for _, r := range n.Residents {
		if r.Arrival > 0 || p.needsHome(r.Pod) {
			p.state.Displace(r)
			pods = append(pods, r.Pod)
		}
	}
	p.state.RemoveNode(n)
	return pods
}

// finish reads the launches, placements and costs off the state.
func (p *planner) finish() {
	for _, n := range p.state.Nodes() {
		if n.Source == nil {
			break
		}
		for _, r := range n.Residents {
			if r.Arrival > 0 && !p.placeholder(r.Pod) {
				p.plan.Place = append(p.plan.Place, model.Placement{Pod: r.Pod.Name, Node: n.Name})
			}
		}
		if n.Pool != "" {
			p.plan.Cost.Before += n.Price
		}
		if n.Pool != "" && (!n.Removed || p.snap.GrowOnly) {
			p.plan.Cost.After += n.Price
		}
	}
	slices.SortFunc(p.plan.Place, func(a, b model.Placement) int { return cmp.Compare(a.Pod, b.Pod) })
	slices.SortFunc(p.plan.Unschedulable, func(a, b model.Unschedulable) int { return cmp.Compare(a.Pod, b.Pod) })
	p.listLaunches()
	p.warn()
	if !p.snap.GrowOnly && !p.snap.Unbounded {
		// The quick bound will do unless it is far below what the plan arrives at.
		p.plan.Cost.LowerBound = p.bound(p.running(), 0.96*p.plan.Cost.After)
	}
}

func (p *planner) listLaunches() {
	p.launches = slices.DeleteFunc(p.launches, func(l *launch) bool { return l.node.Removed })
	launches := p.launches
	if len(launches) == 0 {
		return
	}
	alternatives := p.alternatives(launches)
	numbers := map[string]int{}
	p.plan.Launch = make([]model.Launch, len(launches))
	for i, l := range launches {
		n := l.node
		for n.Name == "" || p.state.Node(n.Name) != nil {
			numbers[n.Pool]++
			n.Name = n.Pool + "-" + strconv.Itoa(numbers[n.Pool])
		}
		out := model.Launch{
			Name: n.Name, Pool: n.Pool, Key: n.Key(), Price: n.Price, Pods: make([]string, 0, len(n.Residents)),
			Alternatives: alternatives[i], Reason: l.reason, Move: l.move,
		}
		wanted := false
		for _, r := range n.Residents {
			if r.Arrival == 0 || p.placeholder(r.Pod) {
				continue
			}
			out.Pods = append(out.Pods, r.Pod.Name)
			wanted = wanted || !p.snap.Expendable(r.Pod.Shape)
			if gang := r.Pod.Shape.Gang; gang != "" && p.ganged[r.Pod] && !slices.Contains(out.Gangs, gang) {
				out.Gangs = append(out.Gangs, gang)
			}
		}
		if !wanted && out.Reason == "" {
			out.Reason = model.ForHeadroom
		}
		slices.Sort(out.Pods)
		slices.Sort(out.Gangs)
		p.plan.Launch[i] = out
		p.plan.Cost.After += n.Price
	}
}
