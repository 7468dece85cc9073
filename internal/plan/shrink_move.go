package plan

import (
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// repayShare is the part of their own running cost that moved pods must save.
const repayShare = 0.05

// move is some nodes that go together, and what came of trying that.
type move struct {
	nodes []*candidate
	// plain moves buy nothing.
	plain bool
	// goal, if set, is the arrangement whose seats the pods take.
	goal   *arrangement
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
	// price is what the nodes cost, and due what the move must save to be worth its evictions.
	price, due float64
}

func (m *move) saving() float64 {
	saving := m.price
	for _, l := range m.bought {
		saving -= l.node.Price
	}
	return saving
}

func (m *move) gain() float64 { return m.saving() - m.due }

func (m *move) reason() model.Reason { return m.nodes[0].reason }

// draining returns the nodes that are still there while the move's pods are placed. One that is lost is not waited for.
func (m *move) draining() []*fit.Node {
	if m.reason().Forced() {
		return nil
	}
	nodes := make([]*fit.Node, len(m.nodes))
	for i, c := range m.nodes {
		nodes[i] = c.Node
	}
	return nodes
}

// sound reports whether the move breaks no rule and, if its purpose is to save, is worth it.
func (m *move) sound() bool {
	if m.reason().Forced() {
		return !m.entangled
	}
	return len(m.left) == 0 && len(m.blockers) == 0 && m.harm == nil && !m.entangled && !m.sinks &&
		(!m.reason().SavesMoney() || len(m.bought) == 0 && m.gain() >= 0 || m.gain() > 1e-9)
}

func (s *shrinker) newMove(nodes []*candidate) *move {
	m := &move{nodes: nodes, goal: s.goal, plain: s.goal == nil && len(nodes) == 1 && s.wellUsed(nodes[0])}
	for _, c := range nodes {
		m.price, m.due = m.price+c.Price, m.due+s.due(c)
	}
	return m
}

// due is the harm in evicting a node's pods, as a price. A plain pod's harm is a share of what pods
// cost on average, or of what these do if that is less.
func (s *shrinker) due(c *candidate) float64 {
	if c.pods == 0 || c.pool.Fixed || c.Source.State == model.Unready {
		return 0
	}
	return min(repayShare*c.weight*min(s.podPrice, c.Price/float64(c.pods)), c.Price)
}

// weighUp tries a move and undoes it.
func (s *shrinker) weighUp(nodes []*candidate) *move {
	m := s.newMove(nodes)
	s.state.Try(func() bool {
		s.judge(m, s.state.Arrivals(func() { s.rehouse(m) }))
		return false
	})
	return m
}

// carryOut tries a move, and makes it part of the plan if it is sound.
func (s *shrinker) carryOut(nodes []*candidate) (*move, bool) {
	m := s.newMove(nodes)
	var arrivals []*fit.Resident
	ok := s.state.Try(func() bool {
		reliant := s.ties.reliant(nodes)
		arrivals = s.state.Arrivals(func() { s.rehouse(m) })
		if !m.sound() {
			return false
		}
		if steered := s.snap.SteersMoves && m.reason() == model.Underutilized; !steered && !s.snap.Destination && len(m.left) == 0 {
			arrivals = s.playOut(m, arrivals)
		}
		if s.snap.Destination {
			arrivals = append(arrivals, s.state.Arrivals(func() { s.untangle(m, reliant) })...)
		}
		s.judge(m, arrivals)
		m.entangled = slices.ContainsFunc(reliant, s.ties.upset) || slices.ContainsFunc(m.left, func(pod *model.Pod) bool { return s.ganged[pod] })
		return m.sound()
	})
	if ok {
		s.record(m, arrivals)
	}
	return m, ok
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

// clear takes a move's nodes out of the state, and their pods to whatever room there is. The nodes
// go last: the scheduler counts a draining node as a domain, so a spread does not give up its zone.
func (s *shrinker) clear(m *move) {
	s.uproot(m)
	var pods []evictee
	for _, c := range m.nodes {
		s.state.SetClosed(c.Node, true)
		for len(c.Residents) > 0 {
			r := c.Residents[len(c.Residents)-1]
			switch s.state.Remove(r); {
			case r.Arrival > 0 && s.snap.Expendable(r.Pod.Shape):
				m.left = append(m.left, r.Pod)
			case r.Arrival > 0 || s.needsHome(r.Pod):
				pods = append(pods, evictee{r.Pod, s.state.ClassOf(r.Pod)})
			}
		}
	}
	if m.goal != nil {
		pods = s.seat(m, pods)
	}
	if m.plain {
		s.effort -= 1 + len(pods)/8
		m.crowded = podsIn(s.homes.allOrNothing(pods))
	} else {
		s.effort -= 1 + len(pods)
		m.crowded = podsIn(s.homes.tightly(pods))
	}
	for _, c := range m.nodes {
		s.vacate(c.Node)
		s.count(c.Machine, -1)
	}
}

func (s *shrinker) count(m *model.Machine, sign int) {
	s.allow.count(m, sign)
	s.state.OnRevert(func() { s.allow.count(m, -sign) })
}

// rehouse finds room for pods: on the nodes that stay if it can, and else on new ones.
func (s *shrinker) rehouse(m *move) {
	s.clear(m)
	m.left = append(m.left, s.replace(m, m.crowded)...)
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
	if len(pods) == 0 || m.plain {
		return pods
	}
	t := terms{pool: func(name string) bool { return m.reason().Forced() || !s.hasSurged(name) }}
	if m.reason().SavesMoney() {
		if t.maxPrice = m.saving(); s.hopeless(m, pods) {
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

// hopeless reports whether machines for the pods would cost too much for the packer to be asked. A
// destination allows more for a mix of machines that beats the estimate.
func (s *shrinker) hopeless(m *move, pods []*model.Pod) bool {
	worth := s.appraise(func(yield func(*fit.Class) bool) {
		for _, pod := range pods {
			if !yield(s.state.ClassOf(pod)) {
				return
			}
		}
	})
	if s.snap.Destination {
		return 0.85*worth >= m.saving()
	}
	return worth >= m.gain()
}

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
	}
	for _, l := range m.bought {
		l.move, l.reason = s.moves, m.reason()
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
	s.allow.spend(c.Pool, c.reason, sign, sign)
}

func (s *shrinker) stranded(pod *model.Pod) model.Unschedulable {
	u := model.Unschedulable{Pod: pod.Name, Reason: model.NoOfferingFits, Detail: "loses its node, and has no other"}
	if why := s.ruleOut(pod); len(why) > 0 {
		u.Reason, u.Detail, u.Remedy = why[0].Reason, u.Detail+": "+why[0].Detail, why[0].Remedy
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
