package verify

import (
	"maps"
	"math"
	"slices"

	"github.com/neap/neap/internal/model"
)

func prefers(p model.Preference, m *model.Machine) bool {
	if p.Weight < 0 {
		return !meets(m, p.Selector, true)
	}
	return meets(m, p.Selector, false)
}

// brokenPreference names a soft rule about the machine alone that holds on one machine and not on another.
// With no first machine, all count as holding there.
func brokenPreference(shape *model.Shape, was, is *model.Machine) string {
	limit := shape.MemoryLimit
	if limit > 0 && limit > is.Allocatable[model.Memory] && (was == nil || limit <= was.Allocatable[model.Memory]) {
		return "memory limit"
	}
	if slices.ContainsFunc(shape.Preferences, func(p model.Preference) bool { return !prefers(p, is) && (was == nil || prefers(p, was)) }) {
		return "preferred node affinity"
	}
	return ""
}

// checkRelaxations checks that a machine is bought against a pod's wishes for it only if the plan says so,
// and that no alternative is worse than the machine.
func checkRelaxations(end *endState, faults *report) {
	for _, h := range end.launches() {
		if !end.pools[h.Pool].KeepsSoftRules {
			continue
		}
		var last *model.Shape
		for _, pl := range h.placements {
			shape := pl.pod.Shape
			if shape == last || len(shape.Preferences) == 0 && shape.MemoryLimit <= shape.Requests[model.Memory] {
				continue
			}
			last = shape
			if rule := brokenPreference(shape, nil, h.Machine); rule != "" && pl.removal == nil && !end.warns(model.SoftRuleRelaxed, pl.pod.Subject()) {
				faults.fail(SoftRule, end.blamePod(pl.pod), "launch %s goes against the %s of pod %s, and the plan does not say so", h.name, rule, pl.pod.Name)
			}
			for _, o := range h.alternatives {
				if rule := brokenPreference(shape, h.Machine, &o.Machine); rule != "" {
					faults.fail(Alternative, end.blamePod(pl.pod), "launch %s as %s goes against the %s of pod %s", h.name, o.InstanceType, rule, pl.pod.Name)
				}
			}
		}
	}
}

// softRuleCheck compares soft rules before the moves by choice and after. It indexes the pods by shape and by label.
type softRuleCheck struct {
	*endState
	*report
	work []position
	// moving are those of all shapes that have a pod which moves, and moved is the same as a set.
	all, moving labelIndex[*model.Shape]
	moved       map[*model.Shape]bool
	byShape     map[*model.Shape][]position
	counted     map[string]*domainCounts
}

// domainCounts is how many selected pods each domain has, before the moves by choice and after.
type domainCounts struct {
	before, after map[string]int
	// outside counts those in no domain, before and after.
	outside [2]int
}

// checkSoftRules checks that moves by choice leave no soft rule worse off.
func checkSoftRules(end *endState, faults *report) {
	c := &softRuleCheck{endState: end, report: faults, byShape: map[*model.Shape][]position{}, counted: map[string]*domainCounts{}, moved: map[*model.Shape]bool{}}
	c.work = end.positions(func(pool *model.Pool) bool { return pool.KeepsSoftRules })
	for _, s := range c.work {
		shape := s.pod.Shape
		if c.byShape[shape] == nil {
			c.all.add(shape, shape)
		}
		c.byShape[shape] = append(c.byShape[shape], s)
		if !s.moves() {
			continue
		}
		if !c.moved[shape] {
			c.moved[shape] = true
			c.moving.add(shape, shape)
		}
		if rule := brokenPreference(shape, s.before.Machine, s.after.Machine); rule != "" {
			faults.fail(SoftRule, end.blamePod(s.pod), "pod %s is moved from %s to %s, against its %s", s.pod.Name, s.before.name, s.after.name, rule)
		}
	}
	for _, shape := range c.all.items {
		c.checkNeighbours(shape, shape.AntiAffinity, "anti-affinity", func(before, after int) bool { return after > before })
		c.checkNeighbours(shape, shape.Affinity, "affinity", func(before, after int) bool { return before > 0 && after == 0 })
		for _, rule := range shape.Spreads {
			if !rule.Soft || !c.affects(shape, rule.Selector) {
				continue
			}
			if before, after := c.count(rule.Selector, rule.TopologyKey).beyond(rule); after > before {
				faults.fail(SoftRule, c.blameRule(shape, rule.Selector), "the soft spread of pod %s over %s would be missed by %d pods, not %d", c.byShape[shape][0].pod.Name, rule.TopologyKey, after, before)
			}
		}
	}
}

// blameRule names the removals that move a pod which has a rule, or one that it selects.
func (c *softRuleCheck) blameRule(shape *model.Shape, selector model.PodSelector) blame {
	return blameMovers(c.work, func(moved *model.Shape) bool {
		return moved == shape || c.selects(selector, moved)
	})
}

// affects reports whether the moves could bear on a rule: they take a pod that has it, or one that it may select.
func (c *softRuleCheck) affects(shape *model.Shape, selector model.PodSelector) bool {
	return c.moved[shape] || len(c.moving.candidates(selector)) > 0
}

// checkNeighbours compares how many selected pods each pod of a shape shares its domain with.
func (c *softRuleCheck) checkNeighbours(shape *model.Shape, rules []model.PodRule, name string, worse func(before, after int) bool) {
	for _, rule := range rules {
		if !rule.Soft || !c.affects(shape, rule.Selector) {
			continue
		}
		counts := c.count(rule.Selector, rule.TopologyKey)
		neighbours := func(in map[string]int, at place) int {
			domain, known := at.domain(rule.TopologyKey)
			switch {
			case !known:
				return 0
			case c.selects(rule.Selector, shape):
				return in[domain] - 1
			default:
				return in[domain]
			}
		}
		for _, s := range c.byShape[shape] {
			if worse(neighbours(counts.before, s.before), neighbours(counts.after, s.after)) {
				c.fail(SoftRule, c.blameRule(shape, rule.Selector), "pod %s on %s is worse off in its preferred %s over %s", s.pod.Name, s.after.name, name, rule.TopologyKey)
			}
		}
	}
}

func (c *softRuleCheck) count(selector model.PodSelector, key string) *domainCounts {
	var sig signature
	sig.rule(selector, key)
	if counts := c.counted[sig.String()]; counts != nil {
		return counts
	}
	counts := &domainCounts{before: map[string]int{}, after: map[string]int{}}
	c.counted[sig.String()] = counts
	for _, shape := range c.all.candidates(selector) {
		if !c.selects(selector, shape) {
			continue
		}
		for _, s := range c.byShape[shape] {
			if domain, known := s.before.domain(key); known {
				counts.before[domain]++
			} else {
				counts.outside[0]++
			}
			if domain, known := s.after.domain(key); known {
				counts.after[domain]++
			} else {
				counts.outside[1]++
			}
		}
	}
	return counts
}

// beyond counts the pods by which a spread is missed. Every domain counts that has some of the pods
// before or after, and among hosts there is always an empty one.
func (d *domainCounts) beyond(rule model.Spread) (before, after int) {
	domains := slices.Concat(slices.Collect(maps.Keys(d.before)), slices.Collect(maps.Keys(d.after)))
	missed := func(pods map[string]int) int {
		emptiest := math.MaxInt32
		for _, domain := range domains {
			emptiest = min(emptiest, pods[domain])
		}
		if unique(rule.TopologyKey) {
			emptiest = 0
		}
		total := 0
		for domain, count := range pods {
			allowed := emptiest + rule.MaxSkew
			if rule.Targets != nil {
				allowed = rule.Target(domain)
			}
			total += max(count-allowed, 0)
		}
		return total
	}
	return missed(d.before) + d.outside[0], missed(d.after) + d.outside[1]
}
