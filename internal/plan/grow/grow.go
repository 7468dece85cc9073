// Package grow finds room for waiting work, and buys what that work, the pools' floors and their headroom need.
//
// Begin with Grower.Run, which lists the steps. This package decides who is served and in which order.
// Package place puts pods in the room that there is, and package buy chooses machines.
package grow

import (
	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/place"
	"github.com/neap/neap/internal/plan/buy"
	"github.com/neap/neap/internal/plan/draft"
	"github.com/neap/neap/internal/plan/explain"
)

// Grower plans the growth of one draft. Run comes first and Report last.
type Grower struct {
	draft     *draft.Draft
	snap      *model.Snapshot
	state     *fit.State
	plan      *model.Plan
	placer    *place.Placer
	buyer     *buy.Buyer
	explainer *explain.Explainer
	floors    floors

	// unmet is the waiting work that has no room so far. It is not in the plan until Report.
	unmet []shortfall
	// roomless are the waiting expendable pods for which Run found no room.
	roomless []*place.Batch
}

// New returns the grower of a draft in which nothing has been planned yet.
func New(d *draft.Draft) *Grower {
	buyer := buy.New(d)
	return &Grower{
		draft: d, snap: d.Snap, state: d.State, plan: d.Plan, placer: d.Placer,
		buyer: buyer, explainer: explain.New(d), floors: floors{draft: d, buyer: buyer},
	}
}

// Run finds room for waiting work, for the pods of nodes on their way out, and for floors and headroom.
func (g *Grower) Run() {
	d := g.readDemand()
	g.reopenClosing(d)
	g.reopenIdle(d)
	d.units = append(d.units, unitsOf(g.dropGoing())...)
	sortUnits(d.units)

	g.floors.fillGroups()
	g.placer.Waiting(d.booked)
	g.unmet = g.serve(d.units)
	g.reopenForUnmet()
	g.serveDespiteSpreads()
	g.buyAhead()
	g.floors.keepHeadroom()
	g.floors.fillPools()
	// A spot group may have had to wait for its pool's on-demand floor.
	g.floors.fillGroups()
	g.settle()
	g.checkRequests(d.checks)
	g.placeExpendable(d.expendable)
}

// Roomless returns the waiting expendable pods that have no room. The scheduler gives them any that opens.
func (g *Grower) Roomless() []*place.Batch { return g.roomless }

// Report says why work stays without room, and what became of capacity requests.
func (g *Grower) Report() {
	for _, left := range g.unmet {
		g.refuseLeft(left)
	}
	g.answerRequests()
}
