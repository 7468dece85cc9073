package plan

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/neap/neap/internal/model"
)

// unit is work that is decided at one go when not everything can run: a gang, or all the other
// pods of one priority.
type unit struct {
	pods     []*model.Pod
	priority int32
	gang     string
}

// demand is the snapshot's waiting work, by what may be done for it.
type demand struct {
	// units may buy machines. They are in the order in which they are served.
	units      []*unit
	booked     []*model.Pod
	checks     []*model.CapacityRequest
	expendable []*model.Pod
}

// grow finds room for waiting work, for the pods of nodes on their way out, and for floors and headroom.
func (p *planner) grow() {
	d := p.readDemand()
	p.reopen(d)
	p.reopenIdle(d)
	d.units = append(d.units, p.unitsOf(p.dropGoing())...)
	d.sort()

	p.fillGroups()
	p.placeExisting(d.booked)
	p.unmet = p.serve(d.units)
	p.buyAhead()
	p.keepHeadroom()
	p.fillPools()
	// A spot group may have had to wait for its pool's on-demand floor.
	p.fillGroups()
	p.checkRequests(d.checks)
	p.placeExpendable(d.expendable)
}

// useFreedLimits serves again the work that found no room, once removals have given back what they took of limits.
func (p *planner) useFreedLimits() {
	if len(p.unmet) == 0 || len(p.plan.Remove) == 0 {
		return
	}
	var d demand
	for _, left := range p.unmet {
		if left.gang != "" {
			d.units = append(d.units, left.unit)
		} else {
			placed := func(pod *model.Pod) bool { return left.causes[pod].Reason == "" }
			d.units = append(d.units, p.unitsOf(slices.DeleteFunc(slices.Clone(left.pods), placed))...)
		}
	}
	d.sort()
	p.unmet = p.serve(d.units)
}

// answer says why work stays without room, and what became of capacity requests.
func (p *planner) answer() {
	for _, left := range p.unmet {
		p.report(left)
	}
	p.answerRequests()
}

func (d *demand) sort() {
	// At one priority gangs go first, as they are the harder to fit.
	slices.SortStableFunc(d.units, func(a, b *unit) int {
		return cmp.Or(cmp.Compare(b.priority, a.priority), min(len(b.gang), 1)-min(len(a.gang), 1))
	})
}

func (p *planner) readDemand() *demand {
	d := &demand{}
	due := func(pod *model.Pod) bool { return p.snap.Destination || !pod.NotBefore.After(p.snap.Now) }
	loose := make([]*model.Pod, 0, len(p.snap.Pending))
	var gangs []*unit
	byName := map[string]*unit{}
	join := func(name string, pod *model.Pod) {
		u := byName[name]
		if u == nil {
			u = &unit{gang: name, priority: pod.Shape.Priority}
			byName[name] = u
			gangs = append(gangs, u)
		}
		u.pods = append(u.pods, pod)
		u.priority = max(u.priority, pod.Shape.Priority)
		p.ganged[pod] = true
	}
	for _, pod := range p.snap.Pending {
		switch {
		case !pod.IsWork():
		case pod.Shape.Gang != "":
			join(pod.Shape.Gang, pod)
		case !due(pod):
		case barred(pod) != nil:
			p.refuse(pod, *barred(pod))
		case p.awaitsVictims(pod):
			p.refuse(pod, model.Blocker{
				Reason: model.AwaitingPreemption, Detail: "will run on " + pod.Nominated + " once the pods that are ending there are gone",
			})
		case p.snap.Expendable(pod.Shape):
			d.expendable = append(d.expendable, pod)
		default:
			loose = append(loose, pod)
		}
	}
	for i := range p.snap.Requests {
		switch request := &p.snap.Requests[i]; {
		case request.Booked:
			d.booked = append(d.booked, request.Pods...)
		case request.CheckOnly:
			d.checks = append(d.checks, request)
		default:
			for _, pod := range request.Pods {
				join(request.Name, pod)
			}
		}
	}
	for _, u := range gangs {
		switch at := slices.IndexFunc(u.pods, func(pod *model.Pod) bool { return barred(pod) != nil }); {
		case !slices.ContainsFunc(u.pods, due):
		case at >= 0:
			p.refuseGang(u, map[*model.Pod]model.Blocker{u.pods[at]: *barred(u.pods[at])})
		case u.priority < p.snap.Settings.ExpendableBelow:
			d.expendable = append(d.expendable, u.pods...)
		default:
			d.units = append(d.units, u)
		}
	}
	d.units = append(d.units, p.unitsOf(loose)...)
	d.sort()
	return d
}

// unitsOf makes a unit of the pods of each priority.
func (p *planner) unitsOf(pods []*model.Pod) []*unit {
	var units []*unit
	byPriority := map[int32]*unit{}
	for _, pod := range pods {
		u := byPriority[pod.Shape.Priority]
		if u == nil {
			u = &unit{priority: pod.Shape.Priority}
			byPriority[u.priority] = u
			units = append(units, u)
		}
		u.pods = append(u.pods, pod)
	}
	return units
}

func podsOf(units []*unit) []*model.Pod {
	runs := make([][]*model.Pod, len(units))
	for i, u := range units {
		runs[i] = u.pods
	}
	return slices.Concat(runs...)
}

// dropGoing takes out the nodes on their way out that are not reopened, and returns their pods that may buy a machine.
func (p *planner) dropGoing() []*model.Pod {
	var pods []*model.Pod
	for _, n := range p.state.Nodes() {
		if !onItsWayOut(n.Source) || !n.Closed {
			continue
		}
		for _, pod := range p.vacate(n) {
			if blocker := barred(pod); blocker != nil {
				p.refuse(pod, *blocker)
			} else {
				pods = append(pods, pod)
			}
		}
	}
	return pods
}

// shortfall is a unit and its pods that found no room. If it is a gang, none of it was placed.
type shortfall struct {
	*unit
	causes map[*model.Pod]model.Blocker
}

// serve places the units. Packing them together is cheapest, so it finds the longest run of them,
// from the first, that limits leave whole, and serves the rest one by one.
func (p *planner) serve(units []*unit) []shortfall {
	var short []shortfall
	alone := len(units) == 1
	together := func(units []*unit, keep bool) bool {
		met := false
		p.state.Try(func() bool {
			left := p.home(podsOf(units))
			met = !slices.ContainsFunc(left, func(pod *model.Pod) bool { return p.ganged[pod] }) &&
				(alone || !slices.ContainsFunc(p.batches(left), func(b *batch) bool { return p.limited(b.class) }))
			if met && keep && len(left) > 0 {
				short = append(short, shortfall{&unit{pods: left}, p.explain(left)})
			}
			return met && keep
		})
		return met
	}
	if len(units) == 0 || together(units, true) {
		return short
	}
	// A gang with a pod that nothing on offer can hold must not end the run.
	var hopeless []*unit
	units = slices.DeleteFunc(slices.Clone(units), func(u *unit) bool {
		if u.gang != "" && slices.ContainsFunc(u.pods, func(pod *model.Pod) bool { return math.IsInf(p.share(p.state.ClassOf(pod)), 1) }) {
			hopeless = append(hopeless, u)
			return true
		}
		return false
	})
	whole := sort.Search(len(units), func(last int) bool { return !together(units[:last+1], false) })
	if whole > 0 {
		together(units[:whole], true)
	}
	return append(short, p.serveInTurn(slices.Concat(units[whole:], hopeless))...)
}

// serveInTurn serves units one by one. Pods get a second turn if what they need may have come after
// them: a pod that draws them, or the on-demand nodes that a pool must have before it buys spot.
func (p *planner) serveInTurn(units []*unit) []shortfall {
	var short []shortfall
	floored := slices.ContainsFunc(p.snap.Pools, func(pool *model.Pool) bool { return pool.OnDemandFloor > 0 })
	for i, turns := 0, len(units); i < len(units); i++ {
		u := units[i]
		p.state.Try(func() bool {
			left := p.home(u.pods)
			switch again := i < turns-1 && slices.ContainsFunc(left, func(pod *model.Pod) bool { return floored || len(pod.Shape.Affinity) > 0 }); {
			case again && u.gang != "":
				units = append(units, u)
			case again:
				units = append(units, &unit{pods: left})
			case len(left) > 0:
				short = append(short, shortfall{u, p.explain(left)})
			}
			return u.gang == "" || len(left) == 0
		})
	}
	return short
}

// home is rehome for waiting work.
func (p *planner) home(pods []*model.Pod) []*model.Pod {
	// Machines that floors will buy later may open new domains, so with those to come, spreads count them from the start.
	if !p.belowFloor() {
		if p.housedAsWished(pods) || p.recall(pods) {
			return nil
		}
	}
	return p.strandedFirst(pods, p.buyByLifetime, func() {})
}

// strandedFirst has place find nodes for pods, and returns those that are left. The first pod of a set that is
// drawn to itself decides where the rest must go, and some may be unable to. Those then get to go first.
// undo takes back what place has changed outside the state.
func (p *planner) strandedFirst(pods []*model.Pod, place func([]*model.Pod) []*model.Pod, undo func()) (left []*model.Pod) {
	drawn := func(pod *model.Pod) bool {
		return slices.ContainsFunc(pod.Shape.Affinity, func(rule model.PodRule) bool { return !rule.Soft })
	}
	if !slices.ContainsFunc(pods, drawn) {
		return place(pods)
	}
	var stranded []*model.Pod
	if p.state.Try(func() bool {
		left = place(pods)
		stranded = slices.DeleteFunc(slices.Clone(left), func(pod *model.Pod) bool { return !drawn(pod) })
		return len(stranded) == 0 || len(left) == len(pods)
	}) {
		return left
	}
	undo()
	early := make(map[*model.Pod]bool, len(stranded))
	for _, pod := range stranded {
		early[pod] = true
	}
	before := len(left)
	if p.state.Try(func() bool {
		left = place(stranded)
		if len(left) < len(stranded) {
			left = append(left, place(slices.DeleteFunc(slices.Clone(pods), func(pod *model.Pod) bool { return early[pod] }))...)
			return len(left) < before
		}
		return false
	}) {
		return left
	}
	undo()
	return place(pods)
}

// rehome places pods on the nodes that there are, or else on the cheapest new ones.
func (p *planner) rehome(pods []*model.Pod, t terms) (bought []*launch, left []*model.Pod) {
	if p.housedAsWished(pods) {
		return nil, nil
	}
	t.useRoom = true
	return p.buy(pods, t)
}

// housedAsWished places all the pods on the nodes that there are, with no soft rule relaxed by Neap's choice, or else changes nothing.
func (p *planner) housedAsWished(pods []*model.Pod) (housed bool) {
	if len(p.state.Nodes()) == 0 {
		return len(pods) == 0
	}
	p.wishesOf(pods).insisting(func() {
		housed = p.state.Try(func() bool { return len(p.placeExisting(pods)) == 0 })
	})
	return housed
}

// checkRequests answers the requests that may only use the room that there is.
func (p *planner) checkRequests(requests []*model.CapacityRequest) {
	for _, request := range requests {
		answer := model.RequestAnswer{Request: request.Name}
		answer.Met = p.state.Try(func() bool {
			for _, l := range p.launches {
				p.state.SetClosed(l.node, true)
			}
			left := p.placeExisting(request.Pods)
			for _, l := range p.launches {
				p.state.SetClosed(l.node, false)
			}
			if len(left) > 0 {
				answer.Detail = "there is no room for " + model.Counted(len(left), "pod") + " of its " + model.Counted(len(request.Pods), "pod")
			}
			return len(left) == 0
		})
		p.plan.Requests = append(p.plan.Requests, answer)
	}
}

// answerRequests says yes to the requests that have not been answered by now.
func (p *planner) answerRequests() {
	for _, request := range p.snap.Requests {
		answered := slices.ContainsFunc(p.plan.Requests, func(a model.RequestAnswer) bool { return a.Request == request.Name })
		if !request.Booked && !answered {
			p.plan.Requests = append(p.plan.Requests, model.RequestAnswer{Request: request.Name, Met: true})
		}
	}
	slices.SortFunc(p.plan.Requests, func(a, b model.RequestAnswer) int { return cmp.Compare(a.Request, b.Request) })
}

// placeExpendable gives what room is left to pods that buy none.
func (p *planner) placeExpendable(pods []*model.Pod) {
	// What preemption frees is not theirs to take.
	for _, n := range p.state.Nodes() {
		if len(pods) > 0 && !n.Closed && p.preempts(n) {
			p.state.SetClosed(n, true)
			defer p.state.SetClosed(n, false)
		}
	}
	var roomless []*model.Pod
	for len(pods) > 0 {
		// The members of a gang are next to each other.
		gang := pods[0].Shape.Gang
		end := 1
		for end < len(pods) && pods[end].Shape.Gang == gang {
			end++
		}
		left := pods[:end]
		p.state.Try(func() bool {
			if rest := p.placeExisting(left); gang == "" || len(rest) == 0 {
				left = rest
				return true
			}
			return false
		})
		for _, pod := range left {
			p.refuse(pod, p.tooLowly(pod.Shape))
		}
		roomless = append(roomless, left...)
		pods = pods[end:]
	}
	p.roomless = p.batches(roomless)
}
