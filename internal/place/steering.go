package place

import (
	"slices"
	"time"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/protect"
)

// Steered reports whether the pods of a node that goes to save money are guided to their planned homes.
// They are not where pools surge, as a pod and its successor then need room at the same time.
func Steered(canSteer bool, rules *model.Disruption, reason model.Reason) bool {
	return canSteer && reason == model.Underutilized && !rules.Surge
}

// Steering is one step of a steered drain: some pods that may be evicted now, and the node that has room for them all.
type Steering struct {
	Node string
	Pods []*model.Pod
	// Rivals are the nodes on which the scheduler could put one of the pods, and should not.
	Rivals []string
	// Homes is where each pod of the draining nodes is now meant to go.
	Homes map[string]string
	// Deferred has the UIDs of the due pods that must wait for a later wave, lest they or others be left worse off.
	Deferred map[string]bool
}

// Takes reports whether a pod is among the step's.
func (st *Steering) Takes(pod *model.Pod) bool {
	return slices.ContainsFunc(st.Pods, func(moved *model.Pod) bool { return moved.UID == pod.UID })
}

// Drains are the nodes from which pods are being evicted.
type Drains struct {
	Nodes []string
	// Evicted has the workloads that have lost pods on them. Their waiting pods have first call on room.
	Evicted map[string]bool
	// Lost counts, by node and then by workload, the evicted pods whose successors are the newest of the workload.
	Lost map[string]map[string]int
	// Surged has the UIDs of the pods whose successors exist already.
	Surged map[string]bool
	// Due has the UIDs of the pods that may go now, and Guided those of them that go in steps even if no harm could come to them.
	Due, Guided map[string]bool
	// Unseen says that there have been evictions which the snapshot does not show.
	Unseen bool
	// After is the node of the latest step. Nodes take their pods in turn, from the first whose name
	// comes after it, so that a pod which cannot be evicted holds up no others.
	After string
}

// Homeless is a pod of a draining node that has no room on any ready node, or none that it can be sent to without harm.
type Homeless struct {
	Node    string
	Blocker model.Blocker
	// Coming says that a machine on its way has room for it, or that the room which could harm it may soon be gone.
	Coming bool
	// AtRisk says that it has room, so that no machine will be bought for it.
	AtRisk bool
}

// NextSteering looks for room for all that is left on some draining nodes, and chooses a step among the
// nodes whose pods all have room. A step with no pods means that nothing can be steered.
func NextSteering(s *model.Snapshot, drains Drains) (Steering, []Homeless) {
	search := newSteeringSearch(s, drains)
	homes, homeless := search.findHomes()
	search.dropNodesOf(homeless)
	step := Steering{Homes: homes, Deferred: map[string]bool{}}
	homeless = append(homeless, search.compose(&step)...)
	return step, homeless
}

// landingTime is how long a successor that has room is expected to land at any moment.
const landingTime = 30 * time.Second

// steeringSearch looks for the next step of some drains. Its state is its own, and is spoilt by the search.
type steeringSearch struct {
	drains   Drains
	state    *fit.State
	placer   *Placer
	forecast *Forecast
	// movers are the pods that have yet to leave the draining nodes.
	movers []*fit.Resident
	// upcoming are the nodes on their way. They are closed, as no pod can be sent there yet.
	upcoming []*fit.Node
	// expected are their daemons. They are out of the state, as no spread or affinity counts them yet.
	expected []*fit.Resident
	// stopping are the pods of all nodes that are ending, and have not overstayed.
	stopping []*fit.Resident
	// unsettled says that the successors of some evicted pods are about to land.
	unsettled bool
	// delicate has the movers whose landing decides whether something is left worse off.
	delicate map[*model.Pod]bool
}

func newSteeringSearch(snap *model.Snapshot, drains Drains) *steeringSearch {
	state := fit.New(withCordons(snap))
	state.IgnoreTerminating()
	placer := New(snap, state)
	s := &steeringSearch{drains: drains, state: state, placer: placer, forecast: placer.Forecast()}
	s.findStopping()
	stays := func(r *fit.Resident) bool { return !snap.NeedsHome(r.Pod) || drains.Surged[r.Pod.UID] }
	for _, n := range state.Nodes() {
		if n.Source.State == model.Upcoming && !n.Closed {
			state.SetClosed(n, true)
			s.upcoming = append(s.upcoming, n)
			s.expected = append(s.expected, n.Residents...)
		}
		if slices.Contains(drains.Nodes, n.Name) {
			s.movers = append(s.movers, slices.DeleteFunc(slices.Clone(n.Residents), stays)...)
		}
	}
	if !placer.preemptible || !s.needsFreeRoom() {
		s.forecast.preemptAll(drains.Nodes)
	}
	for _, r := range s.expected {
		if r.Present() {
			state.Remove(r)
		}
	}
	s.placeWaiting()
	placer.EvictGoing(s.movers, fit.Begun)
	return s
}

// placeWaiting gives first call on room to the successors of evicted pods, and then to the pods that the scheduler has had to
// turn down. Those take any room that has opened since, though a machine may be coming for them.
func (s *steeringSearch) placeWaiting() {
	snap := s.placer.snap
	var successors, turnedDown []Pod
	for _, pod := range snap.Pending {
		switch {
		case pod.Refused != nil || !snap.KeepsNode(pod):
		case s.drains.Evicted[pod.Shape.Workload()]:
			successors = append(successors, Pod{pod, s.state.Class(pod.Shape)})
		case pod.Unschedulable != "":
			turnedDown = append(turnedDown, Pod{pod, s.state.Class(pod.Shape)})
		}
	}
	roomless := s.placer.AsPlanned(successors)
	landsSoon := func(pod Pod) bool { return snap.Now.Sub(pod.Created) < landingTime && !slices.Contains(roomless, pod) }
	s.unsettled = s.drains.Unseen || slices.ContainsFunc(successors, landsSoon)
	s.forecast.Place(turnedDown)
}

// needsFreeRoom reports whether a mover must not count on preemption. It may have become delicate since its move was
// planned, as other moves have taken its replicas away. An operator's order waits for no expendable pod.
func (s *steeringSearch) needsFreeRoom() bool {
	s.findDelicate()
	return slices.ContainsFunc(s.movers, func(r *fit.Resident) bool { return s.delicate[r.Pod] && r.Node.Source.Going != model.Retired })
}

func (s *steeringSearch) findStopping() {
	for _, n := range s.state.Nodes() {
		for _, r := range n.Residents {
			if r.Pod.Terminating && !protect.Overstayed(r.Pod, s.placer.snap.Now) {
				s.stopping = append(s.stopping, r)
			}
		}
	}
}

// withCordons returns the snapshot with Neap's own cordons shown as such, for the spreads that honour taints.
func withCordons(s *model.Snapshot) *model.Snapshot {
	shown := *s
	shown.Nodes = slices.Clone(s.Nodes)
	for i, node := range s.Nodes {
		if node.Mark == model.Closed {
			shown.Nodes[i] = new(*node)
			shown.Nodes[i].Cordoned = true
		}
	}
	return &shown
}

// findHomes returns a ready node for as many as it can of the movers, by name, and the pods that have none.
func (s *steeringSearch) findHomes() (map[string]string, []Homeless) {
	homes, homeless := s.bestHomes()
	if !slices.ContainsFunc(s.movers, func(r *fit.Resident) bool { return homes[r.Pod.Name] != r.Pod.Nominated }) {
		return homes, homeless
	}
	// The plan answers only for its own homes. Others keep the rules for moves, unless that strands a pod.
	s.placer.EvictGoing(s.movers, fit.Lenient)
	careful, stranded := s.bestHomes()
	s.placer.EvictGoing(s.movers, fit.Begun)
	if len(stranded) <= len(homeless) {
		return careful, stranded
	}
	return homes, homeless
}

// bestHomes tries one strategy after another, and returns what came of the one that leaves the fewest pods without room.
func (s *steeringSearch) bestHomes() (homes map[string]string, homeless []Homeless) {
	for _, strategy := range []func([]Pod) []Pod{s.placer.AsPlanned, s.placer.Tightly, s.forecast.Place} {
		s.state.WhatIf(func() {
			pods := s.placer.Classify(Unwrap(s.placer.Lift(s.movers)))
			var left []Pod
			arrivals := s.state.Arrivals(func() { left = strategy(pods) })
			if homes != nil && len(left) >= len(homeless) {
				return
			}
			homes = map[string]string{}
			for _, r := range arrivals {
				homes[r.Pod.Name] = r.Node.Name
			}
			homeless = s.describe(left)
		})
		if len(homeless) == 0 {
			break
		}
	}
	return homes, homeless
}

// describe finds out which of some movers without a home will have one on an upcoming node. It must be called in a trial.
func (s *steeringSearch) describe(left []Pod) (homeless []Homeless) {
	for _, n := range s.upcoming {
		s.state.SetClosed(n, false)
	}
	for _, r := range s.expected {
		s.state.Add(r.Pod, r.Node)
	}
	stranded := s.placer.AsPlanned(left)
	from := make(map[*model.Pod]string, len(s.movers))
	for _, r := range s.movers {
		from[r.Pod] = r.Node.Name
	}
	for _, pod := range left {
		homeless = append(homeless, Homeless{Node: from[pod.Pod], Blocker: noLongerFits(pod), Coming: !slices.Contains(stranded, pod)})
	}
	return homeless
}

// dropNodesOf leaves out the movers of the nodes that cannot be emptied.
func (s *steeringSearch) dropNodesOf(homeless []Homeless) {
	s.movers = slices.DeleteFunc(s.movers, func(r *fit.Resident) bool {
		return slices.ContainsFunc(homeless, func(h Homeless) bool { return h.Node == r.Node.Name })
	})
}

// choose fills in a step that has its Homes: the next node in turn that some pods can be sent to or, if
// there is none, the nodes that some pods must be kept off.
func (s *steeringSearch) choose(step *Steering, due []*fit.Resident) {
	steerable := map[*model.Pod]bool{}
	for _, r := range due {
		steerable[r.Pod] = s.forecast.Steerable(r.Class)
	}
	if len(due) == 0 {
		return
	}
	nodes := s.state.Nodes()
	first := max(slices.IndexFunc(nodes, func(n *fit.Node) bool { return n.Name > s.drains.After }), 0)
	for _, n := range slices.Concat(nodes[first:], nodes[:first]) {
		s.sendTo(n, step, steerable)
		if len(step.Pods) > 0 {
			step.Node = n.Name
			step.Rivals = s.forecast.rivals(n, step.Pods)
			return
		}
	}
	s.placer.EvictGoing(s.movers, fit.Lenient)
	s.keepOffHarmfulNodes(step, slices.DeleteFunc(slices.Clone(due), func(r *fit.Resident) bool { return s.delicate[r.Pod] && steerable[r.Pod] }))
	s.placer.EvictGoing(s.movers, fit.Diagnostic)
}

// sendTo moves to a node those of its pods that it would admit while all others are still where they
// are. A spread may admit a pod's twin from another zone and not the pod, and the two then swap homes.
func (s *steeringSearch) sendTo(to *fit.Node, step *Steering, steerable map[*model.Pod]bool) {
	send := func(r *fit.Resident) bool {
		if !r.Present() || !steerable[r.Pod] || s.delicate[r.Pod] && s.harmIfSent(r, to, s.placer.stakesOn(r.Node)) != nil {
			return false
		}
		sent := s.state.Try(func() bool {
			s.state.Remove(r)
			return s.placer.put(Pod{r.Pod, s.state.ClassOf(r.Pod)}, to)
		})
		if sent {
			step.Pods = append(step.Pods, r.Pod)
		}
		return sent
	}
	homes := step.Homes
	for _, r := range s.movers {
		if homes[r.Pod.Name] != to.Name || !r.Present() {
			continue
		}
		sent := send(r)
		for _, twin := range s.movers {
			if sent {
				break
			}
			if twin.Class != r.Class || homes[twin.Pod.Name] == to.Name {
				continue
			}
			sent = send(twin)
			if sent {
				homes[r.Pod.Name], homes[twin.Pod.Name] = homes[twin.Pod.Name], homes[r.Pod.Name]
			}
		}
	}
}

// keepOffHarmfulNodes makes the step one for pods that have too many choices to be sent to one node, and must keep
// off some. It has no Node, and those are its rivals.
func (s *steeringSearch) keepOffHarmfulNodes(step *Steering, due []*fit.Resident) {
	for _, r := range due {
		harmful := s.forecast.harmfulNodes(r)
		if len(harmful) == 0 {
			continue
		}
		rivals := slices.Compact(slices.Sorted(slices.Values(slices.Concat(step.Rivals, harmful))))
		pods := append(slices.Clip(step.Pods), r.Pod)
		losesHome := func(pod *model.Pod) bool { return slices.Contains(rivals, step.Homes[pod.Name]) }
		if len(rivals) <= mostChoices && !slices.ContainsFunc(pods, losesHome) {
			step.Pods = pods
			step.Rivals = rivals
		}
	}
}
