package verify

import (
	"maps"
	"math"
	"slices"

	"github.com/neap/neap/internal/model"
)

// stay is a pod of the end state. before is the node that it leaves by choice, or else the same as after.
type stay struct {
	pod           *model.Pod
	before, after place
}

func (s stay) moves() bool { return s.before.name != s.after.name }

// place is a machine, of the snapshot or of the plan. Names tell them apart.
type place struct {
	name string
	*model.Machine
}

// domain returns the place's value of a topology key, if it has one that is known.
func (p place) domain(key string) (string, bool) {
	if unnamed(p.Machine, key) {
		return "\x00" + p.name, true
	}
	value, ok := p.Labels[key]
	return value, ok && !slices.Contains(p.Uncertain, key)
}

// bound reports whether a pod moves by choice from a pool that asks for something. A hard lifetime
// and the size of a fixed pool are the operator's orders, and nothing soft holds them up.
func (c *check) bound(j journey, asked func(*model.Pool) bool) bool {
	if j.removal == nil {
		return false
	}
	d := departure{j.removal, j.from, c.pools[j.from.Pool]}
	return d.pool != nil && asked(d.pool) && !c.overdue(d) && (!d.pool.Fixed || !d.consolidates())
}

// stays lists the work of the end state. It is empty if no pod is bound by what a pool asks for.
func (c *check) stays(asked func(*model.Pool) bool) []stay {
	if !slices.ContainsFunc(c.hosts, func(h *host) bool {
		return slices.ContainsFunc(h.journeys, func(j journey) bool { return c.bound(j, asked) })
	}) {
		return nil
	}
	all := make([]stay, 0, 16*len(c.hosts))
	for _, h := range c.hosts {
		here := place{h.name, h.Machine}
		if h.node != nil {
			for _, pod := range h.node.Pods {
				if c.matters(pod) {
					all = append(all, stay{pod, here, here})
				}
			}
		}
		for _, j := range h.journeys {
			s := stay{j.pod, here, here}
			if c.bound(j, asked) {
				s.before = place{j.from.Name, &j.from.Machine}
			}
			if c.matters(j.pod) {
				all = append(all, s)
			}
		}
	}
	return all
}

// checkGathering checks that moves by choice take no workload from several nodes onto one, or from several zones into one.
func (c *check) checkGathering() {
	// Two values are all that it takes to be several.
	type footprint struct{ nodes, zones []string }
	note := func(values []string, value string) []string {
		if value == "" || len(values) == 2 || slices.Contains(values, value) {
			return values
		}
		return append(values, value)
	}
	workloads := map[string]*[2]footprint{}
	stays := c.stays(func(pool *model.Pool) bool { return pool.KeepsApart })
	for _, s := range stays {
		if name := s.pod.Shape.Workload(); s.moves() && name != "" {
			workloads[name] = &[2]footprint{}
		}
	}
	for _, s := range stays {
		name := s.pod.Shape.Workload()
		if workloads[name] == nil {
			continue
		}
		for i, at := range []place{s.before, s.after} {
			f := &workloads[name][i]
			f.nodes = note(f.nodes, at.name)
			f.zones = note(f.zones, at.Labels[model.LabelZone])
		}
	}
	for _, name := range slices.Sorted(maps.Keys(workloads)) {
		before := workloads[name][0]
		after := workloads[name][1]
		if len(before.nodes) > len(after.nodes) {
			c.fail(Gathering, "%s is moved from several nodes onto %s", name, after.nodes[0])
		} else if len(before.zones) == 2 && len(after.zones) < 2 {
			c.fail(Gathering, "%s is moved from several zones into one", name)
		}
	}
}

func prefers(p model.Preference, m *model.Machine) bool {
	if p.Weight < 0 {
		return !meets(m, p.Selector, true)
	}
	return meets(m, p.Selector, false)
}

// displeasure names a soft rule about the machine alone that holds on one machine and not on another. With no first machine, all count as holding there.
func displeasure(shape *model.Shape, was, is *model.Machine) string {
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
func (c *check) checkRelaxations() {
	for _, h := range c.launches() {
		if !c.pools[h.Pool].KeepsSoftRules {
			continue
		}
		var last *model.Shape
		for _, j := range h.journeys {
			shape := j.pod.Shape
			if shape == last || len(shape.Preferences) == 0 && shape.MemoryLimit <= shape.Requests[model.Memory] {
				continue
			}
			last = shape
			if rule := displeasure(shape, nil, h.Machine); rule != "" && j.removal == nil && !c.warns(model.SoftRuleRelaxed, j.pod.Subject()) {
				c.fail(SoftRule, "launch %s goes against the %s of pod %s, and the plan does not say so", h.name, rule, j.pod.Name)
			}
			for _, o := range h.alternatives {
				if rule := displeasure(shape, h.Machine, &o.Machine); rule != "" {
					c.fail(Alternative, "launch %s as %s goes against the %s of pod %s", h.name, o.InstanceType, rule, j.pod.Name)
				}
			}
		}
	}
}

func (c *check) warns(reason model.Reason, object string) bool {
	return slices.ContainsFunc(c.p.Warnings, func(w model.Warning) bool { return w.Reason == reason && w.Object == object })
}

// neighbourhood is the pods of the end state, by shape and by label.
type neighbourhood struct {
	*check
	// moving are those of all shapes that have a pod which moves, and moved is the same as a set.
	all, moving labelIndex[*model.Shape]
	moved       map[*model.Shape]bool
	byShape     map[*model.Shape][]stay
	counted     map[string]*headcount
}

// headcount is how many selected pods each domain has, before the moves by choice and after.
type headcount struct {
	before, after map[string]int
	// strays counts those in no domain, before and after.
	strays [2]int
}

// checkSoftRules checks that moves by choice leave no soft rule worse off.
func (c *check) checkSoftRules() {
	n := &neighbourhood{check: c, byShape: map[*model.Shape][]stay{}, counted: map[string]*headcount{}, moved: map[*model.Shape]bool{}}
	for _, s := range c.stays(func(pool *model.Pool) bool { return pool.KeepsSoftRules }) {
		shape := s.pod.Shape
		if n.byShape[shape] == nil {
			n.all.add(shape, shape)
		}
		n.byShape[shape] = append(n.byShape[shape], s)
		if !s.moves() {
			continue
		}
		if !n.moved[shape] {
			n.moved[shape] = true
			n.moving.add(shape, shape)
		}
		if rule := displeasure(shape, s.before.Machine, s.after.Machine); rule != "" {
			c.fail(SoftRule, "pod %s is moved from %s to %s, against its %s", s.pod.Name, s.before.name, s.after.name, rule)
		}
	}
	for _, shape := range n.all.items {
		n.checkCompany(shape, shape.AntiAffinity, "anti-affinity", func(before, after int) bool { return after > before })
		n.checkCompany(shape, shape.Affinity, "affinity", func(before, after int) bool { return before > 0 && after == 0 })
		for _, rule := range shape.Spreads {
			if !rule.Soft || !n.affects(shape, rule.Selector) {
				continue
			}
			if before, after := n.count(rule.Selector, rule.TopologyKey).beyond(rule); after > before {
				c.fail(SoftRule, "the soft spread of pod %s over %s would be missed by %d pods, not %d", n.byShape[shape][0].pod.Name, rule.TopologyKey, after, before)
			}
		}
	}
}

// affects reports whether the moves could bear on a rule: they take a pod that has it, or one that it may select.
func (n *neighbourhood) affects(shape *model.Shape, selector model.PodSelector) bool {
	return n.moved[shape] || len(n.moving.candidates(selector)) > 0
}

// checkCompany compares how many selected pods each pod of a shape shares its domain with.
func (n *neighbourhood) checkCompany(shape *model.Shape, rules []model.PodRule, name string, worse func(before, after int) bool) {
	for _, rule := range rules {
		if !rule.Soft || !n.affects(shape, rule.Selector) {
			continue
		}
		heads := n.count(rule.Selector, rule.TopologyKey)
		company := func(in map[string]int, at place) int {
			domain, known := at.domain(rule.TopologyKey)
			switch {
			case !known:
				return 0
			case rule.Selector.Matches(shape, n.s.Namespaces[shape.Namespace]):
				return in[domain] - 1
			default:
				return in[domain]
			}
		}
		for _, s := range n.byShape[shape] {
			if worse(company(heads.before, s.before), company(heads.after, s.after)) {
				n.fail(SoftRule, "pod %s on %s is worse off in its preferred %s over %s", s.pod.Name, s.after.name, name, rule.TopologyKey)
			}
		}
	}
}

func (n *neighbourhood) count(selector model.PodSelector, key string) *headcount {
	var sig signature
	sig.rule(selector, key)
	if heads := n.counted[sig.String()]; heads != nil {
		return heads
	}
	heads := &headcount{before: map[string]int{}, after: map[string]int{}}
	n.counted[sig.String()] = heads
	for _, shape := range n.all.candidates(selector) {
		if !selector.Matches(shape, n.s.Namespaces[shape.Namespace]) {
			continue
		}
		for _, s := range n.byShape[shape] {
			if domain, known := s.before.domain(key); known {
				heads.before[domain]++
			} else {
				heads.strays[0]++
			}
			if domain, known := s.after.domain(key); known {
				heads.after[domain]++
			} else {
				heads.strays[1]++
			}
		}
	}
	return heads
}

// beyond counts the pods by which a spread is missed. Every domain counts that has some of the pods
// before or after, and among hosts there is always an empty one.
func (h *headcount) beyond(rule model.Spread) (before, after int) {
	domains := slices.Concat(slices.Collect(maps.Keys(h.before)), slices.Collect(maps.Keys(h.after)))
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
	return missed(h.before) + h.strays[0], missed(h.after) + h.strays[1]
}
