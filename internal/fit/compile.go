package fit

import (
	"cmp"
	"slices"

	"github.com/neap/neap/internal/model"
)

// compiler turns the rules of shapes into rules on tallies. It does so on first use, as most classes
// of a large cluster are never asked about.
type compiler struct {
	selections selections
	nodes      *nodeSet
	filters    *filters
	topologies topologies
	spreads    *Spreads
	// unindexed are the classes whose rules the pods that they select do not know of yet. No check
	// may read a class's rules while there are any.
	unindexed []*Class
}

// enrol makes a new class known to the rules that select it, and queues its own.
func (cc *compiler) enrol(c *Class) {
	cc.selections.enrol(c)
	if shape := c.Shape; len(shape.AntiAffinity)+len(shape.Affinity)+len(shape.Spreads) > 0 {
		cc.unindexed = append(cc.unindexed, c)
	}
}

// prepare readies all that a check of the class reads.
func (cc *compiler) prepare(c *Class) {
	cc.selections.allocate(len(cc.unindexed))
	for len(cc.unindexed) > 0 {
		owner := cc.unindexed[0]
		cc.unindexed = cc.unindexed[1:]
		cc.index(owner)
	}
	if c.rules == nil {
		c.Filter()
		c.rules = cc.compile(c)
	}
}

// index makes a class's anti-affinity and its soft rules known to the pods that they select.
func (cc *compiler) index(owner *Class) {
	for _, rule := range owner.Shape.AntiAffinity {
		sel := cc.selections.of(rule.Selector)
		top := cc.topologies.of(rule.TopologyKey)
		var t *tally
		if rule.Soft {
			t = sel.softRepellers(top, weightOf(rule.Weight))
			owner.fileSoftTerm(sel, softTerm{kind: softAvoid, topology: top})
		} else {
			t = sel.repellers(top)
		}
		owner.repels = append(owner.repels, t)
		for _, r := range owner.residents {
			t.count(r, 1)
		}
	}
	for _, rule := range owner.Shape.Affinity {
		if rule.Soft {
			owner.fileSoftTerm(cc.selections.of(rule.Selector), softTerm{kind: softAffinity, topology: cc.topologies.of(rule.TopologyKey)})
		}
	}
	for i, rule := range owner.Shape.Spreads {
		if rule.Soft {
			owner.fileSoftTerm(cc.selections.of(rule.Selector), softTerm{kind: softSpread, topology: cc.topologies.of(rule.TopologyKey), spread: &owner.Shape.Spreads[i]})
		}
	}
}

// fileSoftTerm files a soft rule once for all the classes of a shape.
func (c *Class) fileSoftTerm(sel *selection, w softTerm) {
	if c == c.base {
		w.owner = c
		sel.softTerms = append(sel.softTerms, w)
		c.softSelections = append(c.softSelections, sel)
	}
}

func (cc *compiler) compile(c *Class) *rules {
	if c != c.base {
		r := *c.base.compiled()
		r.apart = cc.compileCaps(c)
		return &r
	}
	shape := c.Shape
	r := &rules{soft: cc.compileSoft(c)}
	cc.compileAffinity(c, r)
	for _, rule := range shape.AntiAffinity {
		if !rule.Soft {
			r.avoid = append(r.avoid, cc.selections.of(rule.Selector).tally(cc.topologies.of(rule.TopologyKey), nil))
		}
	}
	for _, rule := range shape.Spreads {
		if rule.Soft {
			continue
		}
		sel := cc.selections.of(rule.Selector)
		var self int32
		if slices.Contains(c.selectedBy, sel) {
			self = 1
		}
		if len(rule.Selector.Labels) == 0 {
			// kube-scheduler counts no pod for an empty selector, though it matches the pod itself.
			sel = cc.selections.of(model.PodSelector{})
		}
		t := sel.tally(cc.topologies.of(rule.TopologyKey), cc.spreads.scopeOf(c, rule, cc.nodes.all))
		t.hard = true
		r.spreads = append(r.spreads, spread{t, int32(rule.MaxSkew), int32(rule.MinDomains), self})
	}
	for _, rule := range shape.DomainCaps {
		t := cc.selections.of(rule.Selector).tally(cc.topologies.of(rule.TopologyKey), nil)
		t.hard = true
		r.caps = append(r.caps, domainCap{t, int32(rule.Max)})
	}
	for _, t := range slices.Concat(r.affinity, r.avoid) {
		t.hard = true
	}
	return r
}

// compileAffinity follows kube-scheduler: only a pod that matches all the required terms counts for any of them.
func (cc *compiler) compileAffinity(c *Class, r *rules) {
	var required []model.PodSelector
	for _, rule := range c.Shape.Affinity {
		if !rule.Soft {
			required = append(required, rule.Selector)
		}
	}
	for _, rule := range c.Shape.Affinity {
		if rule.Soft {
			continue
		}
		all := cc.selections.of(required...)
		r.affinity = append(r.affinity, all.tally(cc.topologies.of(rule.TopologyKey), nil))
		r.selfAffine = slices.Contains(c.selectedBy, all)
	}
}

// compileSoft returns the class's soft rules, lightest first.
func (cc *compiler) compileSoft(c *Class) SoftRules {
	shape := c.Shape
	var soft SoftRules
	aboutPods := func(kind softKind, weight int32, selector model.PodSelector, key string, sp *scope) softRule {
		sel := cc.selections.of(selector)
		rule := softRule{kind: kind, weight: weightOf(weight), tally: sel.tally(cc.topologies.of(key), sp)}
		if slices.Contains(c.selectedBy, sel) {
			rule.self = 1
		}
		return rule
	}
	for _, rule := range shape.Affinity {
		if rule.Soft {
			soft = append(soft, aboutPods(softAffinity, rule.Weight, rule.Selector, rule.TopologyKey, nil))
		}
	}
	for _, rule := range shape.AntiAffinity {
		if rule.Soft {
			soft = append(soft, aboutPods(softAvoid, rule.Weight, rule.Selector, rule.TopologyKey, nil))
		}
	}
	for _, sel := range c.selectedBy {
		for _, by := range sel.softRepelledBy {
			// Among replicas that avoid each other, the pod's own rule says it all.
			if !slices.Contains(c.repels, by.tally) {
				soft = append(soft, softRule{kind: softRepelled, weight: by.weight, tally: by.tally})
			}
		}
	}
	for i, rule := range shape.Spreads {
		if rule.Soft {
			compiled := aboutPods(softSpread, rule.Weight, rule.Selector, rule.TopologyKey, cc.spreads.scopeOf(c, rule, cc.nodes.all))
			compiled.spread = &shape.Spreads[i]
			soft = append(soft, compiled)
		}
	}
	for i, p := range shape.Preferences {
		soft = append(soft, softRule{shape: shape, kind: preference, weight: weightOf(p.Weight), preference: &shape.Preferences[i]})
	}
	if shape.MemoryLimit > shape.Requests[model.Memory] {
		soft = append(soft, softRule{shape: shape, kind: memoryLimit, weight: softWeight})
	}
	slices.SortStableFunc(soft, func(a, b softRule) int { return cmp.Or(cmp.Compare(a.weight, b.weight), cmp.Compare(a.kind, b.kind)) })
	return soft[max(len(soft)-mostSoftRules, 0):]
}

// compileCaps returns the caps that keep a moving pod's workload apart.
func (cc *compiler) compileCaps(c *Class) []domainCap {
	caps := []domainCap{{most: c.origin.mostOnNode}, {most: c.origin.mostInZone}}
	for i, key := range []string{model.LabelHostname, model.LabelZone} {
		if caps[i].most > 0 {
			caps[i].tally = cc.selections.replicasOf(c).tally(cc.topologies.of(key), nil)
		}
	}
	return slices.DeleteFunc(caps, func(limit domainCap) bool { return limit.tally == nil })
}
