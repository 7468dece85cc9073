package demand

import (
	"fmt"
	"slices"
	"time"

	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/model"
)

// NoteRoom takes in where a plan has found room. A scheduler has filters that Neap does not model, so one
// that leaves a pod pending for Timers.Settle where there seems to be room is believed, and the pod gets a new node.
func (d *Demand) NoteRoom(placements []model.Placement) {
	room := map[*waitingPod]string{}
	for _, place := range placements {
		if w := d.waiting[place.Pod]; w != nil && d.declined(w, place.Node) {
			room[w] = place.Node
		}
	}
	for _, w := range d.waiting {
		if room[w] == "" {
			w.roomSince = time.Time{}
		}
	}
	for _, place := range placements {
		w := d.waiting[place.Pod]
		if room[w] == "" {
			continue
		}
		w.roomSince = pace.Earliest(w.roomSince, d.Turn.Now)
		if d.Turn.Past(w.roomSince, d.Turn.Timers.Settle) {
			d.overrule(w, place.Node)
		}
	}
}

// declined reports whether the scheduler could put a pod on a node now, for all that Neap knows, and says that it cannot.
func (d *Demand) declined(w *waitingPod, node string) bool {
	// On a stale view the pod may be running by now. One that the scheduler has nominated waits for its victims to end.
	if w.overruled || w.pod == nil || w.pod.Unschedulable == "" || w.pod.Nominated != "" || d.Fleet.View().Stale != nil {
		return false
	}
	if w.pod.Shape.RunsAlone() && d.predecessorEnding(w.pod) || d.awaitsPeers(w.pod) {
		return false
	}
	m := d.Fleet.Member(node)
	return m != nil && d.Fleet.ShowMember(m).State == model.Ready && (m.Node.Mark == model.Open || m.Node.Mark == model.Discouraged)
}

// awaitsPeers reports whether a pod's spread may admit it only once others of its workload have the machines that are coming for them.
func (d *Demand) awaitsPeers(pod *model.Pod) bool {
	if !slices.ContainsFunc(pod.Shape.Spreads, func(rule model.Spread) bool { return !rule.Soft }) {
		return false
	}
	for _, w := range d.waiting {
		if w.pod != nil && w.pod.UID != pod.UID && w.pod.Shape.Owner == pod.Shape.Owner && w.claim != nil && w.claim.Coming() && !w.claim.Dropped() {
			return true
		}
	}
	return false
}

// predecessorEnding reports whether a pod of the same workload is still ending, and may hold a volume that admits only one.
func (d *Demand) predecessorEnding(pod *model.Pod) bool {
	ending := func(other *model.Pod) bool { return other.Terminating && other.Shape.Owner == pod.Shape.Owner }
	return slices.ContainsFunc(d.Fleet.View().Nodes, func(n *model.Node) bool { return slices.ContainsFunc(n.Pods, ending) })
}

func (d *Demand) overrule(w *waitingPod, node string) {
	w.overruled = true
	d.Growth.PlanNow()
	d.Turn.Record(effect.Event{
		Kind: effect.SchedulerDisagrees, Object: "pod/" + w.pod.Name, UID: w.pod.UID, Reason: model.SchedulerDisagrees, Warning: true,
		Message: fmt.Sprintf("node %s seems to have room, but the scheduler has kept the pod pending, so only a new node is counted on; it says: %s", node, w.pod.Unschedulable),
	})
}

// newNodesOnly has the copies of shapes that count on new nodes alone. Identical pods go on sharing one.
type newNodesOnly map[*model.Shape]*model.Shape

func (copies newNodesOnly) of(shape *model.Shape) *model.Shape {
	if copies[shape] == nil {
		copies[shape] = new(*shape)
		copies[shape].NewNodesOnly = true
	}
	return copies[shape]
}
