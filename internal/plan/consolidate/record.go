package consolidate

import (
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/draft"
	"github.com/neap/neap/internal/plan/explain"
)

// recorder makes moves part of the plan. Nothing undoes that.
type recorder struct {
	draft      *draft.Draft
	snap       *model.Snapshot
	state      *fit.State
	explainer  *explain.Explainer
	fleet      *fleet
	budgets    *budgets
	dependents *dependents
	harm       *harmCheck
	// moves counts those recorded, and so is the number of the latest.
	moves int
}

// record makes a move that the state already shows part of the plan.
func (rec *recorder) record(m *move, arrivals []*fit.Resident) {
	rec.moves++
	delicate := !rec.snap.Destination && slices.ContainsFunc(arrivals, rec.state.Moves.Delicate)
	needsFreeRoom := delicate && rec.harm.needsFreeRoom(m, arrivals)
	for _, c := range m.nodes {
		removal := model.Removal{Node: c.Name, Reason: c.reason, Move: rec.moves, Delicate: delicate, NeedsFreeRoom: needsFreeRoom}
		if c.overriding {
			// Earlier moves of the plan may have used up what the budgets had.
			removal.Overrides = c.overrides
			if len(c.overrides) == 0 {
				removal.Overrides = rec.budgets.tally.Overdrawn(c.disruptions)
			}
		}
		rec.draft.Plan.Remove = append(rec.draft.Plan.Remove, removal)
		rec.budgets.book(c, 1)
		if rec.snap.Destination {
			rec.draft.Catalog().Limits.Refund(c.Machine)
		}
	}
	for _, l := range m.bought {
		l.Reason = m.reason()
		l.Move = rec.moves
		if l.Reason.SavesMoney() {
			l.MaxPrice = l.Node.Price + m.gain()/float64(len(m.bought))
		}
		rec.fleet.surged[l.Node.Pool] = true
		// One move must not fail because another did.
		rec.state.SetClosed(l.Node, !rec.snap.Destination)
	}
	for _, r := range arrivals {
		if r.Node.Source != nil && !rec.draft.Placeholder(r.Pod) {
			target := rec.fleet.byIndex[r.Node.Index]
			target.receives = !rec.snap.Destination
			target.worth += rec.draft.Catalog().Estimate.Share(r.Class)
		}
	}
	rec.dependents.note(arrivals)
	for _, pod := range m.left {
		if !rec.draft.Placeholder(pod) {
			rec.draft.Refuse(pod, rec.stranded(pod))
		}
	}
}

// stranded says why a pod of a forced removal has no other node.
func (rec *recorder) stranded(pod *model.Pod) model.Blocker {
	if pod.Refused != nil {
		return *pod.Refused
	}
	b := model.Blocker{Reason: model.NoOfferingFits, Detail: "loses its node, and has no other"}
	if why := rec.explainer.Pools(pod); len(why) > 0 {
		b.Reason = why[0].Reason
		b.Detail += ": " + why[0].Detail
		b.Remedy = why[0].Remedy
	}
	return b
}
