package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/explain"
)

// ofWaitingDaemons names each daemon that has pods without room.
func (w *warnings) ofWaitingDaemons() {
	shortages := map[string][]string{}
	for _, node := range w.draft.Snap.Nodes {
		for _, pod := range node.WaitingDaemons {
			if shortage := explain.Shortage(node, pod); shortage != "" && pod.Refused == nil {
				shortages[pod.Subject()] = append(shortages[pod.Subject()], pod.Name+" "+shortage)
			}
		}
	}
	for daemon, pods := range shortages {
		w.add(model.DaemonWithoutRoom, daemon, "has %s without room: %s", model.Counted(len(pods), "pod"), pods[0])
	}
}

// ofLargeDaemons names each daemon that gets no room on machines that may be bought, once for each cause.
func (w *warnings) ofLargeDaemons() {
	snap := w.draft.Snap
	if len(snap.Daemons) == 0 {
		return
	}
	daemons := w.draft.State.Daemons
	pools := make([][]string, len(snap.Daemons))
	note := func(m *model.Machine, insisted bool) {
		for _, i := range daemons.LeftOut(m) {
			if !slices.Contains(pools[i], m.Pool) && daemons.Insists(m.Pool, i) == insisted {
				pools[i] = append(pools[i], m.Pool)
			}
		}
	}
	for _, o := range snap.Offerings {
		note(&o.Machine, false)
	}
	// Most catalogs have some machine that is too small for an agent. That is news only if one is bought.
	for _, l := range w.draft.Launches() {
		note(l.Node.Machine, true)
	}
	for i, daemon := range snap.Daemons {
		byCause := map[string][]string{}
		for _, pool := range slices.Sorted(slices.Values(pools[i])) {
			cause := w.whyLeftOut(pool, i)
			byCause[cause] = append(byCause[cause], pool)
		}
		for cause, pools := range byCause {
			w.add(model.DaemonTooLarge, daemon.Owner, "asks for %s, %s; in pool %s its pods will stay pending on the machines that are too small for it, and take their room on the others",
				spellRequests(daemon), cause, strings.Join(pools, ", "))
		}
	}
}

func (w *warnings) whyLeftOut(pool string, place int) string {
	daemons := w.draft.State.Daemons
	daemon := w.draft.Snap.Daemons[place]
	excess := daemons.Excess(pool, place)
	switch {
	case daemons.Insists(pool, place):
		return "and no machine can be had that holds the work beside all its daemons"
	case excess != nil:
		name := model.BeyondAgents(excess)
		return "and the pool's daemons for " + name.Format(excess[name]) + " together, which is too much to rule small machines out"
	case daemon.Outsized():
		return "which is too much to rule small machines out"
	case daemons.Expendable(daemon):
		return "at a priority too low to rule small machines out"
	default:
		return "which no ordinary machine has"
	}
}

func spellRequests(daemon *model.Shape) string {
	var requests []string
	for _, name := range slices.Sorted(maps.Keys(daemon.Requests)) {
		// What its cores take differs from machine to machine.
		if name != model.MHz || daemon.CorePhases == nil {
			requests = append(requests, name.Format(daemon.Requests[name]))
		}
	}
	return cmp.Or(strings.Join(requests, " and "), model.Pods.Format(1))
}
