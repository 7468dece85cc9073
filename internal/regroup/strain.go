package regroup

import "math"

// none stands in for a kind or a zone.
const none = -1

// overloadWith is the slot's overload if a thing of one kind came and one of another went, in average things.
func (l *layout) overloadWith(sl *slot, comes, goes int) (overload float64) {
	for d, free := range sl.free {
		if comes != none {
			free -= l.Kinds[comes].Size[d]
		}
		if goes != none {
			free += l.Kinds[goes].Size[d]
		}
		if free < 0 {
			overload -= l.weights[d] * float64(free)
		}
	}
	return overload
}

// crowding is the change in the number of things that the slot does not take, if one came (1) or went (-1).
func (l *layout) crowding(sl *slot, kind, change int) int {
	most := sl.Takes[kind]
	if most > len(sl.things) {
		return 0
	}
	there := count(sl.things, kind)
	return max(there+change-most, 0) - max(there-most, 0)
}

func count(things []thing, kind int) (n int) {
	for _, t := range things {
		if t.kind == kind {
			n++
		}
	}
	return n
}

// skewing is the change in a kind's skew if one of its things went from one zone to another.
func (l *layout) skewing(kind, from, to int) int {
	zones := l.zones[kind]
	if zones == nil || from == to {
		return 0
	}
	before := l.skew(kind)
	shift(zones, from, -1)
	shift(zones, to, 1)
	after := l.skew(kind)
	shift(zones, to, -1)
	shift(zones, from, 1)
	return after - before
}

func shift(zones []zone, at, things int) {
	if zones == nil || at == none {
		return
	}
	if zones[at].come += things; zones[at].all >= 0 {
		zones[at].all += things
	}
}

// skew counts the things of a kind that have come to a zone which may not have them. A zone that was
// too full already, and gets none, is no concern.
func (l *layout) skew(kind int) (things int) {
	least := math.MaxInt
	for _, z := range l.zones[kind] {
		if z.all >= 0 {
			least = min(least, z.all)
		}
	}
	for _, z := range l.zones[kind] {
		if z.all < 0 {
			things += z.come
		} else {
			things += min(z.come, max(z.all-least-l.Kinds[kind].MaxSkew, 0))
		}
	}
	return things
}

// strain is 0 exactly when every thing may be where it is. It counts the misfits afresh.
func (l *layout) strain() (strain float64) {
	l.misfits = 0
	for i := range l.slots {
		sl := &l.slots[i]
		strain += sl.overload
		for at, t := range sl.things {
			if most := sl.Takes[t.kind]; most <= at && count(sl.things[:at], t.kind) >= most {
				l.misfits++
			}
		}
	}
	for kind := range l.zones {
		l.misfits += l.skew(kind)
	}
	return strain + float64(l.misfits)
}
