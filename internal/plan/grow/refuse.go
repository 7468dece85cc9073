package grow

import (
	"fmt"
	"slices"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/explain"
)

// refuseLeft reports the pods of a unit that found no room.
func (g *Grower) refuseLeft(s shortfall) {
	if s.gang != "" {
		g.refuseGang(s.unit, s.causes)
		return
	}
	for _, pod := range s.pods {
		if cause, ok := s.causes[pod]; ok {
			g.draft.Refuse(pod, cause)
		}
	}
}

// refuseGang reports all the pods of a gang, given why some of them cannot run.
func (g *Grower) refuseGang(u *unit, causes map[*model.Pod]model.Blocker) {
	first := u.pods[slices.IndexFunc(u.pods, func(pod *model.Pod) bool { _, ok := causes[pod]; return ok })]
	whole := model.Blocker{
		Reason: model.GangIncomplete, Remedy: causes[first].Remedy,
		Detail: fmt.Sprintf("%d of the %s of gang %s cannot run: %s", len(causes), model.Counted(len(u.pods), "pod"), u.gang, causes[first].Detail),
	}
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
