package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/engine/effect"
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
	// Isolation: what one workload, pool or namespace does never stops growth for another.
	Isolation Invariant = "Isolation"
	// Consent is the part of Limits that has a name of its own: no machine is ordered that carries a risk which
	// neither its pool nor its pods have asked for.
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

// findings is what the checks have seen of the engine so far.
type findings struct {
	*env
	// violations has no two with the same detail, and at most maxViolations.
	violations []Violation
	// lastAction is when the engine last bought, closed, drained or removed anything.
	lastAction time.Duration
}

func (f *findings) acted() { f.lastAction = f.elapsed }

func (f *findings) violate(invariant Invariant, format string, args ...any) {
	detail := fmt.Sprintf(format, args...)
	if f.closed || len(f.violations) == maxViolations || slices.ContainsFunc(f.violations, func(v Violation) bool { return v.Detail == detail }) {
		return
	}
	f.remark("VIOLATION", string(invariant), detail)
	f.violations = append(f.violations, Violation{Invariant: invariant, At: f.elapsed.Seconds(), Detail: detail})
}

// checker judges each of the engine's writes against the true state of the world, at the moment
// it takes effect. It never asks the engine what it believes. It sees to ownership itself, and has
// a part for each of the other concerns.
type checker struct {
	*findings
	pools *poolSet

	claims      *claimCheck
	limits      *limitCheck
	consent     *consentCheck
	removals    *removalCheck
	harm        *harmCheck
	placement   *placementCheck
	convergence *convergenceCheck
	isolation   *isolationCheck
	offers      *offers
}

func newChecker(e *env, pools *poolSet, fleet *fleet, cluster *cluster, store *store, watch *watch, supervisor *supervisor, meter *meter) *checker {
	f := &findings{env: e}
	c := &checker{findings: f, pools: pools}
	c.offers = &offers{env: e, pools: pools, fleet: fleet, cluster: cluster, store: store, nodes: map[offeringWith]*node{}, tainted: map[string]bool{}}
	c.limits = newLimitCheck(f, pools, fleet)
	c.consent = &consentCheck{findings: f, pools: pools, fleet: fleet, cluster: cluster, offers: c.offers}
	c.harm = &harmCheck{findings: f, pools: pools, cluster: cluster, meter: meter}
	c.placement = &placementCheck{findings: f, pools: pools, cluster: cluster, watch: watch, flights: map[*workload][]flight{}, excused: map[*workload]excused{}}
	c.isolation = &isolationCheck{
		findings: f, cluster: cluster, watch: watch, pools: pools, offers: c.offers,
		failed: map[source]time.Duration{}, spoiled: map[*workload][]time.Duration{}, waited: map[*workload]time.Duration{},
	}
	pauses := &pauseCheck{cluster: cluster, offers: c.offers, soldOut: map[string]bool{}, latest: map[string]string{}, excusedMisses: map[string]int{}}
	c.claims = &claimCheck{
		findings: f, pools: pools, fleet: fleet, cluster: cluster, store: store,
		limits: c.limits, consent: c.consent, placement: c.placement, isolation: c.isolation, pauses: pauses,
		spare: map[string]int{}, tokens: map[string]string{}, orders: map[string]order{},
	}
	c.removals = &removalCheck{
		findings: f, pools: pools, fleet: fleet, cluster: cluster, store: store, watch: watch, supervisor: supervisor, limits: c.limits, harm: c.harm,
		overrides: map[string]bool{},
	}
	c.convergence = &convergenceCheck{
		findings: f, pools: pools, fleet: fleet, cluster: cluster, store: store, supervisor: supervisor, offers: c.offers, pauses: pauses,
	}
	return c
}

// joined precedes the adding of every node.
func (c *checker) joined(n *node) {
	if group := n.machine.Group; group != "" {
		c.offers.tainted[group] = slices.Contains(n.taints, foreignTaint)
	}
	c.isolation.joined(n)
}

func (c *checker) recorded(by *process, event effect.Event) {
	switch event.Kind {
	case effect.ProtectionOverride:
		c.removals.overrides[event.Object] = true
	case effect.TriggeredScaleUp:
		if claim, ok := strings.CutPrefix(event.Object, "nodeclaim/"); ok {
			c.claims.buying(by, claim, event)
		}
	case effect.PlanRejected:
		c.violate(Limits, "the verifier dropped a plan: %s", event.Message)
	}
}

func (c *checker) touched(verb string, m *machine) {
	if m.pool == nil {
		c.violate(Ownership, "the node of %s was %s, and no pool owns it", m.ID, verb)
	}
}

// groupTouched takes no try of a sold-out group for a change of the fleet. Nothing else can show that it has stock again.
func (c *checker) groupTouched(g cloud.Group) {
	if !c.offers.soldOut(g) {
		c.acted()
	}
	if g.Name != "" && c.pools.owner(g) == nil {
		c.violate(Ownership, "the target of group %s was changed, and no pool owns it", g.Name)
	}
}

func (c *checker) deletingGroup(g cloud.Group) {
	if !g.Created {
		c.violate(Ownership, "group %s was to be deleted, and Neap did not create it", g.Name)
	}
}
