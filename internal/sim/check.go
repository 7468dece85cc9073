package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/market"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/sim/scenario"
)

// Invariant names one of the promises that every run is held to.
type Invariant string

// The invariants.
const (
	// Limits: no limit, budget or protection is broken, counting work in flight.
	Limits Invariant = "Limits"
	// WorkFits: no node is removed by choice unless its work fits elsewhere, checked again after it is closed.
	WorkFits Invariant = "WorkFits"
	// Ownership: nothing that Neap does not own is changed or deleted.
	Ownership Invariant = "Ownership"
	// FreshReads: a stale, partial or failed read removes nothing.
	FreshReads Invariant = "FreshReads"
	// NoLeaks: no machine is leaked or launched twice.
	NoLeaks Invariant = "NoLeaks"
	// Convergence: once faults stop, all work that can run does, and steady demand leads to empty plans.
	Convergence Invariant = "Convergence"
	// NoHarm: no removal by choice takes a service down, loses stored data, or leaves a workload worse placed.
	NoHarm Invariant = "NoHarm"
	// Consent: no machine is ordered that carries a risk which no pool and no workload has asked for.
	Consent Invariant = "Consent"
)

// Violation is one breach of an invariant.
type Violation struct {
	Invariant Invariant `json:"invariant"`
	// At is in virtual seconds from the start.
	At     float64 `json:"at"`
	Detail string  `json:"detail"`
}

func (v Violation) String() string {
	return fmt.Sprintf("%s at %s: %s", v.Invariant, time.Duration(v.At*float64(time.Second)).Round(quantum), v.Detail)
}

const (
	maxViolations = 100
	// leakDeadline is how long a machine may be without a claim while no fault is in force.
	leakDeadline = 10 * time.Minute
	// decisionLag is the longest that a write is taken to trail the decision behind it.
	decisionLag = 5 * time.Minute
)

// checker judges each of the engine's writes against the true state of the world, at the moment
// it takes effect. It never asks the engine what it believes.
type checker struct {
	*World
	violations []Violation
	// lastAction is when the engine last bought, closed, drained or removed anything.
	lastAction time.Duration

	// spare is, by token, how many of a launch's claims got no machine from it; tokens is each claim's last.
	spare  map[string]int
	tokens map[string]string
	// meddled is when a pool last had machines of someone else's ordering that Neap could not know of.
	meddled map[string]time.Duration

	// removals are those that are not over, or began within the hour.
	removals []*removal
	// overrides are the objects whose protection the engine has said it overrode.
	overrides map[string]bool
	// justified are the offerings whose purchase has been judged, and ranOn the risks that some node has had.
	justified map[*model.Offering]bool
	ranOn     map[string]bool
	// proved is the cluster's revision at which closed nodes were last tried for fit.
	proved uint64
}

func newChecker(w *World) checker {
	return checker{
		World: w, spare: map[string]int{}, tokens: map[string]string{}, meddled: map[string]time.Duration{},
		overrides: map[string]bool{}, justified: map[*model.Offering]bool{}, ranOn: map[string]bool{},
	}
}

func (c *checker) violate(invariant Invariant, format string, args ...any) {
	detail := fmt.Sprintf(format, args...)
	if c.closed || len(c.violations) == maxViolations || slices.ContainsFunc(c.violations, func(v Violation) bool { return v.Detail == detail }) {
		return
	}
	c.remark("VIOLATION", string(invariant), detail)
	c.violations = append(c.violations, Violation{Invariant: invariant, At: c.elapsed.Seconds(), Detail: detail})
}

func (c *checker) recorded(event effect.Event) {
	switch event.Kind {
	case effect.ProtectionOverride:
		c.overrides[event.Object] = true
	case effect.PlanRejected:
		c.violate(Limits, "the verifier dropped a plan: %s", event.Message)
	}
}

func (c *checker) touched(verb string, m *machine) {
	if m.pool == nil {
		c.violate(Ownership, "the node of %s was %s, and no pool owns it", m.ID, verb)
	}
}

func (c *checker) groupTouched(g cloud.Group) {
	c.lastAction = c.elapsed
	if g.Name != "" && c.owner(g) == nil {
		c.violate(Ownership, "the target of group %s was changed, and no pool owns it", g.Name)
	}
}

func (c *checker) deletingGroup(g cloud.Group) {
	if !g.Created {
		c.violate(Ownership, "group %s was to be deleted, and Neap did not create it", g.Name)
	}
}

func (c *checker) groupCreated(name string) {
	c.lastAction = c.elapsed
	pool := c.pool(name)
	if pool == nil || pool.Spec.Groups.AutoProvision == nil {
		c.violate(Limits, "a group was created for pool %s, which does not allow that", name)
	} else if have, most := c.createdGroups(name), maxGroups(pool); have > most {
		c.violate(Limits, "pool %s has %d created groups, and may have %d", name, have, most)
	}
}

func maxGroups(pool *v1alpha1.NodePool) int {
	if most := pool.Spec.Groups.AutoProvision.MaxGroups; most > 0 {
		return int(most)
	}
	return 15
}

func (w *World) createdGroups(pool string) (count int) {
	for _, g := range w.cloud.PeekGroups() {
		if g.Created && g.Pool == pool {
			count++
		}
	}
	return count
}

// launched follows every call to Launch, which has delivered that many machines so far.
func (c *checker) launched(req cloud.LaunchRequest, delivered int) {
	c.lastAction = c.elapsed
	if _, repeated := c.spare[req.Token]; repeated {
		return
	}
	c.ordering(req.Pool.Name, req.Choices)
	claims := 0
	for _, claim := range c.store.sorted() {
		if attempt := claim.Status.Attempt; attempt == nil || attempt.Token != req.Token {
			continue
		}
		claims++
		if earlier, ok := c.tokens[claim.Name]; ok {
			c.spare[earlier]--
			if c.spare[earlier] < 0 {
				c.violate(NoLeaks, "claim %s got a machine under token %s, and was launched again under %s", claim.Name, earlier, req.Token)
			}
		}
		c.tokens[claim.Name] = req.Token
	}
	c.spare[req.Token] = claims - delivered
	if delivered > claims {
		c.violate(NoLeaks, "%d machines were launched under token %s, for which %d claims are stored", delivered, req.Token, claims)
	}
	if pool := c.pool(req.Pool.Name); pool != nil && delivered > 0 {
		c.withinLimits(pool)
	}
}

// grown follows every call that has raised a group's target.
func (c *checker) grown(g cloud.Group, by int) {
	waiting := 0
	for _, claim := range c.store.claims {
		if claim.Spec.Group == g.Name && claim.Status.ProviderID == "" {
			waiting++
		}
	}
	if by > waiting {
		c.violate(NoLeaks, "group %s was grown by %d to %d, and %d stored claims wait for it", g.Name, by, g.Target, waiting)
	}
	pool := c.owner(g)
	if pool == nil {
		return
	}
	c.withinLimits(pool)
	if o := c.market.Offering(pool.Name, model.Key{Group: g.Name}); o != nil && g.Min == 0 {
		c.wanted(o)
	}
}

// usage is what a pool has bought or ordered.
type usage struct {
	nodes     int
	cost      float64
	resources model.Resources
}

func (u *usage) add(count int, price float64, allocatable model.Resources) {
	u.nodes += count
	u.cost += float64(count) * price
	u.resources.Add(allocatable, int64(count))
}

// usage counts a group at its target and its template, as that is all that Neap can be held to.
func (w *World) usage(pool *v1alpha1.NodePool) usage {
	used := usage{resources: model.Resources{}}
	for _, m := range w.fleet.machines {
		if m.pool == pool && m.Group == "" && m.running() {
			used.add(1, m.price, m.allocatable)
		}
	}
	for _, g := range w.cloud.PeekGroups() {
		if w.owner(g) == pool {
			used.add(g.Target, billed(pool, g.Template.Price), market.Resources(g.Template.Allocatable))
		}
	}
	return used
}

// excess describes the limits that a usage goes beyond, or is empty.
func (u usage) excess(limits v1alpha1.Limits) string {
	var over []string
	if limits.Nodes != nil && u.nodes > int(*limits.Nodes) {
		over = append(over, fmt.Sprintf("%d nodes, over its limit of %d", u.nodes, *limits.Nodes))
	}
	if most := limits.HourlyCost; most != nil && u.cost > most.AsApproximateFloat64()+1e-6 {
		over = append(over, fmt.Sprintf("an hourly cost of %.4f, over its limit of %s", u.cost, most.AsDec()))
	}
	for name, most := range market.Resources(limits.Resources) {
		if u.resources[name] > most {
			over = append(over, fmt.Sprintf("%s, over its limit of %s", name.Format(u.resources[name]), name.Format(most)))
		}
	}
	slices.Sort(over)
	return strings.Join(over, "; ")
}

// groupsListed notes the machines that a list has hidden before Neap could have had any record of them.
func (c *checker) groupsListed(listed []cloud.Group) {
	if c.fault(scenario.PartialLists) == nil {
		return
	}
	for _, g := range c.cloud.PeekGroups() {
		claimed := slices.ContainsFunc(c.store.sorted(), func(claim *v1alpha1.NodeClaim) bool { return claim.Spec.Group == g.Name })
		hidden := !slices.ContainsFunc(listed, func(l cloud.Group) bool { return l.Name == g.Name })
		if pool := c.owner(g); pool != nil && !g.Created && g.Target > 0 && hidden && !claimed {
			c.meddled[pool.Name] = c.elapsed
		}
	}
}

func (c *checker) withinLimits(pool *v1alpha1.NodePool) {
	// What someone else has only just added cannot have been known when the purchase was decided.
	if at, ok := c.meddled[pool.Name]; ok && c.elapsed-at < decisionLag {
		return
	}
	if excess := c.usage(pool).excess(pool.Spec.Limits); excess != "" {
		c.violate(Limits, "pool %s has %s", pool.Name, excess)
	}
}

func (c *checker) claimChanged(old, stored *v1alpha1.NodeClaim) {
	c.syncFleet()
	if stored != nil {
		if m := c.fleet.byID[stored.Status.ProviderID]; m != nil {
			staying := m.reason == ""
			m.claims = m.claims + 1
			m.reason = ""
			if removal := stored.Status.Removal; removal != nil {
				m.reason = model.Reason(removal.Reason)
			}
			if staying {
				c.leaving(m)
			}
			if m.pool == nil {
				c.violate(Ownership, "claim %s names %s, which no pool owns", stored.Name, m.ID)
			}
		}
	}
	if old != nil {
		if m := c.fleet.byID[old.Status.ProviderID]; m != nil {
			m.claims--
			if m.claims == 0 {
				c.audit(m)
			}
			if stored == nil && m.claims == 0 && m.running() && m.node != nil && len(m.node.work()) > 0 {
				c.violate(FreshReads, "claim %s was deleted while its machine %s runs work", old.Name, m.ID)
			}
		}
	}
}

// audit demands that a machine with no claim soon has one, or is gone.
func (c *checker) audit(m *machine) {
	c.after(leakDeadline, func() {
		switch {
		case m.claims > 0 || !m.running():
		case len(c.faults) > 0 || c.elapsed-c.calmSince < leakDeadline:
			c.audit(m)
		default:
			c.violate(NoLeaks, "%s has been without a claim for %s with no fault in force", m.ID, leakDeadline)
		}
	})
}
