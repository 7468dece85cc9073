package regroup

import "math/bits"

// Strain is measured in average things.
const (
	// heat is the mean rise in strain that a shuffle may bring, and hottest the largest.
	heat, hottest = 0.02, 10 * heat
	// A round has stepsPerThing shuffles for each thing. Another follows, up to mostRounds, if it left
	// no more than the hopeful share of the strain: most layouts cannot settle, and show it early.
	stepsPerThing, mostRounds, hopeful = 10, 20, 0.9
	// redraws is how often a slot is drawn again in search of an overloaded one.
	redraws = 3
	// swapsPerMove is roughly how many swaps are tried for each plain move, as full slots allow little else.
	swapsPerMove = 4
)

// settle moves and swaps things until none is out of place, and reports whether it got there.
func (s *search) settle(l *layout) bool {
	things := 0
	for _, sl := range l.slots {
		things += len(sl.things)
	}
	strain := l.strain()
	least := strain
	for round := 0; strain > rounding && len(l.slots) > 1 && round < mostRounds; round++ {
		before := least
		for range stepsPerThing * things {
			s.work++
			if strain += l.shuffle(); strain < least {
				if least = strain; strain < rounding {
					break
				}
			}
		}
		if least > hopeful*before {
			break
		}
	}
	return l.strain() == 0
}

// dice is random bits, from which several small numbers are drawn for the price of one.
type dice uint64

// below returns a number from 0 to n-1.
func (d *dice) below(n int) int {
	number, rest := bits.Mul64(uint64(*d), uint64(n))
	*d = dice(rest)
	return int(number)
}

// shuffle tries to move one thing to another slot, or to swap two, and returns the change in strain.
func (l *layout) shuffle() float64 {
	d := dice(l.pcg.Uint64())
	a, b := &l.slots[d.below(len(l.slots))], &l.slots[d.below(len(l.slots))]
	for n := 0; n < redraws && a.overload == 0; n++ {
		a = &l.slots[d.below(len(l.slots))]
	}
	if a == b || len(a.things) == 0 {
		return 0
	}
	i, j := d.below(len(a.things)), d.below(len(b.things)+1+len(b.things)/swapsPerMove)
	goes, comes := a.things[i].kind, none
	if j < len(b.things) {
		comes = b.things[j].kind
	}
	if goes == comes {
		return 0
	}
	out, in := l.Kinds[goes].Size, l.nothing
	if comes != none {
		in = l.Kinds[comes].Size
	}
	change := -a.overload - b.overload
	for k, weight := range l.weights {
		moved := out[k] - in[k]
		change += weight * float64(max(-a.free[k]-moved, 0)+max(moved-b.free[k], 0))
	}
	if change > hottest && l.misfits == 0 {
		return 0
	}
	broken := l.crowding(a, goes, -1) + l.crowding(b, goes, 1) + l.skewing(goes, a.Zone, b.Zone)
	if comes != none {
		broken += l.crowding(b, comes, -1) + l.crowding(a, comes, 1) + l.skewing(comes, b.Zone, a.Zone)
	}
	change += float64(broken)
	if change > 0 && (change > hottest || change > heat*l.rng.ExpFloat64()) {
		return 0
	}
	l.misfits += broken
	t := l.take(a, i)
	if comes != none {
		l.put(l.take(b, j), a)
	}
	l.put(t, b)
	return change
}
