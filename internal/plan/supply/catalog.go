package supply

import (
	"cmp"
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// Catalog is the snapshot's offerings, compiled. Its fields are for reading.
type Catalog struct {
	// Offers are all the offerings, avoided ones too, cheapest first.
	Offers   []*Offer
	Profiles Profiles
	// Tiers are tried in order. Within one, offers compete on price.
	Tiers []*Tier
	// Cramped are the tiers of the offers whose profiles are. They are not among Tiers, and are tried only when those have failed.
	Cramped []*Tier
	// OnSale is Tiers as one, for when only the price counts.
	OnSale *Tier
	// Listed has all the offers, those that cannot be bought now too.
	Listed *Tier
	// Dims is the length of every size, load and room.
	Dims int

	Eligible *Eligibility
	Limits   *Limits
	Estimate *Estimator

	state *fit.State
	// priorities are those of each pool's groups.
	priorities map[string][]int32
}

// New compiles the offerings of a snapshot. It reads the dimensions and label keys of the state's classes, so the
// state must know every shape by now. From then on Limits follows the state's nodes, and its spreads expect the offers.
func New(snap *model.Snapshot, state *fit.State) *Catalog {
	c := &Catalog{Dims: len(state.Resources()), Limits: newLimits(snap, state), state: state}
	c.compile(snap)
	c.Listed = &Tier{Offers: c.Offers}
	c.arrange(snap.Groups)
	c.Eligible = newEligibility(state, c.Offers, c.Profiles, c.Dims)
	c.Estimate = &Estimator{eligible: c.Eligible, onSale: c.OnSale, offers: c.Offers, dims: c.Dims, groups: map[ProfileSet]*podGroup{}}

	var expected []*model.Machine
	seen := make([]bool, len(c.Profiles))
	for _, o := range c.OnSale.Offers {
		if !seen[o.Profile.Index] && c.Limits.Afford(o) {
			seen[o.Profile.Index] = true
			expected = append(expected, o.Profile.Machine)
		}
	}
	state.Spreads.Expect(expected)
	return c
}

// compile makes the offers and their profiles. It leaves out offerings whose pool or group the snapshot lacks.
func (c *Catalog) compile(snap *model.Snapshot) {
	groups := make(map[string]*model.Group, len(snap.Groups))
	for _, g := range snap.Groups {
		groups[g.Name] = g
	}
	resources := c.state.Resources()
	profiler := newProfiler(snap, c.state)
	offers := make([]Offer, len(snap.Offerings))
	rooms := make([]int64, len(offers)*c.Dims)
	c.Offers = make([]*Offer, 0, len(offers))
	var usage *PoolUsage
	for i, offering := range snap.Offerings {
		if usage == nil || usage.Name != offering.Pool {
			usage = c.Limits.pools[offering.Pool]
		}
		o := &offers[i]
		*o = Offer{Offering: offering, Usage: usage, Room: rooms[i*c.Dims : (i+1)*c.Dims]}
		if o.Group != "" {
			o.NodeGroup = groups[o.Group]
		}
		if usage == nil || o.Group != "" && o.NodeGroup == nil {
			continue
		}
		usage.AllSpot = usage.AllSpot && o.CapacityType == model.Spot
		o.Profile = profiler.profileOf(o)
		for dim := range o.Room {
			o.Room[dim] = o.Allocatable.Supply(resources[dim]) - o.Profile.Overhead[dim]
		}
		o.chargeCores(c.state)
		c.Limits.charge(o)
		c.Offers = append(c.Offers, o)
	}
	c.Profiles = profiler.profiles
	sortByPrice(c.Offers)
}

// sortByPrice keeps offers of one price in their order. It sorts keys, as following pointers would take most of a small plan's time.
func sortByPrice(offers []*Offer) {
	type key struct {
		price float64
		at    int
	}
	keys := make([]key, len(offers))
	for i, o := range offers {
		keys[i] = key{o.Price, i}
	}
	slices.SortFunc(keys, func(a, b key) int {
		if a.price != b.price {
			return cmp.Compare(a.price, b.price)
		}
		return a.at - b.at
	})
	unsorted := slices.Clone(offers)
	for i, k := range keys {
		offers[i] = unsorted[k.at]
	}
}

// MayBuy reports whether one more of the offer may be launched now.
func (c *Catalog) MayBuy(o *Offer) bool {
	return c.Limits.Allow(o) && !o.BelowOnDemandFloor() && !c.state.Spreads.WouldSkew(&o.Machine)
}

// Size is what one pod of the class takes of each dimension.
func (c *Catalog) Size(class *fit.Class) []int64 { return sizeOf(class, c.Dims) }

func sizeOf(class *fit.Class, dims int) []int64 {
	size := make([]int64, dims)
	AddLoad(size, class)
	return size
}

// LoadOf is what the pods planned on a node take.
func (c *Catalog) LoadOf(n *fit.Node) []int64 {
	load := make([]int64, c.Dims)
	for _, r := range n.Residents {
		if r.Planned() {
			AddLoad(load, r.Class)
		}
	}
	return load
}

// AddLoad adds one pod of a class to a load.
func AddLoad(load []int64, class *fit.Class) {
	for dim := range load {
		load[dim] += class.Demand(dim)
	}
}
