package verify

import (
	"slices"

	"github.com/neap/neap/internal/model"
)

// checkPodRules applies the rules that relate a pod to other pods.
func checkPodRules(end *endState, loads *loads, faults *report) {
	if !end.podRulesInPlay() {
		return
	}
	n := takeCensus(end, loads, faults)
	n.checkAntiAffinity()
	n.checkAffinity()
	n.checkSpreads()
	n.checkDomainCaps()
}

func (e *endState) podRulesInPlay() bool {
	repels := func(shape *model.Shape) bool { return len(shape.AntiAffinity) > 0 }
	arrivals := false
	for _, h := range e.hosts {
		for _, b := range h.arriving {
			s := b.pod.Shape
			if repels(s) || len(s.Affinity)+len(s.Spreads)+len(s.DomainCaps) > 0 {
				return true
			}
			arrivals = true
		}
	}
	return arrivals && (slices.ContainsFunc(e.s.Daemons, repels) || slices.ContainsFunc(e.s.Nodes, func(node *model.Node) bool {
		return slices.ContainsFunc(node.Pods, func(pod *model.Pod) bool { return repels(pod.Shape) })
	}))
}

// tally counts the pods of families in each domain.
func tally(families []*family, l *layout, counts func(*family, site) bool) map[int]int {
	total := map[int]int{}
	for _, f := range families {
		for _, at := range f.sites {
			if domain := l.domainOf[at.host]; domain >= 0 && (counts == nil || counts(f, at)) {
				total[domain] += at.count
			}
		}
	}
	return total
}

// arrivals visits each place to which the plan sends pods of the families.
func arrivals(families []*family, visit func(*family, site)) {
	for _, f := range families {
		for _, at := range f.sites {
			if at.pod != nil {
				visit(f, at)
			}
		}
	}
}

func setOf(families []*family) map[*family]bool {
	set := make(map[*family]bool, len(families))
	for _, f := range families {
		set[f] = true
	}
	return set
}

// checkAntiAffinity needs no order: of two pods that repel each other, the later is refused.
func (n *census) checkAntiAffinity() {
	var book ruleSet[model.PodRule]
	for _, f := range n.families {
		for _, rule := range f.AntiAffinity {
			if !rule.Soft {
				var sig signature
				sig.rule(rule.Selector, rule.TopologyKey)
				book.add(&sig, rule, f)
			}
		}
	}
	arriving := func(f *family) bool { return f.arriving }
	for _, r := range book.rules {
		selected := n.selected(r.rule.Selector)
		if !slices.ContainsFunc(selected, arriving) && !slices.ContainsFunc(r.carriers, arriving) {
			continue
		}
		l := n.layout(r.rule.TopologyKey)
		apart := func(these, those []*family, carriers bool) {
			count := tally(those, l, nil)
			among := setOf(those)
			arrivals(these, func(f *family, at site) {
				domain := l.domainOf[at.host]
				others := count[domain]
				if among[f] {
					others--
				}
				if others > 0 || carriers && domain == uncertain {
					n.fail(AntiAffinity, n.blamePod(at.pod), "pod %s on %s shares its %s with a pod that it must not", at.pod.Name, n.hosts[at.host].name, r.rule.TopologyKey)
				}
			})
		}
		apart(r.carriers, selected, true)
		apart(selected, r.carriers, false)
	}
}

// attraction is the required affinity terms of a pod. As in kube-scheduler, only a pod that matches
// them all supports it, and the first such pod may start anywhere.
type attraction struct {
	terms   []model.PodRule
	layouts []*layout
	// waiting holds, for each term and domain, the arrivals that lack support there.
	waiting []map[int][]*arrival
	// seeded is set once a supporter is known to have been first.
	seeded bool
}

type arrival struct {
	*family
	site
	attraction *attraction
	// lacks is the number of terms with no support yet.
	lacks int
}

// startup starts every pod that can start, and those that this lets start, until none is left.
type startup struct {
	supports map[*family][]*attraction
	started  []*arrival
}

func (s *startup) start(f *family, host int) {
	for _, a := range s.supports[f] {
		for term, l := range a.layouts {
			domain := l.domainOf[host]
			if domain < 0 {
				continue
			}
			for _, w := range a.waiting[term][domain] {
				w.lacks--
				if w.lacks == 0 {
					s.started = append(s.started, w)
				}
			}
			delete(a.waiting[term], domain)
		}
	}
}

func (s *startup) settle() {
	for len(s.started) > 0 {
		w := s.started[len(s.started)-1]
		s.started = s.started[:len(s.started)-1]
		s.start(w.family, w.host)
	}
}

func (n *census) checkAffinity() {
	s := &startup{supports: map[*family][]*attraction{}}
	var all []*arrival
	attracted := map[*family]bool{}
	for _, r := range n.attractions().rules {
		all = append(all, n.await(s, r)...)
		for _, f := range r.carriers {
			attracted[f] = true
		}
	}
	for _, f := range n.families {
		if len(s.supports[f]) == 0 {
			continue
		}
		for _, at := range f.sites {
			if at.pod == nil || !attracted[f] {
				s.start(f, at.host)
			}
		}
	}
	s.settle()
	for _, w := range all {
		a := w.attraction
		onKeys := !slices.ContainsFunc(a.layouts, func(l *layout) bool { return l.domainOf[w.host] < 0 })
		if w.lacks > 0 && onKeys && slices.Contains(s.supports[w.family], a) && (!a.seeded || n.relieves(w)) {
			a.seeded = true
			s.start(w.family, w.host)
			s.settle()
		}
	}
	for _, w := range all {
		if w.lacks > 0 {
			n.fail(Affinity, n.blamePod(w.pod), "pod %s on %s is not beside the pods that it needs", w.pod.Name, n.hosts[w.host].name)
		}
	}
}

// relieves reports whether an arrival can start beside a supporter that has yet to leave its domains.
func (n *census) relieves(w *arrival) bool {
	here := n.hosts[w.host].Labels
	return slices.ContainsFunc(n.p.Remove, func(r model.Removal) bool {
		node := n.nodes[r.Node]
		return slices.ContainsFunc(node.Pods, func(pod *model.Pod) bool {
			return (pod != w.pod || w.count > 1) && !pod.Terminating && !slices.ContainsFunc(w.attraction.terms, func(term model.PodRule) bool {
				value, ok := node.Labels[term.TopologyKey]
				return !ok || value != here[term.TopologyKey] || !n.selects(term.Selector, pod.Shape)
			})
		})
	})
}

func (n *census) attractions() *ruleSet[[]model.PodRule] {
	book := &ruleSet[[]model.PodRule]{}
	for _, f := range n.families {
		var sig signature
		var terms []model.PodRule
		for _, rule := range f.Affinity {
			if f.arriving && !rule.Soft {
				sig.rule(rule.Selector, rule.TopologyKey)
				terms = append(terms, rule)
			}
		}
		if len(terms) > 0 {
			book.add(&sig, terms, f)
		}
	}
	return book
}

// await registers the supporters of one set of terms, and returns the arrivals that wait for them.
func (n *census) await(s *startup, r *shared[[]model.PodRule]) []*arrival {
	a := &attraction{terms: r.rule}
	for _, term := range r.rule {
		a.layouts = append(a.layouts, n.layout(term.TopologyKey))
		a.waiting = append(a.waiting, map[int][]*arrival{})
	}
	for _, f := range n.selected(r.rule[0].Selector) {
		if slices.ContainsFunc(r.rule[1:], func(term model.PodRule) bool { return !n.selects(term.Selector, f.Shape) }) {
			continue
		}
		s.supports[f] = append(s.supports[f], a)
		a.seeded = a.seeded || slices.ContainsFunc(f.sites, func(at site) bool {
			return at.pod == nil && slices.ContainsFunc(a.layouts, func(l *layout) bool { return l.domainOf[at.host] >= 0 })
		})
	}
	var all []*arrival
	arrivals(r.carriers, func(f *family, at site) {
		w := &arrival{f, at, a, len(a.layouts)}
		for term, l := range a.layouts {
			a.waiting[term][l.domainOf[at.host]] = append(a.waiting[term][l.domainOf[at.host]], w)
		}
		all = append(all, w)
	})
	return all
}
