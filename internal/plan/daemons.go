package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/consolidate"
	"github.com/neap/neap/internal/plan/draft"
	"github.com/neap/neap/internal/plan/explain"
)

// refuseWaitingDaemons lists the pods of daemons that lack room on a node which the plan keeps.
func refuseWaitingDaemons(d *draft.Draft) {
	if !slices.ContainsFunc(d.Snap.Nodes, func(n *model.Node) bool { return len(n.WaitingDaemons) > 0 }) {
		return
	}
	for _, keep := range d.Plan.Keep {
		node := d.State.Node(keep.Node).Source
		for _, pod := range node.WaitingDaemons {
			shortage := explain.Shortage(node, pod)
			if shortage == "" {
				continue
			}
			cause := cmp.Or(consolidate.AgainstMakingRoom(d, node, pod), &keep.Blockers[0])
			d.Refuse(pod, model.Blocker{Reason: model.DaemonWithoutRoom, Detail: shortage + "; " + cause.Object + " " + cause.Detail, Remedy: cause.Remedy})
		}
	}
}

// ofWaitingDaemons names each daemon that has pods without room.
func (w *warnings) ofWaitingDaemons() {
	shortages := map[string][]string{}
	for _, node := range w.draft.Snap.Nodes {
		for _, pod := range node.WaitingDaemons {
			if shortage := explain.Shortage(node, pod); shortage != "" {
				shortages[pod.Subject()] = append(shortages[pod.Subject()], pod.Name+" "+shortage)
			}
		}
	}
	for daemon, pods := range shortages {
		w.add(model.DaemonWithoutRoom, daemon, "has %s without room: %s", model.Counted(len(pods), "pod"), pods[0])
	}
}

// ofLargeDaemons names each daemon that gets no room on some of the machines on offer, and the pools of those.
func (w *warnings) ofLargeDaemons() {
	snap := w.draft.Snap
	if len(snap.Daemons) == 0 {
		return
	}
	pools := make([]map[string]bool, len(snap.Daemons))
	for _, o := range snap.Offerings {
		for _, i := range w.draft.State.Daemons.LeftOut(&o.Machine) {
			if pools[i] == nil {
				pools[i] = map[string]bool{}
			}
			pools[i][o.Pool] = true
		}
	}
	for i, daemon := range snap.Daemons {
		if pools[i] == nil {
			continue
		}
		var requests []string
		for _, name := range slices.Sorted(maps.Keys(daemon.Requests)) {
			requests = append(requests, name.Format(daemon.Requests[name]))
		}
		cause := "which no ordinary machine has in pool %s"
		if daemon.Outsized() {
			cause = "and no larger machine is bought for so large a daemon in pool %s"
		}
		w.add(model.DaemonTooLarge, daemon.Owner, "asks for %s, %s; its pods will stay pending on the machines that are too small for it",
			strings.Join(requests, " and "), fmt.Sprintf(cause, strings.Join(slices.Sorted(maps.Keys(pools[i])), ", ")))
	}
}

// explainWaitingDaemon says what becomes of a daemon's pod that waits for its node, and reports whether the name is that of one.
func explainWaitingDaemon(s *model.Snapshot, p *model.Plan, name string, e *model.Explanation) bool {
	for _, node := range s.Nodes {
		at := slices.IndexFunc(node.WaitingDaemons, func(pod *model.Pod) bool { return pod.Name == name })
		if at < 0 {
			continue
		}
		pod := node.WaitingDaemons[at]
		e.Node = node.Name
		shortage := explain.Shortage(node, pod)
		if shortage == "" {
			e.Reason = model.RoomExists
			e.Summary = "It is a daemon's, and its node " + node.Name + " has the resources for it."
			return true
		}
		e.Reason = model.DaemonWithoutRoom
		e.Summary = "It is a daemon's, and " + shortage + "."
		if slices.ContainsFunc(p.Remove, func(r model.Removal) bool { return r.Node == node.Name }) {
			e.Summary += " That node goes, and new machines keep room for their daemons."
		} else if against := consolidate.AgainstMakingRoom(draft.New(s), node, pod); against != nil {
			e.Blockers = append(e.Blockers, *against)
		} else if i := slices.IndexFunc(p.Keep, func(k model.Keep) bool { return k.Node == node.Name }); i >= 0 {
			e.Summary += " That node is to be replaced, and cannot be yet."
			e.Blockers = append(e.Blockers, p.Keep[i].Blockers...)
		}
		return true
	}
	return false
}
