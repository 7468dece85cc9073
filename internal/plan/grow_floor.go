package plan

import (
	"fmt"
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// mostHeadroomPods bounds the memory that one entry of a pool's headroom can take.
const mostHeadroomPods = 200_000

// headroomPods stand for a pool's headroom. They may run on any of its nodes, and on no other.
func headroomPods(s *model.Snapshot, pool *model.Pool) []*model.Pod {
	if len(pool.Headroom) == 0 {
		return nil
	}
	var tolerations []model.Toleration
	for _, o := range s.Offerings {
		for _, taint := range o.Taints {
			if t := (model.Toleration{Key: taint.Key, AnyValue: true}); o.Pool == pool.Name && !slices.Contains(tolerations, t) {
				tolerations = append(tolerations, t)
			}
		}
	}
	owned := model.Selector{{Key: fit.OwningPool, Operator: model.In, Values: []string{pool.Name}}}
	var pods []*model.Pod
	for i, h := range pool.Headroom {
		shape := &model.Shape{
			Owner: "nodepool/" + pool.Name, Requests: h.Requests, Tolerations: tolerations,
			Priority:  s.Settings.ExpendableBelow,
			NodeRules: []model.NodeRule{{Source: "pool of the headroom", Terms: []model.Selector{owned}}},
		}
		for k := range min(h.Count, mostHeadroomPods) {
			pods = append(pods, &model.Pod{Name: fmt.Sprintf("headroom of %s/%d-%d", pool.Name, i, k), Shape: shape})
		}
	}
	return pods
}

// keepHeadroom buys what the pools' headroom lacks, as far as limits allow.
func (p *planner) keepHeadroom() {
	if len(p.headroom) > 0 {
		p.rehome(p.headroom, terms{})
	}
}

// belowFloor reports whether some pool has fewer nodes than it must.
func (p *planner) belowFloor() bool {
	return slices.ContainsFunc(p.snap.Pools, func(pool *model.Pool) bool { return p.deficit(pool) > 0 })
}

func (p *planner) deficit(pool *model.Pool) int {
	deficit := pool.MinNodes
	for _, n := range p.state.Nodes() {
		if deficit <= 0 {
			break
		}
		if n.Pool == pool.Name && !n.Removed {
			deficit--
		}
	}
	return deficit
}

// fillGroups brings groups up to their minimum, and a ZeroOrMax group that is partly there up to
// its maximum. It comes before the waiting work, which can then use those machines.
func (p *planner) fillGroups() {
	if len(p.snap.Groups) == 0 {
		return
	}
	staying := map[string]int{}
	going := map[string]bool{}
	for _, n := range p.state.Nodes() {
		if n.Removed {
			going[n.Group] = true
		} else {
			staying[n.Group]++
		}
	}
	for _, g := range p.snap.Groups {
		want := g.Min
		if g.Options.ZeroOrMax && (g.Min > 0 || staying[g.Name] > 0 && !going[g.Name]) {
			want = g.Max
		}
		if want <= staying[g.Name] || g.State == model.GroupTheoretical {
			continue
		}
		sh := p.shop()
		at := slices.IndexFunc(sh.offers, func(o *offer) bool { return o.group == g && o.Avoid == nil })
		if at >= 0 {
			p.state.Try(func() bool {
				return len(p.openMany(sh.offers[at], want-staying[g.Name])) == want-staying[g.Name] || !g.Options.ZeroOrMax
			})
		}
	}
}

// openMany buys up to so many of an offer for a floor.
func (p *planner) openMany(o *offer, count int) []*launch {
	var bought []*launch
	for len(bought) < count && p.onSale.mayBuy(o) {
		l := p.open(o)
		bought = append(bought, l)
		l.reason = model.BelowFloor
	}
	return bought
}

// fillPools brings pools up to their floor with the cheapest machines that can run their daemons and a pod.
// That settles how many spot nodes each pool has, so it then holds all that was bought to the cap on a market.
func (p *planner) fillPools() {
	for _, pool := range p.snap.Pools {
		deficit := p.deficit(pool)
		if deficit <= 0 {
			continue
		}
		sh := p.shop()
		want := sh.floorOrder(pool.Name)
		for _, t := range sh.tiers {
			for ; deficit > 0; deficit-- {
				o := p.choose(t.offers, want)
				if o == nil {
					break
				}
				p.open(o).reason = model.BelowFloor
			}
		}
	}
	p.spreadLaunches()
}

// floorOrder asks for a machine of the pool that no pod is waiting for.
func (sh *shop) floorOrder(pool string) order {
	unasked := sh.unasked(pool)
	want := order{load: make([]int64, sh.dims), admits: func(o *offer) bool {
		return unasked.has(o.profile) && !slices.ContainsFunc(o.room, func(room int64) bool { return room < 0 })
	}}
	want.load[fit.Slots] = 1
	return want
}
