package plan

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/buy"
	"github.com/neap/neap/internal/plan/consolidate"
	"github.com/neap/neap/internal/plan/draft"
	"github.com/neap/neap/internal/plan/explain"
)

// listPlacements lists the pods that start on the snapshot's nodes. It sorts those, and the pods that cannot run.
func listPlacements(d *draft.Draft) {
	p := d.Plan
	for _, n := range d.State.Nodes()[:len(d.Snap.Nodes)] {
		for _, r := range n.Residents {
			if d.Starts(r) {
				p.Place = append(p.Place, model.Placement{Pod: r.Pod.Name, Node: n.Name})
			}
		}
	}
	slices.SortFunc(p.Place, func(a, b model.Placement) int { return cmp.Compare(a.Pod, b.Pod) })
	slices.SortFunc(p.Unschedulable, func(a, b model.Unschedulable) int { return cmp.Compare(a.Pod, b.Pod) })
}

// listLaunches names the machines that are bought, and lists them.
func listLaunches(d *draft.Draft) {
	launches := d.LaunchesSince(0)
	if len(launches) == 0 {
		return
	}
	alternatives := buy.New(d).Alternatives(launches)
	numbers := map[string]int{}
	d.Plan.Launch = make([]model.Launch, len(launches))
	lacks := gangsLacking(d)
	for i, l := range launches {
		n := l.Node
		for n.Name == "" || d.State.Node(n.Name) != nil {
			numbers[n.Pool]++
			n.Name = n.Pool + "-" + strconv.Itoa(numbers[n.Pool])
		}
		l.Alternatives = alternatives[i]
		d.Plan.Launch[i] = describeLaunch(d, l)
		d.Plan.Launch[i].Gangs = gangsNeeding(d, l, lacks)
	}
}

// gangsLacking says, by gang, for how many pods of its minimum the nodes that there are have no room.
func gangsLacking(d *draft.Draft) map[string]int {
	lacks := maps.Clone(d.GangMinimum)
	if len(lacks) == 0 {
		return nil
	}
	for _, r := range d.Starting() {
		if r.Node.Source != nil && d.InGang(r.Pod) {
			lacks[r.Pod.Shape.Gang]--
		}
	}
	return lacks
}

// gangsNeeding lists the gangs that still lack a launch for their minimum, and counts its pods off. A machine that is only for
// pods beyond that is bought like any other, and holds no gang up.
func gangsNeeding(d *draft.Draft, l *draft.Launch, lacks map[string]int) (gangs []string) {
	for _, r := range l.Node.Residents {
		if gang := r.Pod.Shape.Gang; d.Starts(r) && d.InGang(r.Pod) && lacks[gang] > 0 {
			lacks[gang]--
			gangs = append(gangs, gang)
		}
	}
	slices.Sort(gangs)
	return slices.Compact(gangs)
}

func describeLaunch(d *draft.Draft, l *draft.Launch) model.Launch {
	n := l.Node
	out := model.Launch{
		Name: n.Name, Pool: n.Pool, Key: n.Key(), Price: n.Price, Pods: make([]string, 0, len(n.Residents)), Reason: l.Reason, Move: l.Move,
	}
	out.Labels = l.Offer.Chosen
	out.Alternatives = slices.Grow(out.Alternatives, len(l.Alternatives))
	for _, o := range l.Alternatives {
		out.Alternatives = append(out.Alternatives, model.Alternative{Key: o.Key(), Price: o.Price})
	}
	wanted := false
	for _, r := range n.Residents {
		if !d.Starts(r) {
			continue
		}
		out.Pods = append(out.Pods, r.Pod.Name)
		wanted = wanted || !d.Snap.Expendable(r.Pod.Shape)
	}
	if !wanted && out.Reason == "" {
		out.Reason = model.ForHeadroom
	}
	slices.Sort(out.Pods)
	return out
}

// costOf sums the prices of the nodes that pools own, before the plan and after. A plan for growth removes none.
func costOf(d *draft.Draft) (cost model.Cost) {
	for _, n := range d.State.Nodes()[:len(d.Snap.Nodes)] {
		if n.Pool == "" {
			continue
		}
		cost.Before += n.Price
		cost.Estimated = cost.Estimated || n.Unpriced
		if !n.Removed || d.Snap.GrowOnly {
			cost.After += n.Price
		}
	}
	for _, l := range d.LaunchesSince(0) {
		cost.After += l.Node.Price
		cost.Estimated = cost.Estimated || l.Node.Unpriced
	}
	return cost
}

// refuseWaitingDaemons lists the pods of daemons that cannot start on a node which the plan keeps.
func refuseWaitingDaemons(d *draft.Draft) {
	if !slices.ContainsFunc(d.Snap.Nodes, func(n *model.Node) bool { return len(n.WaitingDaemons) > 0 }) {
		return
	}
	for _, keep := range d.Plan.Keep {
		node := d.State.Node(keep.Node).Source
		for _, pod := range node.WaitingDaemons {
			if pod.Refused != nil {
				d.Refuse(pod, *pod.Refused)
				continue
			}
			shortage := explain.Shortage(node, pod)
			if shortage == "" {
				continue
			}
			cause := cmp.Or(consolidate.AgainstMakingRoom(d, node, pod), &keep.Blockers[0])
			d.Refuse(pod, model.Blocker{Reason: model.DaemonWithoutRoom, Detail: shortage + "; " + cause.Object + " " + cause.Detail, Remedy: cause.Remedy})
		}
	}
}
