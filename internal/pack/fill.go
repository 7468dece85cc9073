package pack

import (
	"math"
	"slices"
)

// counter is the state of one counter in the open bin.
type counter struct {
	count int
	// limit is one more than the lowest cap in force, or 0 if there is none.
	limit int
}

// openBin is the one bin that is being filled.
type openBin struct {
	free  amount
	takes []Take
	// place is, by item, one more than its index in takes, or 0.
	place    []int32
	counters []counter
	// eligible are the items that the empty bin could hold, and running those that still may fit.
	eligible, running []candidate
}

// candidate repeats what the inner loops read of an item, so that they read memory in order.
type candidate struct {
	vector
	value float64
	item  int
}

// open starts an empty bin.
func (s *solver) open(capacity *amount) {
	b := &s.bin
	for _, take := range b.takes {
		s.resetCounters(&s.items[take.Item])
		b.place[take.Item] = 0
	}
	b.takes = b.takes[:0]
	b.free.vector = capacity.vector
	b.free.more = append(b.free.more[:0], capacity.more...)
}

func (s *solver) resetCounters(it *item) {
	for _, c := range it.Marks {
		s.bin.counters[c] = counter{}
	}
	for _, c := range it.Caps {
		s.bin.counters[c.Counter] = counter{}
	}
}

// put adds n of an item to the open bin, or takes them out if n is negative.
func (s *solver) put(i, n int) {
	b := &s.bin
	it := &s.items[i]
	b.free.add(&it.amount, -n)
	for _, c := range it.Marks {
		b.counters[c].count += n
	}
	at := b.place[i] - 1
	if at < 0 {
		b.takes = append(b.takes, Take{i, n})
		b.place[i] = int32(len(b.takes))
		b.impose(it.Caps)
		return
	}
	b.takes[at].Count += n
	if b.takes[at].Count > 0 {
		return
	}
	last := b.takes[len(b.takes)-1]
	b.takes[at] = last
	b.place[last.Item] = at + 1
	b.takes = b.takes[:len(b.takes)-1]
	b.place[i] = 0
	if len(it.Caps) > 0 {
		for _, c := range it.Caps {
			b.counters[c.Counter].limit = 0
		}
		for _, take := range b.takes {
			b.impose(s.items[take.Item].Caps)
		}
	}
}

func (b *openBin) impose(caps []Cap) {
	for _, c := range caps {
		if limit := &b.counters[c.Counter].limit; *limit == 0 || c.Most+1 < *limit {
			*limit = c.Most + 1
		}
	}
}

// allowed is how many more of an item the open bin's counters allow.
func (s *solver) allowed(it *item) int {
	most := math.MaxInt32
	for _, c := range it.Marks {
		if state := s.bin.counters[c]; state.limit > 0 {
			most = min(most, state.limit-1-state.count)
		}
	}
	for _, c := range it.Caps {
		slack := c.Most - s.bin.counters[c.Counter].count
		if slack < 0 {
			return 0
		}
		if slack < most && slices.Contains(it.Marks, c.Counter) {
			most = slack
		}
	}
	return most
}

// room is how many more of an item fit in the open bin and are left to pack, and how many would fit by size alone.
func (s *solver) room(i int) (n, bySize int) {
	b := &s.bin
	it := &s.items[i]
	fit := float64(math.MaxInt32)
	limit := func(free, size float64) {
		if free < fit*size {
			fit = free / size
		}
	}
	limit(b.free.a, it.a)
	limit(b.free.b, it.b)
	limit(b.free.c, it.c)
	limit(b.free.d, it.d)
	n = s.left[i]
	if at := b.place[i] - 1; at >= 0 {
		n -= b.takes[at].Count
	}
	if it.intricate {
		for d, size := range it.more {
			limit(b.free.more[d], size)
		}
		n = min(n, s.allowed(it))
	}
	return min(n, int(fit)), int(fit)
}

// fill packs one bin with as much value as a greedy search finds, and returns that value. Each step
// takes the item worth most for its share of the room that remains, which keeps the dimensions in step.
func (s *solver) fill(t *binType, demand []Take) float64 {
	b := &s.bin
	s.open(&t.amount)
	b.eligible = b.eligible[:0]
	for _, d := range demand {
		if it := &s.items[d.Item]; s.left[d.Item] > 0 && s.value[d.Item] > 0 && t.admits[it.Filter] && it.within(t.vector) {
			b.eligible = append(b.eligible, candidate{it.vector, s.value[d.Item], d.Item})
		}
	}
	s.work += len(demand) + 10
	s.lead(t)
	s.topUp()
	return s.worth(b.takes)
}

// lead starts the open bin with the most valuable thing of the pacing crowd that it can hold.
func (s *solver) lead(t *binType) {
	lead := -1
	for _, m := range s.pace.members {
		if s.left[m.Item] > 0 && t.holds(&s.items[m.Item]) && (lead < 0 || s.value[m.Item] > s.value[lead]) {
			lead = m.Item
		}
	}
	if lead >= 0 {
		s.put(lead, 1)
	}
}

// topUp adds to the open bin until nothing fits.
func (s *solver) topUp() {
	b := &s.bin
	running := append(b.running[:0], b.eligible...)
	b.running = running
	for {
		free := b.free.vector
		scarcity := b.free.inverse()
		best := -1
		bestValue := 0.0
		bestWeight := 1.0
		s.work += len(running) + 10
		kept := 0
		for i := range running {
			c := &running[i]
			if !c.within(free) {
				continue
			}
			if weight := c.dot(scarcity) + tiny; c.value*bestWeight > bestValue*weight {
				if it := &s.items[c.item]; it.intricate && s.allowed(it) <= 0 {
					continue
				}
				best = kept
				bestValue = c.value
				bestWeight = weight
			}
			running[kept] = *c
			kept++
		}
		running = running[:kept]
		if best < 0 {
			return
		}
		n, bySize := s.room(running[best].item)
		step := min(n, max(1, bySize/3))
		if step > 0 {
			s.put(running[best].item, step)
		}
		if step == n {
			running[best] = running[kept-1]
			running = running[:kept-1]
		}
	}
}

// improve trades things in the open bin for others of more value, and returns the value in the end.
func (s *solver) improve() float64 {
	b := &s.bin
	// What went in last had the least choice, so that is where a trade is likely.
	var latest [6]Take
	for range 4 {
		var out, in Take
		gain := 0.0
		for _, take := range latest[:copy(latest[:], b.takes[max(len(b.takes)-len(latest), 0):])] {
			for removed := 1; removed <= min(take.Count, 2); removed++ {
				lost := s.value[take.Item] * float64(removed)
				s.put(take.Item, -removed)
				if best, value := s.bestSingle(lost*(1+tiny) + gain); best.Count > 0 {
					out = Take{take.Item, removed}
					in = best
					gain = value - lost
				}
				s.put(take.Item, removed)
			}
		}
		if in.Count == 0 {
			break
		}
		s.put(out.Item, -out.Count)
		s.put(in.Item, in.Count)
		s.topUp()
	}
	return s.worth(b.takes)
}

// bestSingle finds the one item that adds most to the open bin, if it adds more than least.
func (s *solver) bestSingle(least float64) (best Take, value float64) {
	b := &s.bin
	free := b.free.vector
	scarcity := b.free.inverse()
	s.work += len(b.eligible) + 10
	for i := range b.eligible {
		c := &b.eligible[i]
		if !c.within(free) || c.value*float64(s.left[c.item]) <= least || c.value <= least*c.peak(scarcity) {
			continue
		}
		s.work += 4
		if n, _ := s.room(c.item); n > 0 && c.value*float64(n) > least {
			least = c.value * float64(n)
			best = Take{c.item, n}
		}
	}
	return best, least
}

// compatible reports whether the caps allow the takes in one bin.
func (s *solver) compatible(takes []Take) bool {
	s.open(&s.types[0].amount)
	for _, take := range takes {
		if it := &s.items[take.Item]; len(it.Marks)+len(it.Caps) > 0 {
			if s.allowed(it) < take.Count {
				return false
			}
			s.put(take.Item, take.Count)
		}
	}
	return true
}
