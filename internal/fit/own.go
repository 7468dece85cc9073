package fit

import (
	"slices"

	"github.com/neap/neap/internal/model"
)

// ownRules are the rules that Neap adds to the scheduler's. They are off at first, and within AsScheduler.
type ownRules struct{ on bool }

// ApplyOwnRules has checks add Neap's own rules to the scheduler's from now on. Those are consent, the stand-ins
// for missing requests, the soft rules that a class enforces, and the caps that keep a moving workload apart.
func (s *State) ApplyOwnRules() { s.own.on = true }

// AsScheduler runs a step in which only the scheduler's own filters decide what fits.
func (s *State) AsScheduler(step func()) {
	before := s.own.on
	s.own.on = false
	step()
	s.own.on = before
}

// LacksOnlyStandIns reports whether the scheduler would admit a pod to a node on which Neap sees no room for it.
func (s *State) LacksOnlyStandIns(c *Class, n *Node) (only bool) {
	if c.assumed == [2]int64{} && n.assumed == [2]int64{} || s.lacks(c, n) < 0 {
		return false
	}
	s.AsScheduler(func() { only = s.Fits(c, n) })
	return only
}

// applyTo reports whether Neap has a say in a pod's going to the node. A waiting pod that fits on a
// node which is up is put there by the scheduler, whatever Neap would have chosen.
func (own ownRules) applyTo(c *Class, n *Node) bool {
	return own.on && (c.origin.chosen || n.Source == nil || n.Source.State == model.Upcoming)
}

// countStandIns reports whether a pod needs room on the node for the requests that it and its neighbours lack.
// Even a waiting pod does where moved ones have been given that room.
func (own ownRules) countStandIns(c *Class, n *Node) bool {
	moved := func(r *Resident) bool { return r.Planned() && r.Class.origin.chosen }
	return own.applyTo(c, n) || own.on && slices.ContainsFunc(n.Residents, moved)
}

// objection is a refusal by one of Neap's own rules. Most are never shown, so it is not spelled out.
type objection struct {
	rule Rule
	key  string
	soft *softRule
}

func (o objection) refusal() Refusal {
	if o.soft != nil {
		return Refusal{o.rule, o.soft.describe()}
	}
	return Refusal{o.rule, o.key}
}

func (own ownRules) objection(c *Class, n *Node, only ruleWidth) objection {
	if !own.applyTo(c, n) {
		return objection{}
	}
	if key := c.Consent.missing(n.pool, n.arch, n.CapacityType); key != "" && only != beyondNode {
		return objection{rule: NotAgreed, key: key}
	}
	rules := c.compiled()
	if c.enforced != 0 && (c.origin.chosen || n.pool == nil || n.pool.KeepsSoftRules) {
		for i := range rules.soft {
			if rule := &rules.soft[i]; c.enforced.has(i) && only.covers(rule.tally) && !rule.keptOn(n, false) {
				return objection{rule: SoftRule, soft: rule}
			}
		}
	}
	for _, limit := range rules.apart {
		if count, known := limit.on(n); (!known || count >= limit.most) && only.covers(limit.tally) {
			return objection{rule: Gathering, key: limit.topology.key}
		}
	}
	return objection{}
}
