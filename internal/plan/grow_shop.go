package plan

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"sort"
	"strconv"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/pack"
)

// shop is the snapshot's offerings, compiled.
type shop struct {
	ledger
	state *fit.State
	// offers are all the offerings, avoided ones too, cheapest first.
	offers   []*offer
	profiles []*profile
	// tiers are tried in order. Within one, offers compete on price.
	tiers []*tier
	// everything is the tiers as one, for when only the price counts.
	everything *tier
	// catalog has all the offers, those that cannot be bought now too.
	catalog *tier
	// resorts are those that any offer is, lowest first.
	resorts []model.Resort
	// priorities are those of each pool's groups.
	priorities map[string][]int32

	keys []string
	dims int
	// limits are the memory limits that tell machines apart, in order.
	limits     []int64
	agreements map[agreement]audience
	// reaches is by the index of a class.
	reaches    []*reach
	likenesses map[likeness]*reach
	// pleased is what may be bought for a class, narrowed by each set of soft rules that has been asked for.
	pleased map[insistence]audience
}

// offer is an offering and the room that it has once its daemons run.
type offer struct {
	*model.Offering
	profile *profile
	room    []int64
	account *poolAccount
	group   *model.Group
	draws   []pack.Draw
	// scarce offers have a budget of their own: a stock, or a group's maximum.
	scarce bool
}

// profile is the offers of one pool that no rule in the snapshot can tell apart, except by size.
type profile struct {
	*model.Machine
	index    int
	overhead []int64
	// assumed is the part of overhead that stands in for the daemons' missing requests.
	assumed   []int64
	ports     []model.Port
	resort    model.Resort
	burstable bool
}

// audience has a byte for each profile: 1 if some pods may run on it. Being a string, it can be a map key.
type audience string

func (a audience) has(p *profile) bool { return a[p.index] == 1 }

type tier struct {
	rank   rank
	offers []*offer
	// whole are the offers of ZeroOrMax groups, which are not among the others.
	whole     []*offer
	frontiers map[audience][]*offer
	// ignoresSoftRules says that some pool of the tier does.
	ignoresSoftRules bool
}

// rank orders tiers, lowest first.
type rank struct {
	weight     int64
	unreserved int
	// behind counts the higher priorities among the pool's groups.
	behind int
}

func (a rank) compare(b rank) int {
	return cmp.Or(cmp.Compare(b.weight, a.weight), a.unreserved-b.unreserved, a.behind-b.behind)
}

func (p *planner) shop() *shop {
	if p.onSale != nil {
		return p.onSale
	}
	sh := &shop{
		state: p.state, keys: labelKeys(p.snap, p.state.Classes()), dims: len(p.state.Resources()),
		limits: memoryLimits(p.state.Classes()), agreements: map[agreement]audience{},
		likenesses: map[likeness]*reach{}, pleased: map[insistence]audience{},
		everything: &tier{frontiers: map[audience][]*offer{}},
	}
	p.onSale = sh
	sh.openBooks(p.snap, p.state)
	sh.stock(p)
	sh.catalog = &tier{offers: sh.offers, frontiers: map[audience][]*offer{}}
	sh.arrange(p.snap.Groups)
	var expected []*model.Machine
	seen := make([]bool, len(sh.profiles))
	for _, o := range sh.everything.offers {
		if !seen[o.profile.index] && sh.overdrawn(o) < 0 {
			seen[o.profile.index] = true
			expected = append(expected, o.profile.Machine)
		}
	}
	p.state.Expect(expected)
	return sh
}

// labelKeys lists the machine labels that any rule of the classes reads, Neap's own against gathering too.
func labelKeys(s *model.Snapshot, classes []*fit.Class) []string {
	var keys []string
	if len(s.Nodes) > 0 && slices.ContainsFunc(s.Pools, func(pool *model.Pool) bool { return pool.KeepsApart }) {
		keys = append(keys, model.LabelZone)
	}
	note := func(key string) {
		if key != "" && !fit.PerNode(key) && !slices.Contains(keys, key) {
			keys = append(keys, key)
		}
	}
	selector := func(s model.Selector) {
		for _, r := range s {
			note(r.Key)
			note(r.OtherKey)
		}
	}
	for _, c := range classes {
		for _, rule := range c.Shape.NodeRules {
			for _, term := range rule.Terms {
				selector(term)
			}
		}
		for _, preference := range c.Shape.Preferences {
			selector(preference.Selector)
		}
		for _, rule := range slices.Concat(c.Shape.Affinity, c.Shape.AntiAffinity) {
			note(rule.TopologyKey)
		}
		for _, rule := range c.Shape.Spreads {
			note(rule.TopologyKey)
		}
		for _, rule := range c.Shape.DomainCaps {
			note(rule.TopologyKey)
		}
	}
	return keys
}

// memoryLimits lists, in order, the memory limits that are above their pods' requests.
func memoryLimits(classes []*fit.Class) []int64 {
	var limits []int64
	for _, c := range classes {
		if shape := c.Shape; shape.MemoryLimit > shape.Requests[model.Memory] && !shape.Daemon {
			limits = append(limits, shape.MemoryLimit)
		}
	}
	slices.Sort(limits)
	return slices.Compact(limits)
}

// appendRisks spells all by which Neap's own rules tell an offer from the others of its pool.
func (sh *shop) appendRisks(look []byte, o *offer) []byte {
	look = append(look, byte(o.Resort))
	look = strconv.AppendBool(look, o.Burstable)
	if o.account.SpotOnRequest {
		look = append(look, o.CapacityType...)
	}
	if o.account.ArchOnRequest || o.account.KeepsArch {
		look = append(look, o.Labels[model.LabelArch]...)
	}
	if len(sh.limits) > 0 {
		held, _ := slices.BinarySearch(sh.limits, o.Allocatable[model.Memory]+1)
		look = binary.AppendUvarint(append(look, 0), uint64(held))
	}
	return look
}

// appendLook spells all that rules on the keys can see of a machine.
func appendLook(look []byte, m *model.Machine, keys []string) []byte {
	for _, key := range keys {
		if value, ok := m.Labels[key]; ok {
			look = append(append(look, 1), value...)
		}
		look = append(look, 0)
	}
	for _, key := range m.Uncertain {
		look = append(append(look, key...), 2)
	}
	for _, t := range m.Taints {
		look = append(append(append(append(append(append(look, t.Key...), 3), t.Value...), 3), t.Effect...), 3)
	}
	return look
}

// stock compiles the offerings.
func (sh *shop) stock(p *planner) {
	offerings := p.snap.Offerings
	resources := p.state.Resources()
	offers := make([]offer, len(offerings))
	rooms := make([]int64, len(offerings)*sh.dims)
	sh.offers = make([]*offer, 0, len(offerings))
	profiles := map[string]*profile{}
	var look []byte
	var account *poolAccount
	for i, offering := range offerings {
		if account == nil || account.Name != offering.Pool {
			account = sh.accounts[offering.Pool]
		}
		o := &offers[i]
		*o = offer{Offering: offering, account: account, room: rooms[i*sh.dims : (i+1)*sh.dims]}
		if o.Group != "" {
			o.group = p.groups[o.Group]
		}
		if account == nil || o.Group != "" && o.group == nil {
			continue
		}
		look = appendLook(append(append(look[:0], o.Pool...), 0), &o.Machine, sh.keys)
		look = sh.appendRisks(look, o)
		account.allSpot = account.allSpot && o.CapacityType == model.Spot
		o.profile = profiles[string(look)]
		if o.profile == nil {
			o.profile = sh.newProfile(offering)
			profiles[string(look)] = o.profile
		}
		for dim := range o.room {
			o.room[dim] = o.Allocatable.Supply(resources[dim]) - o.profile.overhead[dim]
		}
		sh.charge(o)
		sh.offers = append(sh.offers, o)
	}
	sortByPrice(sh.offers)
	slices.Sort(sh.resorts)
}

// sortByPrice keeps offers of one price in their order. It sorts keys, as following pointers would take most of a small plan's time.
func sortByPrice(offers []*offer) {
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

func (sh *shop) newProfile(o *model.Offering) *profile {
	pr := &profile{
		Machine: &o.Machine, index: len(sh.profiles), overhead: make([]int64, sh.dims), assumed: make([]int64, sh.dims),
		resort: o.Resort, burstable: o.Burstable,
	}
	for _, daemon := range sh.state.Daemons(pr.Machine) {
		pr.ports = append(pr.ports, daemon.Shape.Ports...)
		addLoad(pr.overhead, daemon, 1)
		for dim := range pr.assumed {
			pr.assumed[dim] += daemon.Assumed(dim)
		}
	}
	sh.profiles = append(sh.profiles, pr)
	if !slices.Contains(sh.resorts, o.Resort) {
		sh.resorts = append(sh.resorts, o.Resort)
	}
	return pr
}

// rankOf returns the rank of a machine of a pool, and of a group if that is not nil.
func (sh *shop) rankOf(m *model.Machine, pool *model.Pool, group *model.Group) rank {
	r := rank{weight: int64(pool.Weight), unreserved: 1}
	if m.CapacityType == model.Reserved {
		r.unreserved = 0
	}
	if group != nil {
		for _, priority := range sh.priorities[pool.Name] {
			if priority > group.Priority {
				r.behind++
			}
		}
	}
	return r
}

// arrange sorts the offers that are not avoided into tiers.
func (sh *shop) arrange(groups []*model.Group) {
	sh.priorities = map[string][]int32{}
	for _, g := range groups {
		if !slices.Contains(sh.priorities[g.Pool], g.Priority) {
			sh.priorities[g.Pool] = append(sh.priorities[g.Pool], g.Priority)
		}
	}
	sh.everything.offers = make([]*offer, 0, len(sh.offers))
	for _, o := range sh.offers {
		if o.Avoid != nil {
			continue
		}
		r := sh.rankOf(&o.Machine, o.account.Pool, o.group)
		at, found := slices.BinarySearchFunc(sh.tiers, r, func(t *tier, r rank) int { return t.rank.compare(r) })
		if !found {
			sh.tiers = slices.Insert(sh.tiers, at, &tier{rank: r, frontiers: map[audience][]*offer{}})
		}
		t := sh.tiers[at]
		t.ignoresSoftRules = t.ignoresSoftRules || !o.account.KeepsSoftRules
		if o.allOrNone() {
			t.whole = append(t.whole, o)
		} else {
			t.offers = append(t.offers, o)
			sh.everything.offers = append(sh.everything.offers, o)
		}
	}
}

// narrow keeps the profiles of an audience that pass a test. The empty audience stands for all profiles.
func (sh *shop) narrow(a audience, keep func(*profile) bool) audience {
	kept := make([]byte, len(sh.profiles))
	for i, pr := range sh.profiles {
		if (a == "" || a.has(pr)) && keep(pr) {
			kept[i] = 1
		}
	}
	return audience(kept)
}

// partition splits an audience into the sets of profiles that are spelt alike.
func (sh *shop) partition(a audience, spell func([]byte, *profile) []byte) []audience {
	var parts [][]byte
	var look []byte
	index := map[string]int{}
	for _, pr := range sh.profiles {
		if !a.has(pr) {
			continue
		}
		look = spell(look[:0], pr)
		at, ok := index[string(look)]
		if !ok {
			at = len(parts)
			index[string(look)] = len(parts)
			parts = append(parts, make([]byte, len(sh.profiles)))
		}
		parts[at][pr.index] = 1
	}
	audiences := make([]audience, len(parts))
	for i, part := range parts {
		audiences[i] = audience(part)
	}
	return audiences
}

// frontier lists, cheapest first, the tier's offers of the audience that no plentiful offer of their pool matches for the money.
func (t *tier) frontier(a audience) []*offer {
	kept, ok := t.frontiers[a]
	if ok {
		return kept
	}
	for _, o := range t.offers {
		outdone := !a.has(o.profile)
		for k := len(kept) - 1; k >= 0 && !outdone; k-- {
			outdone = kept[k].holds(o.room) && !kept[k].scarce && kept[k].account == o.account && kept[k].Resort <= o.Resort
		}
		if !outdone {
			kept = append(kept, o)
		}
	}
	t.frontiers[a] = kept
	return kept
}

// from returns the tier's offers that cost at least so much.
func (t *tier) from(price float64) []*offer {
	return t.offers[sort.Search(len(t.offers), func(i int) bool { return t.offers[i].Price >= price }):]
}

func (o *offer) holds(load []int64) bool {
	for dim, amount := range load {
		if amount > o.room[dim] && amount > 0 {
			return false
		}
	}
	return true
}

// holdsAlone reports whether the offer holds one pod of the class by requests alone, with no stand-in for missing ones.
func (o *offer) holdsAlone(c *fit.Class) bool {
	for dim, room := range o.room {
		if amount := c.Alone(dim) - c.Assumed(dim); amount > room+o.profile.assumed[dim] && amount > 0 {
			return false
		}
	}
	return true
}

func addLoad(load []int64, c *fit.Class, pods int) []int64 {
	for dim := range load {
		load[dim] += c.Alone(dim) * int64(pods)
	}
	return load
}

// size is what one pod of the class takes of each dimension.
func (sh *shop) size(c *fit.Class) []int64 { return addLoad(make([]int64, sh.dims), c, 1) }

// share is the least that a pod of the class costs on a new machine filled with its like; +Inf if none can hold it.
func (p *planner) share(c *fit.Class) float64 {
	sh := p.shop()
	r := sh.reachOf(c)
	if r.share >= 0 {
		return r.share
	}
	share := math.Inf(1)
	size := sh.size(c)
	for _, o := range sh.everything.frontier(r.own) {
		if !o.holds(size) {
			continue
		}
		dominant := 0.0
		for dim, amount := range size {
			if amount > 0 {
				dominant = max(dominant, float64(amount)/float64(o.room[dim]))
			}
		}
		share = min(share, o.Price*dominant)
	}
	r.share = share
	return share
}
