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

// openBin is the one bin that is being filled, and the greedy search for its contents.
type openBin struct {
	// items, value and left are the solver's, and are only read. The steps taken are added to work.
	items []item
	value values
	left  []int
	work  *int

	free  amount
	takes []Take
	// place is, by item, one more than its index in takes, or 0.
	place []int32
	// counters are zero but for those that the items in takes mark or cap.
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
func (b *openBin) open(capacity *amount) {
	for _, take := range b.takes {
		b.resetCounters(&b.items[take.Item])
		b.place[take.Item] = 0
	}
	b.takes = b.takes[:0]
	b.free.vector = capacity.vector
	b.free.more = append(b.free.more[:0], capacity.more...)
}

func (b *openBin) resetCounters(it *item) {
	for _, c := range it.Marks {
		b.counters[c] = counter{}
	}
	for _, c := range it.Caps {
		b.counters[c.Counter] = counter{}
	}
}

// put adds n of an item to the open bin, or takes them out if n is negative.
func (b *openBin) put(i, n int) {
	it := &b.items[i]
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
			b.impose(b.items[take.Item].Caps)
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
func (b *openBin) allowed(it *item) int {
	most := math.MaxInt32
	for _, c := range it.Marks {
		if state := b.counters[c]; state.limit > 0 {
			most = min(most, state.limit-1-state.count)
		}
	}
	for _, c := range it.Caps {
		slack := c.Most - b.counters[c.Counter].count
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
func (b *openBin) room(i int) (n, bySize int) {
	it := &b.items[i]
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
	n = b.left[i]
	if at := b.place[i] - 1; at >= 0 {
		n -= b.takes[at].Count
	}
	if it.constrained {
		for d, size := range it.more {
			limit(b.free.more[d], size)
		}
		n = min(n, b.allowed(it))
	}
	return min(n, int(fit)), int(fit)
}

// fill packs one bin with as much value as a greedy search finds, and returns that value. Each step
// takes the item worth most for its share of the room that remains, which keeps the dimensions in step.
func (b *openBin) fill(t *binType, demand []Take, pacing *conflictSet) float64 {
	b.open(&t.amount)
	b.eligible = b.eligible[:0]
	for _, d := range demand {
		if it := &b.items[d.Item]; b.left[d.Item] > 0 && b.value[d.Item] > 0 && t.admits[it.Filter] && it.within(t.vector) {
			b.eligible = append(b.eligible, candidate{it.vector, b.value[d.Item], d.Item})
		}
	}
	*b.work += len(demand) + 10
	b.lead(t, pacing)
	b.topUp()
	return b.value.of(b.takes)
}

// lead starts the open bin with the most valuable thing of the pacing conflict set that it can hold.
func (b *openBin) lead(t *binType, pacing *conflictSet) {
	lead := -1
	for _, m := range pacing.members {
		if b.left[m.Item] > 0 && t.holds(&b.items[m.Item]) && (lead < 0 || b.value[m.Item] > b.value[lead]) {
			lead = m.Item
		}
	}
	if lead >= 0 {
		b.put(lead, 1)
	}
}

// topUp adds to the open bin until nothing fits.
func (b *openBin) topUp() {
	running := append(b.running[:0], b.eligible...)
	b.running = running
	for {
		free := b.free.vector
		scarcity := b.free.inverse()
		best := -1
		bestValue := 0.0
		bestWeight := 1.0
		*b.work += len(running) + 10
		kept := 0
		for i := range running {
			c := &running[i]
			if !c.within(free) {
				continue
			}
			if weight := c.dot(scarcity) + tiny; c.value*bestWeight > bestValue*weight {
				if it := &b.items[c.item]; it.constrained && b.allowed(it) <= 0 {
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
		n, bySize := b.room(running[best].item)
		step := min(n, max(1, bySize/3))
		if step > 0 {
			b.put(running[best].item, step)
		}
		if step == n {
			running[best] = running[kept-1]
			running = running[:kept-1]
		}
	}
}

// improve trades things in the open bin for others of more value, and returns the value in the end.
func (b *openBin) improve() float64 {
	// What went in last had the least choice, so that is where a trade is likely.
	var latest [6]Take
	for range 4 {
		var out, in Take
		gain := 0.0
		for _, take := range latest[:copy(latest[:], b.takes[max(len(b.takes)-len(latest), 0):])] {
			for removed := 1; removed <= min(take.Count, 2); removed++ {
				lost := b.value[take.Item] * float64(removed)
				b.put(take.Item, -removed)
				if best, value := b.bestSingle(lost*(1+tiny) + gain); best.Count > 0 {
					out = Take{take.Item, removed}
					in = best
					gain = value - lost
				}
				b.put(take.Item, removed)
			}
		}
		if in.Count == 0 {
			break
		}
		b.put(out.Item, -out.Count)
		b.put(in.Item, in.Count)
		b.topUp()
	}
	return b.value.of(b.takes)
}

// bestSingle finds the one item that adds most to the open bin, if it adds more than least.
func (b *openBin) bestSingle(least float64) (best Take, value float64) {
	free := b.free.vector
	scarcity := b.free.inverse()
	*b.work += len(b.eligible) + 10
	for i := range b.eligible {
		c := &b.eligible[i]
		if !c.within(free) || c.value*float64(b.left[c.item]) <= least || c.value <= least*c.peak(scarcity) {
			continue
		}
		*b.work += 4
		if n, _ := b.room(c.item); n > 0 && c.value*float64(n) > least {
			least = c.value * float64(n)
			best = Take{c.item, n}
		}
	}
	return best, least
}

// compatible reports whether the caps allow the takes in one bin. Sizes play no part, so any type will do.
func (b *openBin) compatible(t *binType, takes []Take) bool {
	b.open(&t.amount)
	for _, take := range takes {
		if it := &b.items[take.Item]; len(it.Marks)+len(it.Caps) > 0 {
			if b.allowed(it) < take.Count {
				return false
			}
			b.put(take.Item, take.Count)
		}
	}
	return true
}
