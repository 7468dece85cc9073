package regroup

import (
	"cmp"
	"math"
	"slices"
)

// layout is a set of bins in use, and a place in them for each tenant of the bins that are emptied.
// Places may break rules; the strain says by how much.
type layout struct {
	*search
	slots   []slot
	emptied []bool
	// misfits counts the things that break a rule other than that of room. It holds only while the layout settles.
	misfits int
	// cost is the sum of prices and tolls.
	cost float64
	// spare is the room that is left in all slots together.
	spare, scratch []int64
	// zones is by kind, and nil for one that is not spread.
	zones [][]zone
}

// slot is a bin in use.
type slot struct {
	*Bin
	// index is a place in Problem.Types if the bin is bought, and else in Problem.Bins.
	index  int
	bought bool
	things []thing
	free   []int64
	// overload is the strain of holding more than there is room for.
	overload float64
}

// thing is a tenant that moves.
type thing struct{ kind, from int }

// zone counts the things of one kind in one zone, and those of them that have come.
type zone struct{ all, come int }

func (s *search) start() *layout {
	l := &layout{search: s, emptied: make([]bool, len(s.Bins))}
	for i := range s.Bins {
		l.slots = append(l.slots, slot{Bin: &s.Bins[i], index: i})
	}
	l.tally()
	return l
}

// after returns the layout with a change made, and each thing that lost its bin where it strains least.
func (l *layout) after(ch change) *layout {
	next := &layout{search: l.search, emptied: slices.Clone(l.emptied)}
	staying := func(things []thing) []thing {
		return slices.DeleteFunc(slices.Clone(things), func(t thing) bool { return slices.Contains(ch.back, t.from) })
	}
	var homeless []thing
	for i, sl := range l.slots {
		if sl.things = staying(sl.things); !slices.Contains(ch.out, i) {
			next.slots = append(next.slots, sl)
			continue
		}
		if homeless = append(homeless, sl.things...); !sl.bought {
			next.emptied[sl.index] = true
			for _, kind := range sl.Tenants {
				homeless = append(homeless, thing{kind, sl.index})
			}
		}
	}
	for _, i := range ch.back {
		next.slots, next.emptied[i] = append(next.slots, slot{Bin: &l.Bins[i], index: i}), false
	}
	for _, i := range ch.bought {
		next.slots = append(next.slots, slot{Bin: &l.Types[i], index: i, bought: true})
	}
	next.tally()
	slices.SortStableFunc(homeless, func(a, b thing) int { return cmp.Compare(l.bulk(b.kind), l.bulk(a.kind)) })
	for _, t := range homeless {
		next.house(t)
	}
	return next
}

func (s *search) bulk(kind int) (bulk float64) {
	for d, amount := range s.Kinds[kind].Size {
		bulk += s.weights[d] * float64(amount)
	}
	return bulk
}

// tally works out all else from the slots' things and from which bins are emptied.
func (l *layout) tally() {
	l.spare, l.scratch = make([]int64, len(l.weights)), make([]int64, len(l.weights))
	l.zones = make([][]zone, len(l.Kinds))
	for kind, k := range l.Kinds {
		for _, things := range k.Spread {
			l.zones[kind] = append(l.zones[kind], zone{all: things})
		}
	}
	for i, emptied := range l.emptied {
		if b := &l.Bins[i]; emptied {
			l.cost += b.Toll
			add(l.spare, l.loads[i], -1)
			for _, kind := range b.Tenants {
				if zones := l.zones[kind]; zones != nil && zones[b.Zone].all > 0 {
					zones[b.Zone].all--
				}
			}
		}
	}
	for i := range l.slots {
		sl := &l.slots[i]
		things := sl.things
		sl.things, sl.free, sl.overload = things[:0], slices.Clone(sl.Room), 0
		for _, t := range things {
			l.put(t, sl)
		}
		l.cost += sl.Price
		add(l.spare, sl.Room, 1)
	}
	l.work += len(l.slots) + len(l.Kinds)
}

func (l *layout) house(t thing) {
	var best *slot
	least := math.Inf(1)
	for i := range l.slots {
		sl := &l.slots[i]
		if strain := l.overloadWith(sl, t.kind, none) - sl.overload + float64(l.crowding(sl, t.kind, 1)+l.skewing(t.kind, none, sl.Zone)); strain < least {
			best, least = sl, strain
		}
	}
	l.work += len(l.slots)
	l.put(t, best)
}

func (l *layout) put(t thing, sl *slot) {
	sl.things = append(sl.things, t)
	l.book(t.kind, sl, 1)
}

func (l *layout) take(sl *slot, i int) thing {
	t, last := sl.things[i], len(sl.things)-1
	sl.things[i], sl.things = sl.things[last], sl.things[:last]
	l.book(t.kind, sl, -1)
	return t
}

func (l *layout) book(kind int, sl *slot, things int) {
	add(sl.free, l.Kinds[kind].Size, int64(-things))
	sl.overload = l.overloadWith(sl, none, none)
	shift(l.zones[kind], sl.Zone, things)
}
