package regroup

import "slices"

// change takes some bins out of a layout, and puts others in.
type change struct {
	// out are places in layout.slots.
	out []int
	// back are emptied bins that stay after all, and bought are types.
	back, bought []int
}

// detour is the largest share of its cost by which a change may make a layout dearer, in the hope of
// a better one beyond. It shrinks to nothing as the effort is spent.
const detour = 0.005

// propose draws a change, and reports whether it is worth trying. Most are not, so it allocates nothing until one is.
func (s *search) propose(l *layout) (change, bool) {
	if len(l.slots) == 0 {
		return change{}, false
	}
	var out, back, bought [3]int
	ch := change{out[:0], back[:0], bought[:0]}
	saving := 0.0
	spare := append(l.scratch[:0], l.spare...)
	for range 1 + s.rng.IntN(len(out)) {
		i := s.rng.IntN(len(l.slots))
		sl := &l.slots[i]
		if slices.Contains(ch.out, i) || !sl.bought && sl.Toll >= sl.Price {
			continue
		}
		ch.out, saving = append(ch.out, i), saving+sl.worth()
		if add(spare, sl.Room, -1); !sl.bought {
			add(spare, s.loads[sl.index], -1)
		}
	}
	if len(ch.out) == 0 {
		return change{}, false
	}
	for range s.rng.IntN(len(back) + 1) {
		if i := s.movable[s.rng.IntN(len(s.movable))]; s.rng.IntN(2) == 0 && l.emptied[i] && !slices.Contains(ch.back, i) {
			ch.back, saving = append(ch.back, i), saving-s.Bins[i].worth()
			add(spare, s.Bins[i].Room, 1)
			add(spare, s.loads[i], 1)
		} else if len(s.Types) > 0 {
			i = s.rng.IntN(len(s.Types))
			ch.bought, saving = append(ch.bought, i), saving-s.Types[i].Price
			add(spare, s.Types[i].Room, 1)
		}
	}
	if saving < rounding-detour*l.cost*s.rng.Float64()*(1-float64(s.work)/float64(s.Effort)) || slices.Min(spare) < 0 || !l.affords(ch) {
		return change{}, false
	}
	return change{slices.Clone(ch.out), slices.Clone(ch.back), slices.Clone(ch.bought)}, true
}

// affords reports whether, after a change, the dearest bins that can be emptied at once pay for all that are bought.
func (l *layout) affords(ch change) bool {
	owed := 0.0
	for _, i := range ch.bought {
		owed += l.Types[i].Price
	}
	for i, sl := range l.slots {
		if sl.bought && !slices.Contains(ch.out, i) {
			owed += sl.Price
		}
	}
	if l.AtOnce == 0 || owed == 0 {
		return true
	}
	l.work += len(l.Bins) / 4
	payers := 0
	for _, i := range l.movable {
		goes := l.emptied[i] && !slices.Contains(ch.back, i) ||
			slices.ContainsFunc(ch.out, func(at int) bool { return !l.slots[at].bought && l.slots[at].index == i })
		if goes && payers < l.AtOnce {
			payers, owed = payers+1, owed-l.Bins[i].worth()
		}
	}
	return owed < 0
}
