package fit

import (
	"slices"

	"github.com/neap/neap/internal/model"
)

// Heed has checks add Neap's own rules to the scheduler's from now on. Those are consent, the stand-ins
// for missing requests, the soft rules that a class insists on, and the caps that keep a moving workload apart.
func (s *State) Heed() { s.heeding = true }

// AsScheduler runs a step in which only the scheduler's own filters decide what fits.
func (s *State) AsScheduler(step func()) {
	before := s.heeding
	s.heeding = false
	step()
	s.heeding = before
}

// heeds reports whether Neap has a say in a pod's going to the node. A waiting pod that fits on a
// node which is up is put there by the scheduler, whatever Neap would have chosen.
func (s *State) heeds(c *Class, n *Node) bool {
	return s.heeding && (c.origin.chosen || n.Source == nil || n.Source.State == model.Upcoming)
}

// LacksOnlyStandIns reports whether the scheduler would admit a pod to a node on which Neap sees no room for it.
func (s *State) LacksOnlyStandIns(c *Class, n *Node) (only bool) {
	if c.assumed == [2]int64{} && n.assumed == [2]int64{} || s.lacks(c, n) < 0 {
		return false
	}
	s.AsScheduler(func() { only = s.Fits(c, n) })
	return only
}

// busy reports whether the node has a pod that is no daemon.
func (n *Node) busy() bool {
	return slices.ContainsFunc(n.Residents, func(r *Resident) bool { return !r.Class.Shape.Daemon })
}

// objection is a refusal by one of Neap's own rules. Most are never shown, so it is not spelled out.
type objection struct {
	rule Rule
	key  string
	soft *softRule
}

func (o objection) refusal(c *Class) Refusal {
	if o.soft != nil {
		return Refusal{o.rule, o.soft.describe(c.Shape)}
	}
	return Refusal{o.rule, o.key}
}

func (s *State) objection(c *Class, n *Node, only reach) objection {
	if !s.heeds(c, n) {
		return objection{}
	}
	if key := c.Consent.withheld(n.pool, n.arch, n.CapacityType); key != "" && only != beyondNode {
		return objection{rule: NotAgreed, key: key}
	}
	rules := s.prepare(c)
	if c.insisted != 0 && (c.origin.chosen || n.pool == nil || n.pool.KeepsSoftRules) {
		for i := range rules.soft {
			if rule := &rules.soft[i]; c.insisted>>i&1 == 1 && only.covers(rule.tally) && !s.keeps(c, rule, n, false) {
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
