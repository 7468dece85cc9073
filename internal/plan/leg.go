package plan

import (
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// Steering is one step of a steered drain: some pods that may be evicted now, and the node that has room for them all.
type Steering struct {
	Node string
	Pods []*model.Pod
	// Rivals are the nodes on which the scheduler could put one of the pods, and should not.
	Rivals []string
	// Homes is where each pod of the draining nodes is now meant to go.
	Homes map[string]string
}

// Takes reports whether a pod is among the leg's.
func (l *Steering) Takes(pod *model.Pod) bool {
	return slices.ContainsFunc(l.Pods, func(moved *model.Pod) bool { return moved.UID == pod.UID })
}

// Drains are the nodes from which pods are being evicted.
type Drains struct {
	Nodes []string
	// Evicted has the workloads that have lost pods on them. Their waiting pods have first call on room.
	Evicted map[string]bool
	// Surged has the UIDs of the pods whose successors exist already, and Steerable of those that may go in a leg now.
	Surged, Steerable map[string]bool
	// After is the node of the latest leg. Nodes take their pods in turn, from the first whose name
	// comes after it, so that a pod which cannot be evicted holds up no others.
	After string
}

// Homeless is a pod of a draining node that has no room on any ready node.
type Homeless struct {
	Node    string
	Blocker model.Blocker
	// Coming says that a machine on its way has room for it.
	Coming bool
}

// NextSteering looks for room for all that is left on some draining nodes, and chooses a leg among the
// nodes whose pods all have room. A leg with no pods means that nothing can be steered.
func NextSteering(s *model.Snapshot, drains Drains) (Steering, []Homeless) {
	state := fit.New(withCordons(s))
	state.LookAhead()
	preemptAll(s, state, drains.Nodes)
	var movers []*fit.Resident
	var upcoming []*fit.Node
	for _, n := range state.Nodes() {
		if n.Source.State == model.Upcoming && !n.Closed {
			state.SetClosed(n, true)
			upcoming = append(upcoming, n)
		}
		if slices.Contains(drains.Nodes, n.Name) {
			stays := func(r *fit.Resident) bool { return !s.NeedsHome(r.Pod) || drains.Surged[r.Pod.UID] }
			movers = append(movers, slices.DeleteFunc(slices.Clone(n.Residents), stays)...)
		}
	}
	var successors []evictee
	for _, pod := range s.Pending {
		if pod.Refused == nil && s.KeepsNode(pod) && drains.Evicted[pod.Shape.Workload()] {
			successors = append(successors, evictee{pod, state.Class(pod.Shape)})
		}
	}
	newPlacer(s, state).asPlanned(successors)
	uprootGoing(s, state, movers, fit.Begun)

	homes, homeless := homesOf(s, state, movers, upcoming)
	if slices.ContainsFunc(movers, func(r *fit.Resident) bool { return homes[r.Pod.Name] != r.Pod.Nominated }) {
		// The plan answers only for its own homes. Others keep the rules for moves, unless that strands a pod.
		uprootGoing(s, state, movers, fit.Lenient)
		if careful, stranded := homesOf(s, state, movers, upcoming); len(stranded) <= len(homeless) {
			homes = careful
			homeless = stranded
		}
		uprootGoing(s, state, movers, fit.Begun)
	}
	leg := Steering{Homes: homes}
	movers = slices.DeleteFunc(movers, func(r *fit.Resident) bool {
		return slices.ContainsFunc(homeless, func(h Homeless) bool { return h.Node == r.Node.Name })
	})
	var due []*fit.Resident
	guided := map[*model.Pod]bool{}
	for _, r := range movers {
		if drains.Steerable[r.Pod.UID] {
			due = append(due, r)
			guided[r.Pod] = steerable(state, r.Class)
		}
	}
	if len(due) == 0 {
		return leg, homeless
	}
	nodes := state.Nodes()
	first := max(slices.IndexFunc(nodes, func(n *fit.Node) bool { return n.Name > drains.After }), 0)
	for _, n := range slices.Concat(nodes[first:], nodes[:first]) {
		leg.board(state, n, movers, guided)
		if len(leg.Pods) > 0 {
			leg.Node = n.Name
			state.AsScheduler(func() { leg.Rivals = rivals(state, n, leg.Pods) })
			return leg, homeless
		}
	}
	uprootGoing(s, state, movers, fit.Lenient)
	leg.avoidPerils(newPlacer(s, state), due)
	return leg, homeless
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

// mostChoices is how many nodes with room kube-scheduler is sure to compare. Where more have room for
// a pod, it may never see the one that is meant. But then room is not scarce either.
const mostChoices = 100

// steerable reports whether the scheduler can be made to choose one node for a pod of the class.
func steerable(state *fit.State, c *fit.Class) bool {
	choices := 0
	for n := range state.Roomy(c, 0) {
		if state.Suits(c, n) {
			choices++
		}
		if choices > mostChoices {
			return false
		}
	}
	return true
}

// homesOf returns a ready node for as many as it can of some running pods, by name, and the pods that have none.
func homesOf(s *model.Snapshot, state *fit.State, movers []*fit.Resident, upcoming []*fit.Node) (homes map[string]string, homeless []Homeless) {
	h := newPlacer(s, state)
	from := make(map[*model.Pod]string, len(movers))
	for _, r := range movers {
		from[r.Pod] = r.Node.Name
	}
	for _, place := range []func([]evictee) []evictee{h.asPlanned, h.tightly, h.forecast} {
		state.Try(func() bool {
			pods := make([]evictee, len(movers))
			for i, r := range movers {
				state.Remove(r)
				pods[i] = evictee{r.Pod, state.ClassOf(r.Pod)}
			}
			var left []evictee
			arrivals := state.Arrivals(func() { left = place(pods) })
			if homes != nil && len(left) >= len(homeless) {
				return false
			}
			homes = map[string]string{}
			for _, r := range arrivals {
				homes[r.Pod.Name] = r.Node.Name
			}
			for _, n := range upcoming {
				state.SetClosed(n, false)
			}
			stranded := h.asPlanned(left)
			homeless = nil
			for i, blocker := range noLongerFit(left) {
				homeless = append(homeless, Homeless{Node: from[left[i].pod], Blocker: blocker, Coming: !slices.Contains(stranded, left[i])})
			}
			return false
		})
		if len(homeless) == 0 {
			break
		}
	}
	return homes, homeless
}

// board moves to a node those of its pods that it would admit while all others are still where they
// are. A spread may admit a pod's twin from another zone and not the pod, and the two then swap homes.
func (l *Steering) board(state *fit.State, to *fit.Node, movers []*fit.Resident, guided map[*model.Pod]bool) {
	moves := func(r *fit.Resident) bool {
		return r.Present() && guided[r.Pod] && state.Try(func() bool {
			state.Remove(r)
			if !state.Fits(state.ClassOf(r.Pod), to) {
				return false
			}
			state.Add(r.Pod, to)
			l.Pods = append(l.Pods, r.Pod)
			return true
		})
	}
	for _, r := range movers {
		if l.Homes[r.Pod.Name] != to.Name || !r.Present() || moves(r) {
			continue
		}
		if i := slices.IndexFunc(movers, func(twin *fit.Resident) bool {
			return twin.Class == r.Class && l.Homes[twin.Pod.Name] != to.Name && moves(twin)
		}); i >= 0 {
			twin := movers[i].Pod.Name
			l.Homes[r.Pod.Name], l.Homes[twin] = l.Homes[twin], to.Name
		}
	}
}

// rivals leaves out rules about other pods, whose verdicts change as the pods of a leg land, and
// counts as free the room of pods that are ending.
func rivals(state *fit.State, to *fit.Node, pods []*model.Pod) (names []string) {
	for _, n := range state.Nodes() {
		if n == to || n.Closed {
			continue
		}
		for _, r := range slices.Clone(n.Residents) {
			if r.Pod.Terminating {
				state.Remove(r)
			}
		}
		if slices.ContainsFunc(pods, func(pod *model.Pod) bool { return state.Suits(state.Class(pod.Shape), n) }) {
			names = append(names, n.Name)
		}
	}
	return names
}
