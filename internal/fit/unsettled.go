package fit

import (
	"slices"

	"github.com/neap/neap/internal/model"
)

// A pod is checked when it is placed. Machines that come or go after that bring or take their daemons
// and their domains, and the pod's rules count those whatever the order in which pods start.

// Unsettled returns those of some planned pods whose hard rules about other pods now hold in no order of starting.
// That is a weaker test than StillFits: it lets each start before the planned pods that do not have its rule.
func (s *State) Unsettled(pods []*Resident) (unsettled []*Resident) {
	a := audit{}
	for _, r := range pods {
		if r.Present() && !a.settled(r) {
			unsettled = append(unsettled, r)
		}
	}
	return unsettled
}

// Exposed reports whether a machine that holds no work can unsettle a pod of the class, by coming or by going.
func (s *State) Exposed(c *Class) bool {
	r := c.compiled()
	if len(r.affinity)+len(r.avoid)+len(r.spreads)+len(r.caps)+len(c.selectedBy) == 0 {
		return false
	}
	tallies := slices.Concat(r.affinity, r.avoid)
	for _, sp := range r.spreads {
		if sp.minDomains > 1 {
			return true
		}
		tallies = append(tallies, sp.tally)
	}
	for _, limit := range r.caps {
		tallies = append(tallies, limit.tally)
	}
	return slices.ContainsFunc(s.Daemons.pods, func(daemon *model.Pod) bool {
		d := s.Class(daemon.Shape)
		return slices.ContainsFunc(tallies, func(t *tally) bool { return t.selects(d) }) || slices.ContainsFunc(c.selectedBy, func(sel *selection) bool {
			return slices.ContainsFunc(sel.repelledBy, func(t *tally) bool { return slices.Contains(d.repels, t) })
		})
	})
}

// audit remembers, for one state, the planned pods of each tally that it has looked into.
type audit map[*tally]*plannedPods

// plannedPods counts those of a tally by domain: all of them, and the bound ones, which have a hard rule on the same pods and domains.
type plannedPods struct {
	all, bound counts
	total      int32
	// drawn are those with an affinity of their own. starting has the domains in which one is known to be able to start.
	drawn    map[int32][]*Resident
	starting map[int32]bool
}

func (a audit) plannedIn(t *tally) *plannedPods {
	if a[t] != nil {
		return a[t]
	}
	planned := &plannedPods{drawn: map[int32][]*Resident{}, starting: map[int32]bool{}}
	a[t] = planned
	for r := range t.selection.residents() {
		d := t.topology.domain(r.Node)
		if !r.Planned() || d < 0 || t.scope != nil && !t.scope.covers(r.Node) {
			continue
		}
		planned.total++
		planned.all.add(d, 1)
		if len(r.Class.compiled().affinity) > 0 {
			planned.drawn[d] = append(planned.drawn[d], r)
		}
		if r.Class.compiled().reads(t) {
			planned.bound.add(d, 1)
		}
	}
	return planned
}

// reads reports whether a spread, a cap or an affinity is about the pods and the domains of a tally.
func (r *rules) reads(t *tally) bool {
	same := func(own *tally) bool { return own.selection == t.selection && own.topology == t.topology }
	return slices.ContainsFunc(r.affinity, same) ||
		slices.ContainsFunc(r.spreads, func(sp spread) bool { return same(sp.tally) }) ||
		slices.ContainsFunc(r.caps, func(limit domainCap) bool { return same(limit.tally) })
}

func (t *tally) selects(c *Class) bool { return slices.Contains(c.selectedBy, t.selection) }

func (a audit) settled(r *Resident) bool {
	c := r.Class
	rules := c.compiled()
	for _, sp := range rules.spreads {
		if count, _ := sp.on(r.Node); count > sp.maxSkew && !a.within(r, sp.tally, sp.maxSkew+sp.floor()) {
			return false
		}
	}
	for _, limit := range rules.caps {
		most := limit.most
		if !limit.selects(c) {
			most--
		}
		if !a.within(r, limit.tally, most) {
			return false
		}
	}
	return !repelled(r) && (len(rules.affinity) == 0 || a.supported(r, map[site]bool{}))
}

// within reports whether the pod's domain holds at most so many of a tally's pods, when it starts as early as it can.
func (a audit) within(r *Resident, t *tally, most int32) bool {
	count, _ := t.on(r.Node)
	if count <= most {
		return true
	}
	d := t.topology.domain(r.Node)
	planned := a.plannedIn(t)
	count -= planned.all.at(d)
	if t.selects(r.Class) {
		count += planned.bound.at(d)
	}
	return count <= most
}

// site is one domain of an affinity's tally.
type site struct {
	*tally
	domain int32
}

// supported reports whether each of the pod's affinities is met by a pod that can start before it, or it may be the first
// of all. asked has the sites that the search has come through, so that pods which wait for each other support nobody.
func (a audit) supported(r *Resident, asked map[site]bool) bool {
	rules := r.Class.compiled()
	return !slices.ContainsFunc(rules.affinity, func(t *tally) bool {
		d := t.topology.domain(r.Node)
		first := rules.selfAffine && t.total == a.plannedIn(t).total && !a.outrun(t, d)
		return d < 0 || !first && !a.starts(site{t, d}, asked)
	})
}

// outrun reports whether the pods of a domain could start only as the first of all, and so could those of an earlier one.
func (a audit) outrun(t *tally, domain int32) bool {
	planned := a.plannedIn(t)
	onlyAsFirst := func(d int32) bool {
		drawn := planned.drawn[d]
		return int(t.at(d)) == len(drawn) && !slices.ContainsFunc(drawn, func(r *Resident) bool { return !r.Class.compiled().reads(t) })
	}
	for other := range planned.drawn {
		if other < domain && onlyAsFirst(other) {
			return onlyAsFirst(domain)
		}
	}
	return false
}

// starts reports whether some pod of a site runs, or can start.
func (a audit) starts(at site, asked map[site]bool) bool {
	planned := a.plannedIn(at.tally)
	drawn := planned.drawn[at.domain]
	if int(at.at(at.domain)) > len(drawn) || planned.starting[at.domain] {
		return true
	}
	if asked[at] {
		return false
	}
	asked[at] = true
	planned.starting[at.domain] = slices.ContainsFunc(drawn, func(r *Resident) bool { return a.supported(r, asked) })
	return planned.starting[at.domain]
}

// repelled reports whether the pod shares a domain with one that it must not, by its own anti-affinity or by the other's.
func repelled(r *Resident) bool {
	c := r.Class
	for _, t := range c.rules.avoid {
		if count, _ := t.on(r.Node); count > 1 || count == 1 && !t.selects(c) {
			return true
		}
	}
	for _, sel := range c.selectedBy {
		for _, t := range sel.repelledBy {
			others, _ := t.on(r.Node)
			for _, own := range c.repels {
				if own == t {
					others--
				}
			}
			if others > 0 {
				return true
			}
		}
	}
	return false
}
