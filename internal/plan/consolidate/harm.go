package consolidate

import (
	"cmp"
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/place"
	"github.com/neap/neap/internal/plan/draft"
)

// harmCheck finds what a move would leave worse off. The rules for what a move may do to its own pods are in
// package fit. This adds those about the machines that it buys, and about what no steering can prevent.
type harmCheck struct {
	draft *draft.Draft
	snap  *model.Snapshot
	state *fit.State
	// roomless are the waiting expendable pods that would take any room that opens.
	roomless []*place.Batch
}

// judge notes what a move that is otherwise possible would leave worse off, given the pods that it placed.
func (h *harmCheck) judge(m *move, placed []*fit.Resident) {
	if m.reason().Forced() || !m.possible() {
		return
	}
	m.harm = h.draft.Harm(placed)
	if m.harm == nil {
		m.harm = h.beyondSteering(m, placed)
	}
	if m.harm == nil && m.reason() == model.DaemonWithoutRoom {
		m.harm = crowdsDaemons(m.bought)
	}
	if m.harm == nil && m.reason().SavesMoney() {
		m.harm = cmp.Or(h.needless(m.bought), h.concentration(m.bought))
	}
}

// beyondSteering returns the harm that could come of a move in ways that no steering prevents.
func (h *harmCheck) beyondSteering(m *move, placed []*fit.Resident) *model.Blocker {
	stakes := place.StakesOf(m.reason(), slices.ContainsFunc(m.nodes, func(c *candidate) bool { return c.mustGo(h.snap) }))
	if harm := h.draft.Placer.Forecast().LeftToChance(placed, func(*fit.Node) place.Stakes { return stakes }, h.draft.PlacedPlaceholders); harm != nil {
		return harm
	}
	return h.contested(m, placed)
}

// needsFreeRoom reports whether a move must not count on preemption, as its pods could then be worse off.
// Expendable pods may wait for ever, so an operator's order waits for them only where consent is at stake.
func (h *harmCheck) needsFreeRoom(m *move, placed []*fit.Resident) bool {
	if slices.ContainsFunc(m.nodes, func(c *candidate) bool { return c.reason == model.Retired || c.mustGo(h.snap) }) {
		return slices.ContainsFunc(placed, h.state.Moves.RisksConsent)
	}
	return slices.ContainsFunc(placed, func(r *fit.Resident) bool {
		return h.state.Moves.Delicate(r) || h.state.Moves.ApartOnceOthersLand(r, placed)
	})
}

// contested objects to a move that needs free room, if waiting expendable pods would take the room that it buys.
// They are bound as soon as a machine opens, which is before any pod of the move is evicted.
func (h *harmCheck) contested(m *move, placed []*fit.Resident) *model.Blocker {
	if len(h.roomless) == 0 || len(m.bought) == 0 {
		return nil
	}
	delicate := h.needsFreeRoom(m, placed)
	neverPreempts := func(r *fit.Resident) bool { return r.Planned() && r.Pod.Shape.NeverPreempts }
	var rival *model.Pod
	for _, l := range m.bought {
		if rival == nil && (delicate || slices.ContainsFunc(l.Node.Residents, neverPreempts)) {
			rival = h.draft.Placer.Forecast().CrowdsOut(h.roomless, l.Node)
		}
	}
	if rival == nil {
		return nil
	}
	remedy := "scale down the expendable work that is waiting"
	if !delicate {
		return &model.Blocker{
			Reason: model.RoomContested, Object: "pod/" + rival.Name, Remedy: remedy + ", or let the node's pods preempt",
			Detail: "is waiting and would take the room on the replacement from a pod that never preempts",
		}
	}
	if !m.reason().SavesMoney() && !slices.ContainsFunc(placed, h.state.Moves.RisksConsent) {
		remedy += ", retire the node, or set disruption.terminationGracePeriod in the pool"
	}
	return &model.Blocker{
		Reason: model.RoomContested, Object: "pod/" + rival.Name, Remedy: remedy,
		Detail: "is waiting and would take the room on the replacement, and pods that have to preempt may land where they are worse off",
	}
}

// needless objects to a last resort that none of its pods needs.
func (h *harmCheck) needless(bought []*draft.Launch) *model.Blocker {
	for _, l := range bought {
		if !h.draft.Catalog().Eligible.Justifies(l.Offer, l.Node) {
			return &model.Blocker{
				Reason: model.NotAgreed, Object: "nodepool/" + l.Node.Pool, Detail: "would buy " + l.Node.InstanceType + " for pods that do not need it",
				Remedy: "set placement.specialTypes to Compete",
			}
		}
	}
	return nil
}

// concentration objects if a machine that is bought to save money is in a market that holds too much.
// A pool that has too few markets to stay under its cap is let off.
func (h *harmCheck) concentration(bought []*draft.Launch) *model.Blocker {
	// A smaller bill raises the share of the markets in which earlier moves bought.
	earlier := slices.DeleteFunc(slices.Clone(h.draft.Launches()), func(l *draft.Launch) bool { return !l.Reason.SavesMoney() })
	for _, l := range append(earlier, bought...) {
		if !l.Node.Removed && l.Offer.Concentrated() && h.draft.Catalog().CanSpreadSpot(l.Offer.Usage) {
			return &model.Blocker{
				Reason: model.SpotConcentrated, Object: "nodepool/" + l.Node.Pool,
				Detail: "would have too much of its spot bill in " + l.Offer.MarketName(),
				Remedy: "allow more instance types, or raise spot.maxMarketPercent",
			}
		}
	}
	return nil
}
