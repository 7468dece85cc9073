package disrupt

import (
	"maps"
	"slices"
	"time"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/place"
)

// findRoom takes out of the wave the nodes whose remaining pods no longer all have room, and the pods
// that cannot go now without harm. It narrows the wave's steered part to the pods of one target.
func (v *Survey) findRoom() {
	steering, homeless := v.nextSteering(v.byChoice(), place.NextSteering)
	v.Steering = steering
	objected := false
	for _, h := range homeless {
		d := v.byNode[h.Node]
		d.pods = nil
		d.blockers = append([]model.Blocker{h.Blocker}, d.blockers...)
		// One node at a time stays after all: the rest may yet go, without its pods and with its room.
		if d.due && !d.node.waitsFor(h, v.snap.Now) && !objected {
			objected = true
			d.objection = objection{why: Describe(d.blockers[:1])}
		}
	}
	for i := range v.drains {
		d := &v.drains[i]
		chosen := len(d.pods)
		guided := d.node.Steered && len(steering.Pods) > 0
		d.pods = slices.DeleteFunc(d.pods, func(pod *model.Pod) bool { return steering.Deferred[pod.UID] || guided && !steering.Takes(pod) })
		d.steered = slices.ContainsFunc(d.pods, steering.Takes)
		d.queued = len(d.pods) < chosen
	}
}

// byChoice describes the drains that need room. A repair goes ahead whether or not there is any.
func (v *Survey) byChoice() place.Drains {
	drains := place.Drains{
		After: v.after, Unseen: len(v.unplaced()) > 0, Evicted: map[string]bool{}, Lost: map[string]map[string]int{},
		Surged: map[string]bool{}, Due: map[string]bool{}, Guided: map[string]bool{},
	}
	for i := range v.drains {
		d := &v.drains[i]
		if d.node.reason().Forced() {
			continue
		}
		drains.Nodes = append(drains.Nodes, d.node.Seen.Name)
		drains.Lost[d.node.Seen.Name] = d.lost
		maps.Copy(drains.Surged, d.surged)
		for workload := range d.node.Removal.Evicted {
			drains.Evicted[workload] = true
		}
		for _, pod := range d.pods {
			drains.Due[pod.UID] = true
			drains.Guided[pod.UID] = d.node.Steered
		}
	}
	return drains
}

// waitsFor reports whether a drain waits for a pod's lot to improve, and is not rolled back.
//
// Where the pod has lost its room, a node that has to go waits for a machine to be bought. So does one whose pods
// the scheduler has put elsewhere than planned: rolled back, it would be chosen again and again, and each
// time lose the same pods in vain. A pod that is at risk is not kept waiting until the drain could be forced.
func (n *Node) waitsFor(h place.Homeless, now time.Time) bool {
	if h.AtRisk {
		return h.Coming && n.Removal.Deadline.Sub(now) > n.Rules.DrainDeadline/2
	}
	return h.Coming || !n.reason().SavesMoney() || !n.Steered && len(n.Removal.Evicted) > 0
}

// singleOutDisk gives a pod whose disk migrates a wave to itself, and lets nothing go while it or
// another is being placed. Only then is the room that was found for it still there when it is needed.
func (v *Survey) singleOutDisk() {
	migrates := func(pod *model.Pod) bool { return pod.Shape.Guards.MigratesDisk }
	var chosen *model.Pod
	for _, d := range v.drains {
		if i := slices.IndexFunc(d.pods, migrates); i >= 0 && chosen == nil {
			chosen = d.pods[i]
		}
	}
	unplaced := v.unplaced()
	if chosen == nil && !slices.ContainsFunc(unplaced, migrates) {
		return
	}
	for i := range v.drains {
		d := &v.drains[i]
		d.queued = d.queued || len(d.pods) > 0
		d.pods = slices.DeleteFunc(d.pods, func(pod *model.Pod) bool { return pod != chosen || len(unplaced) > 0 })
	}
}

// unplaced returns the evicted pods whose eviction the view does not show yet, nor so their successors.
func (v *Survey) unplaced() []*model.Pod {
	var pods []*model.Pod
	for _, d := range v.drains {
		for _, pod := range d.node.Seen.Pods {
			if v.lingering[pod.UID] && !pod.Terminating {
				pods = append(pods, pod)
			}
		}
	}
	return pods
}
