// Package lowerbound proves a cost under which no fleet can run some work.
//
// Begin with Of, the bound of a finished plan. It relaxes the work to a packing problem, whose bound package pack
// finds. Prover follows the bound of a running cluster, and carries a slow proof over from one snapshot to the next.
package lowerbound

import (
	"github.com/neap/neap/internal/pack"
	"github.com/neap/neap/internal/plan/draft"
)

// closeEnough is the part of a plan's cost that the quick bound must reach, or a slow one is sought.
const closeEnough = 0.96

// Of returns an hourly cost under which no fleet can run the work that a finished draft runs, given what that costs.
func Of(d *draft.Draft, cost float64) float64 { return prove(d, running(d), closeEnough*cost) }

// prove returns the bound for some work. One that falls short of aim gets more effort.
func prove(d *draft.Draft, work []demand, aim float64) float64 {
	if len(work) == 0 {
		return 0
	}
	x := &relaxation{draft: d, catalog: d.Catalog(), profiles: map[string]int{}}
	x.addItems(work)
	x.addOffers()
	x.addNodes()
	return pack.Bound(&x.problem, aim)
}
