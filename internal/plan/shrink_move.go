package plan

import (
	"slices"
	"time"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/protect"
)

// scope is where the pods of a move may go.
type scope uint8

const (
	intoFreeRoom scope = iota
	withReplacements
	ontoNewMachines
)

// move is some nodes that go together, and what came of trying that.
type move struct {
	nodes []*candidate
	scope scope
	// target, if set, is the only node that may take their pods.
	target *fit.Node
	bought []*launch
	// crowded are the pods that fit on no other node, and left those that nothing was bought for either.
	crowded, left []*model.Pod
	// blockers are floors that the move would break.
	blockers []model.Blocker
	// harm, if set, is what the move would leave worse off.
	harm *model.Blocker
	// entangled moves would upset a pod that the plan has placed already.
	entangled bool
	// sinks is set if the move saves by buying what the operator likes less.
	sinks bool
	// price is what the nodes cost by the hour, and reserved the part of it that pays for their pool's reserve.
	price, reserved float64
	// lasts is for how long the saving will, and evictions what they cost in all.
	lasts     time.Duration
	evictions float64
	// laterStages counts the nodes that are to follow one by one, while the new machine is paid for.
	laterStages int
}

func (m *move) reason() model.Reason { return m.nodes[0].reason }

func nodesOf(candidates []*candidate) []*fit.Node {
	nodes := make([]*fit.Node, len(candidates))
	for i, c := range candidates {
		nodes[i] = c.Node
	}
	return nodes
}

// draining returns the nodes that are still there while the move's pods are placed. One that is lost is not waited for.
func (m *move) draining() []*fit.Node {
	if m.reason().Forced() {
		return nil
	}
	return nodesOf(m.nodes)
}

// possible reports whether the move breaks no rule.
func (m *move) possible() bool {
	if m.reason().Forced() {
		return !m.entangled
	}
	return len(m.left) == 0 && len(m.blockers) == 0 && m.harm == nil && !m.entangled && !m.sinks
}

// sound reports whether the move is possible and, if its purpose is to save, worth it.
func (m *move) sound() bool { return m.possible() && (!m.reason().SavesMoney() || m.pays()) }

func (s *shrinker) newMove(nodes []*candidate, scope scope) *move {
	m := &move{nodes: nodes, scope: scope, lasts: horizon}
	for _, c := range nodes {
		m.price += c.Price
		draws := s.draws(c)
		m.evictions += s.evictionCost(c) * (1 + strainWeight*draws.Strain() + loneWeight*draws.Lone())
		m.lasts = min(m.lasts, s.lifetime(c))
	}
	return m
}

// play changes the state as a move would, and returns the pods that it has placed.
func (s *shrinker) play(m *move) []*fit.Resident {
	pool := m.nodes[0].pool
	r := s.reserveOf(pool)
	// An empty node goes whatever may come, as nothing is lost but the wait for another.
	if r == nil || m.evictions == 0 || !m.reason().SavesMoney() {
		return s.state.Arrivals(func() { s.rehouse(m) })
	}
	before := r.held(s.sharesHeld(pool, r))
	arrivals := s.state.Arrivals(func() { s.rehouse(m) })
	if m.possible() {
		m.reserved = max(before-r.held(s.sharesHeld(pool, r)), 0)
	}
	return arrivals
}

// weighUp tries a move with replacements, and undoes it.
func (s *shrinker) weighUp(nodes []*candidate) *move {
	return s.tryOut(s.newMove(nodes, withReplacements))
}

// tryOut fills in what would come of a new move, and leaves the state as it was.
func (s *shrinker) tryOut(m *move) *move {
	s.state.Try(func() bool {
		arrivals := s.play(m)
		if m.sound() {
			s.judge(m, arrivals)
		}
		return false
	})
	return m
}

// carryOut tries a new move, and makes it part of the plan if it is sound.
func (s *shrinker) carryOut(m *move) bool {
	var arrivals []*fit.Resident
	made := s.state.Try(func() bool {
		reliant := s.ties.reliant(m.nodes)
		arrivals = s.play(m)
		if !m.sound() {
			return false
		}
		arrivals = s.heedScheduler(m, arrivals)
		if s.snap.Destination {
			arrivals = append(arrivals, s.state.Arrivals(func() { s.untangle(m, reliant) })...)
		}
		s.judge(m, arrivals)
		m.entangled = slices.ContainsFunc(reliant, s.ties.upset) || slices.ContainsFunc(m.left, func(pod *model.Pod) bool { return s.ganged[pod] })
		return m.sound()
	})
	if made {
		s.record(m, arrivals)
	}
	return made
}

// untangle finds new places for the planned pods that a move has upset. In a destination that costs
// nothing, as they have not started anywhere yet.
func (s *shrinker) untangle(m *move, reliant []*fit.Resident) {
	var pods []evictee
	for _, r := range reliant {
		// A pod that a last resort was bought for stays with it.
		anchored := r.Node.Source == nil && (s.shop().reachOf(r.Class).resort > model.Ordinary || r.Class.Consent.NamesTypes())
		if s.ties.upset(r) && !s.ganged[r.Pod] && !anchored {
			s.state.Remove(r)
			pods = append(pods, evictee{r.Pod, r.Class})
		}
	}
	m.left = append(m.left, s.replace(m, podsIn(s.homes.tightly(pods)))...)
}

// clear takes a move's nodes out of the state, and returns the pods that need others.
func (s *shrinker) clear(m *move) []*model.Pod {
	s.uproot(m)
	var pods []*model.Pod
	for _, c := range m.nodes {
		for _, r := range c.Residents {
			switch {
			case r.Arrival > 0 && s.snap.Expendable(r.Pod.Shape):
				m.left = append(m.left, r.Pod)
			case r.Arrival > 0 || s.needsHome(r.Pod):
				pods = append(pods, r.Pod)
			}
		}
		s.state.RemoveNode(c.Node)
		s.count(c.Machine, -1)
	}
	return pods
}

// house puts pods in the room that there is, buys for the rest if the move may, and returns those that are left.
func (s *shrinker) house(m *move, pods []*model.Pod) []*model.Pod {
	evictees := make([]evictee, len(pods))
	for i, pod := range pods {
		evictees[i] = evictee{pod, s.state.ClassOf(pod)}
	}
	place := s.homes.tightly
	switch {
	case m.target != nil:
		place = func(pods []evictee) []evictee { return s.homes.onto([]*fit.Node{m.target}, pods) }
	case m.scope == ontoNewMachines:
		place = func(pods []evictee) []evictee { return pods }
	case m.scope == intoFreeRoom:
		place = s.homes.allOrNothing
	}
	tried := s.homes.tried
	// The scheduler counts a draining node as a domain, so a spread does not give up its zone.
	s.state.Linger(nodesOf(m.nodes), func() { m.crowded = podsIn(place(evictees)) })
	s.effort -= 1 + s.homes.tried - tried
	return s.replace(m, m.crowded)
}

func (s *shrinker) count(m *model.Machine, sign int) {
	s.allow.count(m, sign)
	s.state.OnRevert(func() { s.allow.count(m, -sign) })
}

// rehouse finds room for pods: on the nodes that stay if it can, and else on new ones.
func (s *shrinker) rehouse(m *move) {
	bought := m.bought
	left := s.strandedFirst(s.clear(m), func(pods []*model.Pod) []*model.Pod { return s.house(m, pods) }, func() { m.bought = bought })
	m.left = append(m.left, left...)
	if len(m.left) > 0 || m.reason().Forced() {
		return
	}
	for _, c := range m.nodes {
		if !c.reason.SavesMoney() && len(s.allow.floors(c.Machine)) > 0 && !s.standsIn(m, c) {
			s.buyStandIn(m, c)
		}
		if !s.standsIn(m, c) {
			m.blockers = append(m.blockers, s.allow.floors(c.Machine)...)
		}
	}
	m.blockers = distinct(m.blockers)
}

// standsIn reports whether a lone node has a replacement that counts towards every floor as it did.
// Such a move may go ahead even where a floor is not met.
func (s *shrinker) standsIn(m *move, c *candidate) bool {
	return len(m.nodes) == 1 && !c.reason.SavesMoney() && slices.ContainsFunc(m.bought, func(l *launch) bool {
		return s.allow.replaces(l.node.Machine, c.Machine, 0)
	})
}

// replace buys machines for pods, and returns those that it could not.
func (s *shrinker) replace(m *move, pods []*model.Pod) []*model.Pod {
	if len(pods) == 0 || m.scope == intoFreeRoom {
		return pods
	}
	t := terms{pool: func(name string) bool { return m.reason().Forced() || !s.hasSurged(name) }}
	if m.reason().SavesMoney() {
		t.maxPrice = m.saving()
		if s.hopeless(m, pods) {
			return pods
		}
	}
	s.effort -= purchaseEffort + len(pods)
	var bought []*launch
	var left []*model.Pod
	s.state.Linger(m.draining(), func() { bought, left = s.buy(pods, t) })
	s.adopt(m, bought)
	m.sinks = m.reason().SavesMoney() && s.sinks(m)
	return left
}

// hasSurged reports whether a pool is fixed, and has the one machine more that a replacement may add.
func (s *shrinker) hasSurged(pool string) bool {
	return s.pools[pool].Fixed && !s.snap.Destination && s.surged[pool]
}

// sinks reports whether a move would spend more than before on some tier and those after it. Growth
// buys from an earlier tier whatever it costs, and consolidation must not undo that.
func (s *shrinker) sinks(m *move) bool {
	sh := s.shop()
	return slices.ContainsFunc(sh.tiers, func(t *tier) bool {
		spend := func(n *fit.Node) float64 {
			if sh.rankOf(n.Machine, s.pools[n.Pool], s.groups[n.Group]).compare(t.rank) < 0 {
				return 0
			}
			return n.Price
		}
		rise := 0.0
		for _, l := range m.bought {
			rise += spend(l.node)
		}
		for _, c := range m.nodes {
			rise -= spend(c.Node)
		}
		return rise > 1e-9
	})
}

func (s *shrinker) adopt(m *move, bought []*launch) {
	for _, l := range bought {
		s.count(l.node.Machine, 1)
	}
	m.bought = append(m.bought, bought...)
}

// hopeless reports whether machines for the pods would cost too much for the packer to be asked.
func (s *shrinker) hopeless(m *move, pods []*model.Pod) bool {
	worth := s.appraise(func(yield func(*fit.Class) bool) {
		for _, pod := range pods {
			if !yield(s.state.ClassOf(pod)) {
				return
			}
		}
	})
	return mixGain*worth >= m.gain()
}

// mixGain allows for a mix of machines that beats the estimate of their worth.
const mixGain = 0.97

// buyStandIn buys the cheapest machine that holds up the floors in the place of a node that has to go.
func (s *shrinker) buyStandIn(m *move, c *candidate) {
	if s.hasSurged(c.Pool) {
		return
	}
	sh := s.shop()
	unasked := sh.unasked(c.Pool)
	want := order{load: make([]int64, sh.dims), admits: func(o *offer) bool {
		// A floor may be one that only the node's like can hold up: its group's, or one of GPUs.
		alike := o.Group != "" && o.Group == c.Group || o.Resort > model.Ordinary && o.Key() == c.Key()
		return (alike || unasked.has(o.profile)) && s.allow.replaces(&o.Machine, c.Machine, 1) && !slices.ContainsFunc(o.room, func(room int64) bool { return room < 0 })
	}}
	for _, t := range sh.tiers {
		if o := s.choose(t.offers, want); o != nil {
			s.adopt(m, []*launch{s.open(o)})
			return
		}
	}
}

// record makes a move that the state already shows part of the plan.
func (s *shrinker) record(m *move, arrivals []*fit.Resident) {
	s.moves++
	delicate := !s.snap.Destination && slices.ContainsFunc(arrivals, s.state.Delicate)
	needsFreeRoom := delicate && s.needsFreeRoom(m, arrivals)
	for _, c := range m.nodes {
		removal := model.Removal{Node: c.Name, Reason: c.reason, Move: s.moves, Delicate: delicate, NeedsFreeRoom: needsFreeRoom}
		if c.overriding {
			// Earlier moves of the plan may have used up what the budgets had.
			removal.Overrides = c.overrides
			if len(c.overrides) == 0 {
				removal.Overrides = s.tally.Overdrawn(c.disruptions)
			}
		}
		s.plan.Remove = append(s.plan.Remove, removal)
		s.book(c, 1)
		if s.snap.Destination {
			s.shop().refund(c.Machine)
		}
	}
	for _, l := range m.bought {
		l.reason = m.reason()
		l.move = s.moves
		if l.reason.SavesMoney() {
			l.dearest = l.node.Price + m.gain()/float64(len(m.bought))
		}
		s.surged[l.node.Pool] = true
		// One move must not fail because another did.
		s.state.SetClosed(l.node, !s.snap.Destination)
	}
	for _, r := range arrivals {
		if r.Node.Source != nil && !s.placeholder(r.Pod) {
			target := s.byIndex[r.Node.Index]
			target.receives = !s.snap.Destination
			target.worth += s.share(r.Class)
		}
	}
	s.ties.note(arrivals)
	for _, pod := range m.left {
		if !s.placeholder(pod) {
			s.plan.Unschedulable = append(s.plan.Unschedulable, s.stranded(pod))
		}
	}
}

// book charges a removal to every budget (1), or takes it back (-1).
func (s *shrinker) book(c *candidate, sign int) {
	s.tally.Spend(c.disruptions, sign)
	s.rations.Spend(s.draws(c), sign)
	s.allow.spend(c.Pool, c.reason, sign, sign)
}

// draws is what the removal of a node would take from rations.
func (s *shrinker) draws(c *candidate) protect.Draws {
	if c.draws == nil {
		c.draws = s.guard.Draws(c.Source, c.pool.Pool, c.reason)
	}
	return c.draws
}

func (s *shrinker) stranded(pod *model.Pod) model.Unschedulable {
	u := model.Unschedulable{Pod: pod.Name, Reason: model.NoOfferingFits, Detail: "loses its node, and has no other"}
	if why := s.ruleOut(pod); len(why) > 0 {
		u.Reason = why[0].Reason
		u.Detail = u.Detail + ": " + why[0].Detail
		u.Remedy = why[0].Remedy
	}
	return u
}

func podsIn(evictees []evictee) []*model.Pod {
	pods := make([]*model.Pod, len(evictees))
	for i, e := range evictees {
		pods[i] = e.pod
	}
	return pods
}
