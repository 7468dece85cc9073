// Package regroup chooses which bins to keep, which to empty and which to buy, for things that
// are in bins already.
//
// Where package pack starts from nothing, this starts from what there is, and pays a toll for each
// bin that it empties. It knows nothing of clusters. Its effort is counted in steps, and the same
// problem always has the same answer. docs/disruption.md describes the method.
package regroup

import (
	"cmp"
	"math/rand/v2"
	"slices"
)

// Problem is bins with things in them, and the types of bin for sale. All sizes and rooms have one length.
type Problem struct {
	Kinds []Kind
	Bins  []Bin
	// Types may each be bought any number of times. They have no tenants.
	Types []Bin
	// AtOnce, if positive, is how many bins can be emptied together. So many must pay for all that are bought.
	AtOnce int
	Seed   uint64
	// Effort is the number of steps that the search may take.
	Effort int
}

// Kind is things that are alike.
type Kind struct {
	Size []int64
	// MaxSkew, if positive, is how many more of them than the emptiest zone has a zone may have, if it gets any.
	MaxSkew int
	// Spread is how many each zone has now, or -1 for a zone that does not count. It goes with MaxSkew.
	Spread []int
}

// Bin is one that there is, or a type for sale.
type Bin struct {
	Price float64
	// Toll is the cost of emptying the bin. It is infinite for one that has to stay.
	Toll float64
	// Room is what is free beside the tenants.
	Room []int64
	Zone int
	// Takes is, by kind, the most things that may come.
	Takes []int
	// Tenants has the kind of each thing that needs another bin if this one is emptied.
	Tenants []int
}

// worth is what doing without the bin would save.
func (b *Bin) worth() float64 { return b.Price - b.Toll }

// Answer is a way to hold the things for less. Things in bins that stay do not move.
type Answer struct {
	// Emptied are places in Problem.Bins, in order. There are none if nothing better was found.
	Emptied []int
	// Filled are the bins that stay and get things, and Bought the new ones.
	Filled, Bought []Intake
}

// Intake is a place in Problem.Bins or Problem.Types, and the kind of each thing that comes to it.
type Intake struct {
	Bin   int
	Kinds []int
}

// Solve lowers the sum of the prices of the bins in use and the tolls of those emptied.
//
// It draws small changes to the set of bins at random. One that costs less, and leaves enough room in
// all, is kept if the things can then be shuffled until none is out of place.
func Solve(p *Problem) Answer {
	if len(p.Bins) == 0 {
		return Answer{}
	}
	s := newSearch(p)
	now := s.start()
	best := now
	for idle := 0; len(s.movable) > 0 && s.work < p.Effort && idle < patience; idle++ {
		s.work++
		ch, ok := s.propose(now)
		if !ok {
			continue
		}
		if next := now.after(ch); s.settle(next) {
			now, idle = next, 0
			if now.cost < best.cost {
				best = now
			}
		}
	}
	return best.answer()
}

// patience is how many changes in a row may be drawn in vain.
const patience = 200_000

const rounding = 1e-9

// search is what stays the same from one layout to the next.
type search struct {
	*Problem
	// rng draws from pcg, which the inner loop reads directly.
	rng *rand.Rand
	pcg *rand.PCG
	// work counts the steps taken.
	work int
	// nothing is a size of zero.
	nothing []int64
	// weights make the average thing 1 in each dimension.
	weights []float64
	// movable are the places of the bins that may be emptied, those worth most first.
	movable []int
	// loads has, by bin, what its tenants take.
	loads [][]int64
}

func newSearch(p *Problem) *search {
	s := &search{Problem: p, pcg: rand.NewPCG(p.Seed, 0x726567726f7570)}
	dims := len(p.Bins[0].Room)
	s.rng, s.nothing = rand.New(s.pcg), make([]int64, dims)
	totals, things := make([]int64, dims), 0
	for i, b := range p.Bins {
		load := make([]int64, dims)
		for _, kind := range b.Tenants {
			add(load, p.Kinds[kind].Size, 1)
		}
		add(totals, load, 1)
		s.loads, things = append(s.loads, load), things+len(b.Tenants)
		if b.Toll < b.Price {
			s.movable = append(s.movable, i)
		}
	}
	slices.SortStableFunc(s.movable, func(a, b int) int { return cmp.Compare(p.Bins[b].worth(), p.Bins[a].worth()) })
	for _, total := range totals {
		s.weights = append(s.weights, float64(things)/float64(max(total, 1)))
	}
	return s
}

func add(to, amounts []int64, times int64) {
	for d, amount := range amounts {
		to[d] += times * amount
	}
}

func (l *layout) answer() (a Answer) {
	for i, emptied := range l.emptied {
		if emptied {
			a.Emptied = append(a.Emptied, i)
		}
	}
	for _, sl := range l.slots {
		if len(sl.things) == 0 {
			continue
		}
		intake := Intake{Bin: sl.index}
		for _, t := range sl.things {
			intake.Kinds = append(intake.Kinds, t.kind)
		}
		slices.Sort(intake.Kinds)
		if sl.bought {
			a.Bought = append(a.Bought, intake)
		} else {
			a.Filled = append(a.Filled, intake)
		}
	}
	return a
}
