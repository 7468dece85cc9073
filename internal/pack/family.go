package pack

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
)

// subfamily is items on their way to becoming a family.
type subfamily struct {
	// types has a bit for each type that can hold one of the members, and size counts them.
	types []uint64
	size  int
	// members index the demand. load is their total size, and weight what they cost at least.
	members []int
	load    vector
	weight  float64
	// best is the type in which the load is cheapest.
	best *binType
}

// gather sorts the demand into at most so many families, which is at most 64. It starts with one
// for each set of types that can hold an item, and merges those that lose least by it.
func (f *fluid) gather(demand []Take, most int) (familyOf []int) {
	subfamilies := f.subfamilies(demand)
	slices.SortStableFunc(subfamilies, func(a, b *subfamily) int { return cmp.Compare(b.weight, a.weight) })
	for len(subfamilies) > most {
		// While there are many, only the lightest looks for a partner.
		from := 0
		into := 0
		least := math.Inf(1)
		for i := len(subfamilies) - 1; i > 0 && (i == len(subfamilies)-1 || len(subfamilies) <= most+4); i-- {
			for j := range min(i, 3*most) {
				if loss := subfamilies[i].loss(subfamilies[j]) + subfamilies[j].loss(subfamilies[i]); loss < least || from == 0 {
					from = i
					into = j
					least = loss
				}
			}
		}
		subfamilies[into].absorb(subfamilies[from])
		subfamilies = slices.Delete(subfamilies, from, from+1)
	}
	familyOf = make([]int, len(demand))
	f.serves = make([]uint64, len(f.types))
	f.families = make([]family, len(subfamilies))
	for k, g := range subfamilies {
		for _, i := range g.members {
			familyOf[i] = k
			f.families[k].members = append(f.families[k].members, demand[i])
		}
		for j := range f.types {
			f.serves[j] |= (g.types[j/64] >> (j % 64) & 1) << k
		}
	}
	return familyOf
}

func (f *fluid) subfamilies(demand []Take) []*subfamily {
	var subfamilies []*subfamily
	byHash := map[uint64]*subfamily{}
	for i, d := range demand {
		it := &f.items[d.Item]
		hash := uint64(0)
		for _, word := range it.holders {
			hash = bits.RotateLeft64(hash^word, 29) * 0x9e3779b97f4a7c15
		}
		g := byHash[hash]
		if g == nil || !slices.Equal(g.types, it.holders) {
			g = &subfamily{types: slices.Clone(it.holders), size: unionSize(it.holders, it.holders), best: it.best}
			byHash[hash] = g
			subfamilies = append(subfamilies, g)
		}
		g.load = g.load.plus(it.vector, float64(d.Count))
		g.members = append(g.members, i)
		g.weight += it.share * float64(d.Count)
		if g.costIn(it.best) < g.costIn(g.best) {
			g.best = it.best
		}
	}
	return subfamilies
}

func (g *subfamily) costIn(t *binType) float64 { return t.price * (g.load.peak(t.scarcity) + tiny) }

// loss guesses how much of its cost the subfamily would shed if it could use the other's types too.
func (g *subfamily) loss(other *subfamily) float64 {
	cheaper := larger(1-g.costIn(other.best)/g.costIn(g.best), 0)
	return g.weight * (cheaper + 0.1*(1-float64(g.size)/float64(unionSize(g.types, other.types))))
}

func (g *subfamily) absorb(other *subfamily) {
	g.size = unionSize(g.types, other.types)
	g.weight += other.weight
	g.load = g.load.plus(other.load, 1)
	g.members = append(g.members, other.members...)
	for w := range g.types {
		g.types[w] |= other.types[w]
	}
	if g.costIn(other.best) < g.costIn(g.best) {
		g.best = other.best
	}
}

func unionSize(a, b []uint64) int {
	size := 0
	for w := range a {
		size += bits.OnesCount64(a[w] | b[w])
	}
	return size
}
