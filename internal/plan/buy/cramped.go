package buy

import (
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/place"
)

// buyCramped serves the pods for which no machine can be had that holds all its daemons. The work comes before those.
func (u *purchase) buyCramped(batches []*place.Batch) {
	if len(batches) == 0 || len(u.catalog.Cramped) == 0 {
		return
	}
	u.tiers = slices.Concat(u.catalog.Tiers, u.catalog.Cramped)
	u.place(batches)
	u.buyAsRequested(place.Unfinished(batches))
	u.rebuyCrampedSpot()
}

// rebuyCrampedSpot chooses spot machines again where cramped ones have met an on-demand floor. No roomy one could be had before that.
func (u *purchase) rebuyCrampedSpot() {
	u.state.Try(func() bool {
		var pods []*model.Pod
		for _, l := range u.bought() {
			if o := l.Offer; o.Profile.Cramped && o.CapacityType == model.Spot && o.Usage.OnDemandFloor > 0 && !o.AllOrNone() {
				planned := slices.DeleteFunc(slices.Clone(l.Node.Residents), func(r *fit.Resident) bool { return !r.Planned() })
				pods = append(pods, place.Unwrap(u.placer.Lift(planned))...)
				u.draft.Cancel(l)
			}
		}
		if len(pods) == 0 {
			return false
		}
		batches := u.placer.Batches(pods)
		u.place(batches)
		return place.Count(batches) == 0
	})
}
