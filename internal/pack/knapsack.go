package pack

import (
	"cmp"
	"math"
	"slices"
)

// knapsack is a search, by branch and bound, for the most valuable contents of one bin.
type knapsack struct {
	bin     *openBin
	choices []choice
	// rates fold the dimensions into one, in which a fractional filling is a ceiling.
	rates vector
	// The search stops when its work reaches until. beyond is the highest ceiling of a branch that it did not reach.
	work, until  int
	best, beyond float64
	found        []Take
}

type choice struct {
	candidate
	most   int
	weight float64
}

// mostWorth returns a value that no contents of a bin exceed, which is never less than least, and
// the best contents found that are worth more than least. The demand must be in s.left.
func (s *solver) mostWorth(t *binType, demand []Take, least float64, until int) (float64, []Take) {
	k := knapsack{bin: &s.bin, until: (until - s.work) / 4, best: least}
	s.bin.open(&t.amount)
	for _, d := range demand {
		if it := &s.items[d.Item]; s.value[d.Item] > 0 && t.holds(it) {
			if n, _ := s.bin.room(d.Item); n > 0 {
				k.choices = append(k.choices, choice{candidate{it.vector, s.value[d.Item], d.Item}, n, 0})
			}
		}
	}
	if k.tune(t.vector) > least {
		k.branch(0, 0)
	}
	s.work += k.work
	return max(k.best, k.beyond), k.found
}

// tune looks for the rates that give the lowest ceiling, by raising those of overfilled dimensions, and returns it.
func (k *knapsack) tune(capacity vector) float64 {
	rates := capacity.plus(vector{1, 1, 1, 1}, 1).inverse()
	lowest := math.Inf(1)
	best := vector{}
	for round := 0; round < 16 && lowest > k.best; round++ {
		k.weigh(rates)
		worth, load := k.ceiling(0, capacity)
		if worth < lowest {
			lowest = worth
			best = rates
		}
		nudge := func(load, capacity float64) float64 {
			return math.Pow(min(max((load+1)/(capacity+1), 0.25), 4), 3/float64(3+round))
		}
		rates = vector{
			rates.a * nudge(load.a, capacity.a), rates.b * nudge(load.b, capacity.b),
			rates.c * nudge(load.c, capacity.c), rates.d * nudge(load.d, capacity.d),
		}
	}
	k.weigh(best)
	return lowest
}

func (k *knapsack) weigh(rates vector) {
	k.rates = rates
	for i := range k.choices {
		k.choices[i].weight = k.choices[i].dot(rates)
	}
	slices.SortFunc(k.choices, func(a, b choice) int { return cmp.Compare(b.value*a.weight, a.value*b.weight) })
	k.work += 4 * len(k.choices)
}

// ceiling fills the free room fractionally from the choices after the first so many.
func (k *knapsack) ceiling(from int, free vector) (worth float64, load vector) {
	room := free.dot(k.rates)
	for i := from; i < len(k.choices); i++ {
		c := &k.choices[i]
		k.work++
		if !c.within(free) {
			continue
		}
		n := float64(c.most)
		if n*c.weight > room {
			n = room / c.weight
			return worth + n*c.value, load.plus(c.vector, n)
		}
		worth += n * c.value
		load = load.plus(c.vector, n)
		room -= n * c.weight
	}
	return worth, load
}

func (k *knapsack) branch(from int, worth float64) {
	if worth > k.best {
		k.best = worth
		k.found = slices.Clone(k.bin.takes)
	}
	for i := from; i < len(k.choices); i++ {
		c := &k.choices[i]
		if !c.within(k.bin.free.vector) {
			continue
		}
		more, _ := k.ceiling(i, k.bin.free.vector)
		if worth+more <= k.best {
			return
		}
		k.work += 10
		if k.work >= k.until {
			k.beyond = max(k.beyond, worth+more)
			return
		}
		n, _ := k.bin.room(c.item)
		for ; n > 0; n-- {
			k.work += 10
			k.bin.put(c.item, n)
			k.branch(i+1, worth+float64(n)*c.value)
			k.bin.put(c.item, -n)
		}
	}
}
