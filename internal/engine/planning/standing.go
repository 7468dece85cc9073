package planning

import (
	"fmt"
	"slices"

	"github.com/neap/neap/internal/contain"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/model"
)

// standing is what lasts from one plan to the next of its kind. Scans and plans for growth each have their own, so that
// a fault in the search for removals keeps no pod waiting.
type standing struct {
	aside []model.Aside
	told  map[news]bool
}

// news is what makes one warning differ from another. Its wording may change from plan to plan.
type news struct {
	reason model.Reason
	object string
}

// eventKinds has the warnings that say how things stand, and so come with every plan.
var eventKinds = map[model.Reason]effect.EventKind{
	model.PlanRejected:      effect.SetAside,
	model.PlannerFailed:     effect.SetAside,
	model.DaemonTooLarge:    effect.DaemonCannotRun,
	model.DaemonBlocked:     effect.DaemonCannotRun,
	model.DaemonWithoutRoom: effect.DaemonCannotRun,
}

// Tells reports whether Accept gives the event for a warning, so that nobody else need.
func Tells(w model.Warning) bool { return eventKinds[w.Reason] != "" }

func (p *Planner) standingOf(s *model.Snapshot) *standing {
	if s.GrowOnly {
		return &p.growth
	}
	return &p.scans
}

// ForDrains returns the snapshot on which moves that are under way are judged.
func (p *Planner) ForDrains() *model.Snapshot {
	return contain.ForDrains(p.Snapshot(), p.scans.aside)
}

// Rejected records that a call of that name had a plan dropped, or panicked.
func (p *Planner) Rejected(call string, fault error) {
	p.Turn.Record(effect.Event{Kind: effect.PlanRejected, Object: "plan/" + call, Message: fmt.Sprintf("%.1000s", fault.Error()), Warning: true})
}

// tell takes over what a decision has set aside, and gives an event for each standing warning that is new.
func (p *Planner) tell(d *Decision) {
	var pods map[string]*model.Pod
	told := map[news]bool{}
	for _, w := range d.Plan.Warnings {
		if !Tells(w) {
			continue
		}
		item := news{w.Reason, w.Object}
		told[item] = true
		if p.growth.told[item] || p.scans.told[item] {
			continue
		}
		if pods == nil {
			pods = podBySubject(d.Snapshot)
		}
		event := effect.Event{Kind: eventKinds[w.Reason], Object: w.Object, Reason: w.Reason, Message: w.Object + " " + w.Detail, Warning: true}
		if pod := pods[w.Object]; pod != nil {
			event.Object = "pod/" + pod.Name
			event.UID = pod.UID
		} else if i := slices.IndexFunc(d.Snapshot.Nodes, func(n *model.Node) bool { return "node/"+n.Name == w.Object }); i >= 0 {
			event.UID = d.Snapshot.Nodes[i].UID
			event.Pool = d.Snapshot.Nodes[i].Pool
		}
		p.Turn.Record(event)
	}
	*p.standingOf(d.Snapshot) = standing{aside: d.Aside, told: told}
}

// podBySubject returns a pod of each workload, one that waits if there is any. It is where the workload's events are looked for.
func podBySubject(s *model.Snapshot) map[string]*model.Pod {
	pods := map[string]*model.Pod{}
	note := func(list []*model.Pod) {
		for _, pod := range slices.Backward(list) {
			pods[pod.Subject()] = pod
		}
	}
	for _, node := range s.Nodes {
		note(node.Pods)
	}
	for _, node := range s.Nodes {
		note(node.WaitingDaemons)
	}
	note(s.Pending)
	return pods
}
