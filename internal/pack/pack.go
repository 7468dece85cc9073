// Package pack finds cheap bins for items, and a cost that no packing can beat.
//
// It knows nothing of clusters. Its effort is counted in steps, never timed, and it runs on one
// goroutine, so the same problem always has the same answer. docs/planner.md describes the method.
package pack

import (
	"encoding/binary"
	"math"
	"slices"
)

// Problem is items to pack and the types of bin on offer. All sizes and capacities have one length.
type Problem struct {
	Items []Item
	Types []Type
	// Admits says, by Item.Filter and then by Type.Profile, which bins may hold which items.
	Admits [][]bool
	// Budgets are the amounts on which bins draw.
	Budgets []float64
	// Below, if positive, is a cost at or above which a packing is of no interest. Solve may then give up early.
	Below float64
	// Seed decides what the search tries at random.
	Seed uint64
}

// Item is Count things of one size.
type Item struct {
	Size   []int64
	Count  int
	Filter int
	// Marks are the counters, numbered from 0, that each of the things raises by one in its bin.
	Marks []int
	// Caps hold in every bin that has one of the things.
	Caps []Cap
}

// AppendKey spells the item, its count aside, so that items which Solve and Bound cannot tell apart can be merged.
func (it *Item) AppendKey(key []byte) []byte {
	for _, amount := range it.Size {
		key = binary.AppendVarint(key, amount)
	}
	key = binary.AppendVarint(binary.AppendVarint(key, int64(it.Filter)), int64(len(it.Marks)))
	for _, counter := range it.Marks {
		key = binary.AppendVarint(key, int64(counter))
	}
	for _, c := range it.Caps {
		key = binary.AppendVarint(binary.AppendVarint(key, int64(c.Counter)), int64(c.Most))
	}
	return key
}

// Cap is the highest that a counter may be.
type Cap struct{ Counter, Most int }

// Type is a kind of bin.
type Type struct {
	Capacity []int64
	Price    float64
	Profile  int
	Draws    []Draw
	// Stock, if positive, is how many there are. Only Bound reads it; for Solve, a stock is a budget.
	Stock int
}

// Draw is what one bin takes from a budget.
type Draw struct {
	Budget int
	Amount float64
}

// Take is a number of one item.
type Take struct{ Item, Count int }

// Bin is Count bins of one type with the same contents.
type Bin struct {
	Type, Count int
	Takes       []Take
}

// Solve packs as many of the items as the types and budgets allow, as cheaply as it can.
func Solve(p *Problem) []Bin {
	in := compile(p)
	in.setTypes(in.useful(p.Budgets, p.Below))
	s := newSolver(in, p.Budgets, p.Below, p.Seed)
	demand := s.packable()
	if len(demand) == 0 {
		return nil
	}
	best := s.solve(demand)
	if len(best.left) > 0 && !s.gaveUp {
		best = s.stretch(demand, best)
	}
	bins := slices.Clone(best.bins)
	for i := range bins {
		bins[i].Type = s.types[bins[i].Type].source
	}
	return bins
}

// packing is an answer for some demand.
type packing struct {
	bins []Bin
	cost float64
	// left is the demand that the budgets had no room for, and lost is its worth.
	left []Take
	lost float64
}

func (p packing) beats(other packing) bool {
	if math.Abs(p.lost-other.lost) > tiny*(p.lost+other.lost) {
		return p.lost < other.lost
	}
	return p.cost < other.cost*(1-tiny)
}

// join returns the bins of p and of rest, which packs what p had left.
func (p packing) join(rest packing) packing {
	rest.bins = slices.Concat(p.bins, rest.bins)
	rest.cost += p.cost
	return rest
}

const (
	tiny = 1e-9
	// closeEnough is the gap to a lower bound at which the search stops.
	closeEnough = 0.007
	// Bins that hold fineGrained things each are filled to the brim by the first greedy packing. What gap
	// is left then is mostly the looseness of the quick bound, so closeEnoughIfFine is enough.
	fineGrained       = 32
	closeEnoughIfFine = 0.025
	// mostItems is how many items are packed together. More are split, so that time grows in line with them.
	mostItems = 600
)

func things(demand []Take) int {
	n := 0
	for _, d := range demand {
		n += d.Count
	}
	return n
}
