package fit

import (
	"slices"

	"github.com/neap/neap/internal/model"
)

// Pull is what could draw a pod away from the node that is meant for it. kube-scheduler scores
// preferences, rules about neighbours and spreads each by itself, so they are told apart here.
type Pull struct {
	class *Class
	home  *Node
	// onNode and inZone count the pod's replicas, if it has no soft spread and so gets the scheduler's default one.
	onNode map[*Node]int
	inZone map[string]int
}

// PullFrom returns the pull on a pod of the class, which must be on no node.
func (c *Class) PullFrom(home *Node) Pull {
	p := Pull{class: c, home: home}
	if c.SoftRules().Spreads() != 0 || c.Shape.Owner == "" {
		return p
	}
	p.onNode = map[*Node]int{}
	p.inZone = map[string]int{}
	for r := range c.Replicas() {
		p.onNode[r.Node]++
		p.inZone[r.Node.zone]++
	}
	return p
}

// Towards counts the scores, of the three, in which a node may be ahead of the pod's home.
func (p Pull) Towards(n *Node) int {
	byDefault := p.onNode[n] < p.onNode[p.home] || p.inZone[n.zone] < p.inZone[p.home.zone]
	return p.scores(func(rule *softRule) bool { return rule.favours(n, p.home) }, byDefault)
}

// Most is a bound on what Towards returns for any node.
func (p Pull) Most() int {
	byDefault := p.onNode[p.home] > 0 || p.inZone[p.home.zone] > 0
	return p.scores(func(rule *softRule) bool { return rule.mayFavourOver(p.home) }, byDefault)
}

// scores counts those in which some rule draws the pod away. byDefault says that the scheduler's default spread does.
func (p Pull) scores(draws func(*softRule) bool, byDefault bool) (scores int) {
	ahead := func(kinds ...softKind) bool {
		rules := p.class.SoftRules()
		for i := range rules {
			if slices.Contains(kinds, rules[i].kind) && draws(&rules[i]) {
				return true
			}
		}
		return false
	}
	if ahead(preference) {
		scores++
	}
	if ahead(softAffinity, softAvoid, softRepelled) {
		scores++
	}
	if ahead(softSpread) || byDefault {
		scores++
	}
	return scores
}

func (r *softRule) mayFavourOver(n *Node) bool {
	if r.tally == nil {
		return !r.metBy(n.Machine)
	}
	there, _ := r.on(n)
	return r.kind == softAffinity || there > 0
}

func (r *softRule) favours(n, over *Node) bool {
	if r.tally == nil {
		return r.metBy(n.Machine) && !r.metBy(over.Machine)
	}
	here, _ := r.on(n)
	there, _ := r.on(over)
	if r.kind == softAffinity {
		return here > there
	}
	return here < there
}

// Discourageable reports whether pods of the class heed the taint with which Neap steers.
func (c *Class) Discourageable() bool {
	return !tolerates(c.Shape, model.Taint{Key: model.TaintDiscouraged, Effect: model.PreferNoSchedule})
}
