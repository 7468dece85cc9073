package grow

import (
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/explain"
)

// demand is the snapshot's waiting work, by what may be done for it.
type demand struct {
	// units may buy machines. They are in the order in which they are served.
	units      []*unit
	booked     []*model.Pod
	checks     []*model.CapacityRequest
	expendable []*model.Pod
}

// readDemand sorts the waiting work by what may be done for it, and refuses the pods for which nothing may.
func (g *Grower) readDemand() *demand {
	d := &demand{}
	due := func(pod *model.Pod) bool { return g.snap.Destination || !pod.NotBefore.After(g.snap.Now) }
	loose := make([]*model.Pod, 0, len(g.snap.Pending))
	forecast := g.placer.Forecast()
	var gangs gangUnits
	join := func(name string, pod *model.Pod) {
		gangs.add(name, pod)
		g.draft.JoinGang(pod)
	}
	g.draft.GangMinimum = lacking(g.snap)
	for _, pod := range g.snap.Pending {
		// Once enough of a gang runs, its further pods are like any others.
		minimum, declared := g.draft.GangMinimum[pod.Shape.Gang]
		started := declared && minimum <= 0
		switch {
		case !pod.IsWork():
		case pod.Shape.Gang != "" && !started:
			join(pod.Shape.Gang, pod)
		case !due(pod):
		case explain.Barred(pod) != nil:
			g.draft.Refuse(pod, *explain.Barred(pod))
		case forecast.AwaitsVictims(pod):
			g.draft.Refuse(pod, model.Blocker{
				Reason: model.AwaitingPreemption, Detail: "will run on " + pod.Nominated + " once the pods that are ending there are gone",
			})
		case g.snap.Expendable(pod.Shape):
			d.expendable = append(d.expendable, pod)
		default:
			loose = append(loose, pod)
		}
	}
	for i := range g.snap.Requests {
		switch request := &g.snap.Requests[i]; {
		case request.Booked:
			d.booked = append(d.booked, request.Pods...)
		case request.CheckOnly:
			d.checks = append(d.checks, request)
			for _, pod := range request.Pods {
				g.draft.JoinGang(pod)
			}
		default:
			for _, pod := range request.Pods {
				join(request.Name, pod)
			}
		}
	}
	for _, u := range gangs.units {
		if _, declared := g.draft.GangMinimum[u.gang]; !declared {
			g.draft.GangMinimum[u.gang] = len(u.pods)
		}
		admitted := slices.ContainsFunc(u.pods, due) && g.admitGang(u)
		switch {
		case !admitted:
		case u.priority < g.snap.Settings.ExpendableBelow:
			d.expendable = append(d.expendable, u.pods...)
		default:
			d.units = append(d.units, u)
		}
	}
	d.units = append(d.units, unitsOf(loose)...)
	sortUnits(d.units)
	return d
}

// dropGoing takes out the nodes on their way out that are not reopened, and returns their pods that may buy a machine.
func (g *Grower) dropGoing() []*model.Pod {
	var pods, spread []*model.Pod
	for _, n := range g.state.Nodes() {
		going := n.Source.State == model.Closing || n.Source.State == model.Leaving
		if !going || !n.Closed {
			continue
		}
		for _, pod := range g.vacate(n) {
			switch blocker := explain.Barred(pod); {
			case blocker != nil:
				g.draft.Refuse(pod, *blocker)
			case n.Source.Going.SavesMoney() && len(pod.Shape.Spreads) > 0:
				spread = append(spread, pod)
			default:
				pods = append(pods, pod)
			}
		}
	}
	// A purchase would spread these over every zone on offer. Their move has found them homes, and is to save money.
	return append(pods, g.placer.Nominated(spread)...)
}

// vacate takes a node out of the state, and returns the pods that need another. Limits still count it.
func (g *Grower) vacate(n *fit.Node) []*model.Pod {
	var pods []*model.Pod
	for _, r := range n.Residents {
		if r.Planned() || g.draft.NeedsHome(r.Pod) {
			g.state.Moves.Displace(r)
			pods = append(pods, r.Pod)
		}
	}
	g.state.RemoveNode(n)
	return pods
}
