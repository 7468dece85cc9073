// Package verify checks a plan against the snapshot that it was made from.
//
// It shares no code with the planner, and it does not search: it builds the state that the plan
// ends in and holds that against every rule. A plan does not say in which order its pods start, so
// a rule between pods is broken only if it would be broken in every order.
package verify

import (
	"errors"
	"fmt"

	"github.com/neap/neap/internal/model"
)

// Kind is the rule that a plan breaks.
type Kind string

// The kinds of fault.
const (
	Accounting   Kind = "accounting"
	Target       Kind = "target"
	Resources    Kind = "resources"
	NodeRule     Kind = "node rule"
	Taint        Kind = "taint"
	Port         Kind = "port"
	Affinity     Kind = "affinity"
	AntiAffinity Kind = "anti-affinity"
	Spread       Kind = "spread"
	DomainCap    Kind = "domain cap"
	Gang         Kind = "gang"
	Purchase     Kind = "purchase"
	Stock        Kind = "stock"
	Limit        Kind = "limit"
	Group        Kind = "group"
	Alternative  Kind = "alternative"
	Ownership    Kind = "ownership"
	Policy       Kind = "policy"
	Protection   Kind = "protection"
	Budget       Kind = "budget"
	Floor        Kind = "floor"
	Cost         Kind = "cost"

	Consent       Kind = "consent"
	Resort        Kind = "last resort"
	SoftRule      Kind = "soft rule"
	Gathering     Kind = "gathering"
	Concentration Kind = "concentration"
)

// Fault is one way in which a plan is wrong.
type Fault struct {
	Kind   Kind
	Detail string
}

func (f *Fault) Error() string { return string(f.Kind) + ": " + f.Detail }

// maxFaults keeps the error of a thoroughly wrong plan short enough to log.
const maxFaults = 10

// Plan returns nil if the plan is safe to carry out, and otherwise its first faults, joined.
func Plan(s *model.Snapshot, p *model.Plan) error {
	c := newCheck(s, p)
	c.accountNodes()
	c.accountLaunches()
	c.accountPods()
	// The remaining checks take every name in the plan to stand for something.
	if len(c.faults) > 0 {
		return errors.Join(c.faults...)
	}
	for _, h := range c.hosts {
		c.checkHost(h)
		c.checkStandIns(h)
	}
	c.checkPodRules()
	c.checkPurchases()
	c.checkConsent()
	c.checkRelaxations()
	c.checkMarkets()
	c.checkRemovals()
	c.checkSoftRules()
	c.checkGathering()
	c.checkCost()
	return errors.Join(c.faults...)
}

// host is a machine of the end state.
type host struct {
	*model.Machine
	name string
	// Either node is set, or launch and what it names.
	node         *model.Node
	launch       *model.Launch
	offering     *model.Offering
	alternatives []*model.Offering
	// arriving is the work that the plan puts here.
	arriving []batch
	journeys []journey
}

// batch is some identical pods, named after the first.
type batch struct {
	pod   *model.Pod
	count int
}

func (h *host) receive(pod *model.Pod) {
	if last := len(h.arriving) - 1; last >= 0 && h.arriving[last].pod.Shape == pod.Shape {
		h.arriving[last].count++
		return
	}
	h.arriving = append(h.arriving, batch{pod, 1})
}

type offeringID struct {
	pool string
	key  model.Key
}

type check struct {
	s *model.Snapshot
	p *model.Plan

	pools     map[string]*model.Pool
	groups    map[string]*model.Group
	offerings map[offeringID]*model.Offering
	nodes     map[string]*model.Node

	// hosts are the nodes that stay, then the launches.
	hosts   []*host
	staying map[string]*host
	removed map[string]*model.Removal

	// budgets is nil until it is needed.
	budgets *model.SelectorIndex[int]
	needs   map[*model.Shape][]amount
	resorts map[traveller]model.Resort
	// rules spells what each shape asks of a machine's labels and taints.
	rules map[*model.Shape]string
	last  struct {
		daemons  []*model.Shape
		overhead *load
	}
	faults []error
}

func newCheck(s *model.Snapshot, p *model.Plan) *check {
	c := &check{
		s: s, p: p,
		pools:   make(map[string]*model.Pool, len(s.Pools)),
		groups:  make(map[string]*model.Group, len(s.Groups)),
		nodes:   make(map[string]*model.Node, len(s.Nodes)),
		staying: make(map[string]*host, len(s.Nodes)),
		removed: make(map[string]*model.Removal, len(p.Remove)),
		needs:   map[*model.Shape][]amount{},
		rules:   map[*model.Shape]string{},
		resorts: map[traveller]model.Resort{},
	}
	c.last.overhead = &load{}
	for _, pool := range s.Pools {
		c.pools[pool.Name] = pool
	}
	for _, group := range s.Groups {
		c.groups[group.Name] = group
	}
	for _, node := range s.Nodes {
		c.nodes[node.Name] = node
	}
	if len(p.Launch) > 0 {
		c.offerings = make(map[offeringID]*model.Offering, len(s.Offerings))
		for _, o := range s.Offerings {
			c.offerings[offeringID{o.Pool, o.Key()}] = o
		}
	}
	return c
}

func (c *check) fail(kind Kind, format string, args ...any) {
	if len(c.faults) < maxFaults {
		c.faults = append(c.faults, &Fault{kind, fmt.Sprintf(format, args...)})
	}
}

func going(node *model.Node) bool { return node.State == model.Closing || node.State == model.Leaving }

func (c *check) expendable(shape *model.Shape) bool {
	return !shape.Daemon && shape.Priority < c.s.Settings.ExpendableBelow
}

// matters reports whether a running pod has any say in the fate of its node.
func (c *check) matters(pod *model.Pod) bool {
	return !pod.Terminating && !pod.Shape.Daemon && !c.expendable(pod.Shape)
}

// needsHome reports whether a running pod comes back as demand when its node goes.
func (c *check) needsHome(pod *model.Pod) bool {
	return c.matters(pod) && !pod.Shape.Guards.Bare && !pod.Shape.Guards.OwnerGone
}
