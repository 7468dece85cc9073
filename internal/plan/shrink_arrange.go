package plan

import (
	"math"
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/regroup"
)

// The search for an arrangement may take so many steps for each pod that could move, and so many in all.
const arrangeEffortPerPod, arrangeEffort = 40_000, 20_000_000

// arrangement is a cheaper fleet: the nodes that it does without, and where their pods go. Its seats
// are for kinds of pod, so that whichever pods move first can take any of them.
type arrangement struct {
	emptied []*candidate
	hosts   []host
	kinds   map[*model.Pod]int
}

// host is a node that stays or else an offer to be bought, and the kinds of the pods that come to it.
type host struct {
	node  *fit.Node
	offer *offer
	seats []int
}

// kind is pods that can take each other's seats.
type kind struct {
	class *fit.Class
	// tied pods have rules beyond a node that the search does not know, and so keep to their zone.
	tied bool
	zone string
}

// puzzle is a problem for package regroup, and what its numbers stand for.
type puzzle struct {
	regroup.Problem
	*shrinker
	zones  []string
	kinds  []kind
	kindOf map[*model.Pod]int
	// members is by kind, and dislikes the most that any of them goes against its soft rules where it is.
	members  [][]*model.Pod
	dislikes []int
	nodes    []*candidate
	offers   []*offer
}

// arrange seeks the cheapest fleet whose new machines are paid for by one move of so many nodes. The
// search only proposes; each pod of a move is placed through the fit check.
func (s *shrinker) arrange(atOnce int) *arrangement {
	q := &puzzle{shrinker: s, kindOf: map[*model.Pod]int{}}
	q.Seed, q.AtOnce = s.snap.Seed, atOnce
	q.poseBins()
	q.poseTypes()
	q.poseKinds()
	q.Effort = min(arrangeEffortPerPod*len(q.kindOf), arrangeEffort)
	answer := regroup.Solve(&q.Problem)

	a := &arrangement{kinds: q.kindOf}
	for _, i := range answer.Emptied {
		a.emptied = append(a.emptied, q.nodes[i])
	}
	for _, intake := range answer.Filled {
		a.hosts = append(a.hosts, host{node: q.nodes[intake.Bin].Node, seats: intake.Kinds})
	}
	for _, intake := range answer.Bought {
		a.hosts = append(a.hosts, host{offer: q.offers[intake.Bin], seats: intake.Kinds})
	}
	return a
}

func (q *puzzle) zone(m *model.Machine) int {
	name := m.Labels[model.LabelZone]
	if !slices.Contains(q.zones, name) {
		q.zones = append(q.zones, name)
	}
	return slices.Index(q.zones, name)
}

func (q *puzzle) poseBins() {
	for _, c := range q.all {
		goes := q.mayGoSoon(c) && q.aboveFloors(c)
		if c.Removed || c.Closed && !goes {
			continue
		}
		bin := regroup.Bin{Price: c.Price, Toll: math.Inf(1), Room: make([]int64, q.shop().dims), Zone: q.zone(c.Machine)}
		for dim := range bin.Room {
			bin.Room[dim] = max(c.Free[dim], 0)
		}
		if goes {
			bin.Toll = q.due(c)
			tenants := slices.DeleteFunc(slices.Clone(c.Residents), func(r *fit.Resident) bool { return !q.needsHome(r.Pod) })
			q.state.Uproot(tenants, q.latitude)
			for _, r := range tenants {
				bin.Tenants = append(bin.Tenants, q.enrol(r))
			}
		}
		q.Bins, q.nodes = append(q.Bins, bin), append(q.nodes, c)
	}
	for i, c := range q.nodes {
		q.Bins[i].Takes = q.takes(c.Node)
	}
}

// enrol returns the kind of a pod that may move.
func (q *puzzle) enrol(r *fit.Resident) int {
	k := kind{class: q.state.ClassOf(r.Pod)}
	if ties := q.state.Ties([]*fit.Class{k.class})[0]; len(ties.Keys)+len(ties.Counted) > 0 && q.state.ZoneSpread(k.class) == nil {
		k.tied, k.zone = true, r.Node.Labels[model.LabelZone]
	}
	at := slices.Index(q.kinds, k)
	if at < 0 {
		at, q.kinds, q.members, q.dislikes = len(q.kinds), append(q.kinds, k), append(q.members, nil), append(q.dislikes, 0)
	}
	q.kindOf[r.Pod], q.members[at] = at, append(q.members[at], r.Pod)
	q.state.Try(func() bool {
		q.state.Remove(r)
		q.dislikes[at] = max(q.dislikes[at], q.state.Dislike(k.class, r.Node))
		return false
	})
	return at
}

// takes says how many pods of each kind may come to a node. Steering outweighs soft rules, so the
// arrangement must heed them in the scheduler's place.
func (q *puzzle) takes(n *fit.Node) []int {
	takes := make([]int, len(q.kinds))
	for i, k := range q.kinds {
		if k.tied && k.zone != n.Labels[model.LabelZone] || q.state.Dislike(k.class, n) > q.dislikes[i] {
			continue
		}
		all := len(q.members[i])
		if q.state.Choosy(k.class) {
			all = 1
		}
		if takes[i] = q.state.Welcomes(q.members[i][0], n, all); takes[i] == len(q.members[i]) {
			takes[i] = math.MaxInt
		}
	}
	return takes
}

// poseTypes offers the first tier alone, as a saving must not come from buying what the operator likes less.
func (q *puzzle) poseTypes() {
	sh := q.shop()
	if len(sh.tiers) == 0 {
		return
	}
	resort := model.Ordinary
	for _, k := range q.kinds {
		resort = max(resort, sh.reachOf(k.class).resort)
	}
	for _, pr := range sh.profiles {
		if pr.burstable || pr.resort > resort {
			continue
		}
		var takes []int
		for _, o := range sh.tiers[0].frontier(sh.narrow("", func(other *profile) bool { return other == pr })) {
			if o.account.Fixed || !sh.mayBuy(o) || slices.Min(o.room) < 0 {
				continue
			}
			if takes == nil {
				q.state.Try(func() bool {
					takes = q.takes(q.state.AddNode("", &o.Machine))
					return false
				})
			}
			q.Types, q.offers = append(q.Types, regroup.Bin{Price: o.Price, Room: o.room, Zone: q.zone(&o.Machine), Takes: takes}), append(q.offers, o)
		}
	}
}

func (q *puzzle) poseKinds() {
	for _, k := range q.kinds {
		posed := regroup.Kind{Size: q.shop().size(k.class)}
		if spread := q.state.ZoneSpread(k.class); spread != nil {
			posed.MaxSkew = spread.MaxSkew
			for _, zone := range q.zones {
				pods, spanned := spread.Pods[zone]
				if !spanned {
					pods = -1
				}
				posed.Spread = append(posed.Spread, pods)
			}
		}
		q.Kinds = append(q.Kinds, posed)
	}
}
