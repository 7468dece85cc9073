package grow

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/explain"
)

// lacking says, for each gang of a declared size that has waiting pods, how many more of its pods must run.
func lacking(s *model.Snapshot) map[string]int {
	lacks := map[string]int{}
	for _, pod := range s.Pending {
		if shape := pod.Shape; shape.GangSize > 0 {
			lacks[shape.Gang] = max(lacks[shape.Gang], shape.GangSize)
		}
	}
	if len(lacks) == 0 {
		return lacks
	}
	for _, node := range s.Nodes {
		for _, pod := range node.Pods {
			if _, waits := lacks[pod.Shape.Gang]; waits && !pod.Terminating {
				lacks[pod.Shape.Gang]--
			}
		}
	}
	return lacks
}

// admitGang refuses the pods of a gang for which nothing may be bought, and reports whether the rest are enough.
func (g *Grower) admitGang(u *unit) bool {
	barred := map[*model.Pod]model.Blocker{}
	var pods []*model.Pod
	for _, pod := range u.pods {
		if cause := explain.Barred(pod); cause != nil {
			barred[pod] = *cause
		} else {
			pods = append(pods, pod)
		}
	}
	switch least := g.draft.GangMinimum[u.gang]; {
	case len(u.pods) < least:
		g.refuseAll(u, model.Blocker{
			Reason: model.GangIncomplete, Remedy: "wait for the rest, or lower the gang's minimum size",
			Detail: fmt.Sprintf("gang %s needs %s to start together, and has only %d waiting", u.gang, model.Counted(least, "pod"), len(u.pods)),
		})
		return false
	case len(pods) < least:
		g.refuseGang(u, barred)
		return false
	}
	g.refuseLeft(shortfall{&unit{pods: u.pods}, barred})
	u.pods = pods
	return true
}

// breaks reports whether a unit is a gang that is of no use if some pods are left out.
func (g *Grower) breaks(u *unit, left []*model.Pod) bool {
	if u.gang == "" {
		return false
	}
	placed := len(u.pods)
	for _, pod := range left {
		if pod.Shape.Gang == u.gang && g.draft.InGang(pod) {
			placed--
		}
	}
	return placed < g.draft.GangMinimum[u.gang]
}

// splitGangs cuts each gang down to its minimum, of its cheapest pods, and returns the rest as further units of their gangs.
func (g *Grower) splitGangs(units []*unit) (least, further []*unit) {
	for _, u := range units {
		if minimum := g.draft.GangMinimum[u.gang]; u.gang != "" && len(u.pods) > minimum {
			// Those for which a machine is on its way stay in the minimum.
			pods := slices.SortedStableFunc(slices.Values(u.pods), func(a, b *model.Pod) int {
				return cmp.Or(min(len(b.Nominated), 1)-min(len(a.Nominated), 1), cmp.Compare(g.share(a), g.share(b)))
			})
			further = append(further, &unit{pods: pods[minimum:], priority: u.priority, gang: u.gang})
			u = &unit{pods: pods[:minimum:minimum], priority: u.priority, gang: u.gang}
		}
		least = append(least, u)
	}
	return least, further
}

// serveFurther serves the pods beyond each minimum that has been met, once all other work has had its turn. The rest share their gang's fate.
func (g *Grower) serveFurther(short []shortfall, further []*unit) []shortfall {
	var loose []*unit
	for _, u := range further {
		if at := slices.IndexFunc(short, func(s shortfall) bool { return s.gang == u.gang }); at >= 0 {
			short[at].pods = append(short[at].pods, u.pods...)
		} else {
			loose = append(loose, &unit{pods: u.pods, priority: u.priority})
		}
	}
	return append(short, g.serveInTurn(loose)...)
}

// refuseGang reports all the pods of a gang, given why some of them cannot run.
func (g *Grower) refuseGang(u *unit, causes map[*model.Pod]model.Blocker) {
	first := u.pods[slices.IndexFunc(u.pods, func(pod *model.Pod) bool { _, ok := causes[pod]; return ok })]
	g.refuseAll(u, model.Blocker{
		Reason: model.GangIncomplete, Remedy: causes[first].Remedy,
		Detail: fmt.Sprintf("%d of the %s of gang %s cannot run: %s", len(causes), model.Counted(len(u.pods), "pod"), u.gang, causes[first].Detail),
	})
}

func (g *Grower) refuseAll(u *unit, whole model.Blocker) {
	for _, pod := range u.pods {
		if own := explain.Barred(pod); own != nil {
			g.draft.Refuse(pod, *own)
		} else {
			g.draft.Refuse(pod, whole)
		}
	}
	if slices.ContainsFunc(g.snap.Requests, func(r model.CapacityRequest) bool { return r.Name == u.gang && !r.Booked && !r.CheckOnly }) {
		g.plan.Requests = append(g.plan.Requests, model.RequestAnswer{Request: u.gang, Detail: whole.Detail})
	}
}
