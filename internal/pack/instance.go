package pack

import (
	"cmp"
	"math"
	"slices"
)

// instance is a Problem in the form that the searches read.
type instance struct {
	items []item
	types []binType
	// byPrice indexes types, cheapest first. sortTypes must follow every change of a price.
	byPrice []int
	// dims counts the dimensions that some item asks for, and counters those that items mark or cap.
	dims, counters int
}

type item struct {
	amount
	*Item
	// constrained items have more to check than their vector.
	constrained bool
	// share is the least that the item could cost, were bins divisible and filled with nothing else.
	share float64
	best  *binType
	// holders has a bit for each type that can hold the item.
	holders []uint64
}

type binType struct {
	amount
	*Type
	source   int
	scarcity vector
	// listed is the price, raised a little so that the smaller of two free bins wins. price is what
	// the search goes by, and may include a charge.
	listed, price float64
	// admits is by Item.Filter.
	admits []bool
}

func (t *binType) draw(budget int) float64 {
	for _, d := range t.Draws {
		if d.Budget == budget {
			return d.Amount
		}
	}
	return 0
}

func (t *binType) holds(it *item) bool { return t.admits[it.Filter] && it.fits(&t.amount) }

// affords is how many bins of the type the budgets allow.
func (t *binType) affords(budgets []float64) int {
	most := math.MaxInt32
	for _, d := range t.Draws {
		if n := budgets[d.Budget]/d.Amount + tiny; d.Amount > 0 && n < float64(most) {
			most = max(int(n), 0)
		}
	}
	return most
}

func (t *binType) spend(budgets []float64, n int) {
	for _, d := range t.Draws {
		budgets[d.Budget] -= d.Amount * float64(n)
	}
}

func (t *binType) dominates(other *binType) bool {
	if !other.fits(&t.amount) {
		return false
	}
	for filter, admitted := range other.admits {
		if admitted && !t.admits[filter] {
			return false
		}
	}
	return !slices.ContainsFunc(t.Draws, func(d Draw) bool { return other.draw(d.Budget) == 0 })
}

// compile converts a problem. The caller chooses among its types with setTypes.
func compile(p *Problem) *instance {
	in := &instance{items: make([]item, len(p.Items)), types: make([]binType, 0, len(p.Types))}
	dims, total := scarcest(p)
	in.dims = len(dims)
	// No bin can use more than all the items together, and saying so lets more types dominate others.
	convert := func(amounts []int64) amount {
		var a amount
		var first [4]float64
		for i, d := range dims {
			if x := min(float64(max(amounts[d], 0)), total[d]); i < 4 {
				first[i] = x
			} else {
				a.more = append(a.more, x)
			}
		}
		a.vector = vector{first[0], first[1], first[2], first[3]}
		return a
	}
	for i := range p.Items {
		it := &p.Items[i]
		in.items[i] = item{amount: convert(it.Size), Item: it, constrained: len(it.Marks)+len(it.Caps) > 0 || in.dims > 4}
		for _, counter := range it.Marks {
			in.counters = max(in.counters, counter+1)
		}
		for _, c := range it.Caps {
			in.counters = max(in.counters, c.Counter+1)
		}
	}
	var admits [][]bool
	for i := range p.Types {
		t := &p.Types[i]
		for len(admits) <= t.Profile {
			admits = append(admits, nil)
		}
		if admits[t.Profile] == nil {
			admits[t.Profile] = make([]bool, len(p.Admits))
			for filter := range p.Admits {
				admits[t.Profile][filter] = p.Admits[filter][t.Profile]
			}
		}
		price := max(t.Price, 1e-7*(1+math.Log1p(float64(max(t.Capacity[0], 0)))))
		in.types = append(in.types, binType{amount: convert(t.Capacity), Type: t, source: i, listed: price, price: price, admits: admits[t.Profile]})
	}
	return in
}

// scarcest lists the dimensions that any item asks for, those that would fill the most bins first,
// and the total asked of each.
func scarcest(p *Problem) (dims []int, total []float64) {
	if len(p.Items) == 0 {
		return nil, nil
	}
	total = make([]float64, len(p.Items[0].Size))
	for _, it := range p.Items {
		for d, size := range it.Size {
			total[d] += float64(size) * float64(it.Count)
		}
	}
	pressure := make([]float64, len(total))
	for d := range total {
		if total[d] == 0 {
			continue
		}
		dims = append(dims, d)
		for _, t := range p.Types {
			pressure[d] += total[d] / float64(max(t.Capacity[d], 1))
		}
	}
	slices.SortStableFunc(dims, func(a, b int) int { return cmp.Compare(pressure[b], pressure[a]) })
	return dims, total
}

// setTypes settles the types, and works out which hold each item and which does so most cheaply.
func (in *instance) setTypes(types []binType) {
	in.types = types
	in.sortTypes()
	for i := range in.types {
		in.types[i].scarcity = in.types[i].inverse()
	}
	words := (len(in.types) + 63) / 64
	holders := make([]uint64, words*len(in.items))
	for j := range in.items {
		it := &in.items[j]
		it.share = math.Inf(1)
		it.holders = holders[j*words : (j+1)*words]
		for i := range in.types {
			if t := &in.types[i]; t.admits[it.Filter] && it.within(t.vector) && (it.more == nil || it.fits(&t.amount)) {
				it.holders[i/64] |= 1 << (i % 64)
				if share := t.price * (it.peak(t.scarcity) + tiny); share < it.share {
					it.share = share
					it.best = t
				}
			}
		}
	}
}

func (in *instance) sortTypes() {
	in.byPrice = in.byPrice[:0]
	for i := range in.types {
		in.byPrice = append(in.byPrice, i)
	}
	slices.SortFunc(in.byPrice, func(a, b int) int {
		if x, y := in.types[a].price, in.types[b].price; x != y {
			return cmp.Compare(x, y)
		}
		return a - b
	})
}

// useful leaves out the types that hold nothing, or that another matches in every way for no more money.
func (in *instance) useful(budgets []float64, below float64) []binType {
	in.sortTypes()
	kept := make([]binType, 0, min(len(in.types), 64))
	for _, i := range in.byPrice {
		t := &in.types[i]
		useless := t.affords(budgets) == 0 || below > 0 && t.Price >= below
		for k := len(kept) - 1; k >= 0 && !useless; k-- {
			useless = t.within(kept[k].vector) && kept[k].dominates(t)
		}
		for j := 0; j < len(in.items) && !useless; j++ {
			if t.holds(&in.items[j]) {
				kept = append(kept, *t)
				break
			}
		}
	}
	return kept
}

// undominated drops the types that one without a stock dominates.
func (in *instance) undominated() (unlimited, stocked []binType) {
	in.sortTypes()
	for _, i := range in.byPrice {
		t := &in.types[i]
		outdone := false
		for k := len(unlimited) - 1; k >= 0 && !outdone; k-- {
			u := &unlimited[k]
			outdone = t.within(u.vector) && u.Price <= t.Price && u.dominates(t)
		}
		switch {
		case outdone:
		case t.Stock > 0:
			stocked = append(stocked, *t)
		default:
			unlimited = append(unlimited, *t)
		}
	}
	return unlimited, stocked
}

// packable is the demand that some type can hold.
func (in *instance) packable() []Take {
	var demand []Take
	for i := range in.items {
		it := &in.items[i]
		selfDefeating := slices.ContainsFunc(it.Caps, func(c Cap) bool {
			return c.Most < 0 || c.Most == 0 && slices.Contains(it.Marks, c.Counter)
		})
		if it.Count > 0 && !math.IsInf(it.share, 1) && !selfDefeating {
			demand = append(demand, Take{i, it.Count})
		}
	}
	return demand
}

// unranked lists every type, with nothing known of it.
func (in *instance) unranked() []offer {
	offers := make([]offer, len(in.types))
	for k, i := range in.byPrice {
		offers[k] = offer{i, math.Inf(1)}
	}
	return offers
}

func (in *instance) leave(p packing, left []Take) packing {
	p.left = left
	p.lost = 0
	for _, d := range left {
		p.lost += in.items[d.Item].share * float64(d.Count)
	}
	return p
}

func (in *instance) priced(bins []Bin) packing {
	p := packing{bins: bins}
	for _, b := range bins {
		p.cost += in.types[b.Type].price * float64(b.Count)
	}
	return p
}
