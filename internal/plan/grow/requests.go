package grow

import (
	"cmp"
	"slices"

	"github.com/neap/neap/internal/model"
)

// checkRequests answers the requests that may only use the room that there is.
func (g *Grower) checkRequests(requests []*model.CapacityRequest) {
	for _, request := range requests {
		answer := model.RequestAnswer{Request: request.Name}
		if at := slices.IndexFunc(request.Pods, func(pod *model.Pod) bool { return pod.Refused != nil }); at >= 0 {
			answer.Detail = request.Pods[at].Refused.Detail
			g.plan.Requests = append(g.plan.Requests, answer)
			continue
		}
		answer.Met = g.state.Try(func() bool {
			for _, l := range g.draft.Launches() {
				g.state.SetClosed(l.Node, true)
			}
			left := g.placeSettled(request.Pods)
			for _, l := range g.draft.Launches() {
				g.state.SetClosed(l.Node, false)
			}
			if len(left) > 0 {
				answer.Detail = "there is no room for " + model.Counted(len(left), "pod") + " of its " + model.Counted(len(request.Pods), "pod")
			}
			return len(left) == 0
		})
		g.plan.Requests = append(g.plan.Requests, answer)
	}
}

// answerRequests says yes to the requests that have not been answered by now.
func (g *Grower) answerRequests() {
	for _, request := range g.snap.Requests {
		answered := slices.ContainsFunc(g.plan.Requests, func(a model.RequestAnswer) bool { return a.Request == request.Name })
		if !request.Booked && !answered {
			g.plan.Requests = append(g.plan.Requests, model.RequestAnswer{Request: request.Name, Met: true})
		}
	}
	slices.SortFunc(g.plan.Requests, func(a, b model.RequestAnswer) int { return cmp.Compare(a.Request, b.Request) })
}
