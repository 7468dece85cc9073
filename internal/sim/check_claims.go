package sim

import (
	"cmp"
	"slices"
	"strings"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/market"
	"github.com/neap/neap/internal/model"
)

// claimCheck follows the stored claims, to see that no machine is without one or is bought twice.
type claimCheck struct {
	*findings
	pools     *poolSet
	fleet     *fleet
	cluster   *cluster
	store     *store
	limits    *limitCheck
	consent   *consentCheck
	placement *placementCheck
	isolation *isolationCheck
	pauses    *pauseCheck
	// orders are by claim.
	orders map[string]order
	// spare is, by token, how many of a launch's claims got no machine from it; tokens is each claim's last.
	spare  map[string]int
	tokens map[string]string
}

// order is the decision to buy one machine.
type order struct {
	decision
	pods []orderedPod
	// forFloor says that the machine is bought for a floor or for headroom, and its pods only use the room.
	forFloor bool
	// move is the one for which the machine is a replacement, if any.
	move string
}

// orderedPod is a pod that a machine is bought for, and the labels of the node that it had run on by then, if any.
type orderedPod struct {
	workload *workload
	from     model.Labels
}

// buying follows the event with which a process says that it has made a claim.
func (c *claimCheck) buying(by *process, claim string, event effect.Event) {
	o := order{decision: decision{by: by, at: c.elapsed}, forFloor: event.Reason == model.BelowFloor || event.Reason == model.ForHeadroom}
	for _, name := range event.Pods {
		// The pod may be gone by now.
		owner := name[:max(0, strings.LastIndex(name, "-"))]
		if i := slices.IndexFunc(c.cluster.workloads, func(load *workload) bool { return load.Name == owner }); i >= 0 {
			o.pods = append(o.pods, orderedPod{workload: c.cluster.workloads[i], from: c.cluster.ranOn[name]})
		}
	}
	c.orders[claim] = o
}

// storing precedes every write of a claim, also one that will fail. A claim that no event has told of is taken to be for no pod.
func (c *claimCheck) storing(by *process, claim *v1alpha1.NodeClaim) {
	o, told := c.orders[claim.Name]
	if !told {
		o.decision = by.supervisor.task.decision()
	}
	o.move = cmp.Or(o.move, claim.Status.Replaces)
	c.orders[claim.Name] = o
}

// latest returns the decision that was made last, and so had to count all the others.
func latest(orders []order) (last decision) {
	for _, o := range orders {
		if o.at >= last.at {
			last = o.decision
		}
	}
	return last
}

// launched follows every call to Launch, which has delivered that many machines so far.
func (c *claimCheck) launched(req cloud.LaunchRequest, delivered int) {
	c.acted()
	if _, repeated := c.spare[req.Token]; repeated {
		return
	}
	var orders []order
	for _, claim := range c.store.sorted() {
		if attempt := claim.Status.Attempt; attempt == nil || attempt.Token != req.Token {
			continue
		}
		orders = append(orders, c.orders[claim.Name])
		if earlier, ok := c.tokens[claim.Name]; ok {
			c.spare[earlier]--
			if c.spare[earlier] < 0 {
				c.violate(NoLeaks, "claim %s got a machine under token %s, and was launched again under %s", claim.Name, earlier, req.Token)
			}
		}
		c.tokens[claim.Name] = req.Token
	}
	claims := len(orders)
	c.consent.ordering(req.Pool.Name, req.Choices, orders)
	if delivered < req.Count {
		for _, choice := range req.Choices {
			c.isolation.refused(market.Key(choice))
		}
	}
	c.spare[req.Token] = claims - delivered
	if delivered > claims {
		c.violate(NoLeaks, "%d machines were launched under token %s, for which %d claims are stored", delivered, req.Token, claims)
	}
	if pool := c.pools.pool(req.Pool.Name); pool != nil && delivered > 0 {
		c.limits.launched(pool, latest(orders))
	}
}

// grown follows every call that has raised a group's target.
func (c *claimCheck) grown(g cloud.Group, by int) {
	waiting := 0
	var orders []order
	for _, claim := range c.store.sorted() {
		if claim.Spec.Group != g.Name || claim.Status.ProviderID != "" {
			continue
		}
		waiting++
		if claim.Status.Phase == v1alpha1.Requested && claim.Status.Attempt != nil {
			orders = append(orders, c.orders[claim.Name])
		}
	}
	if by > waiting {
		c.violate(NoLeaks, "group %s was grown by %d to %d, and %d stored claims wait for it", g.Name, by, g.Target, waiting)
	}
	pool := c.pools.owner(g)
	if pool == nil {
		return
	}
	c.limits.withinLimits(pool, latest(orders))
	if o := c.pools.market.Offering(pool.Name, model.Key{Group: g.Name}); o != nil {
		c.consent.wanted(o, orders)
	}
}

func (c *claimCheck) changed(old, stored *v1alpha1.NodeClaim) {
	c.fleet.sync()
	c.pauses.changed(old, stored)
	if old == nil && stored.Spec.Found {
		c.limits.found(stored.Spec.Group)
	}
	if stored != nil {
		if m := c.fleet.byID[stored.Status.ProviderID]; m != nil {
			staying := m.reason == ""
			m.claims++
			m.reason = ""
			if removal := stored.Status.Removal; removal != nil {
				m.reason = model.Reason(removal.Reason)
				m.move = removal.Move
			}
			if staying {
				c.placement.leaving(m, stored.Status.Since.Sub(epoch))
			}
			if m.pool == nil {
				c.violate(Ownership, "claim %s names %s, which no pool owns", stored.Name, m.ID)
			}
		}
	}
	if old != nil {
		c.isolation.changed(old, stored, c.fleet.byID[old.Status.ProviderID])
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
func (c *claimCheck) audit(m *machine) {
	c.after(leakDeadline, func() {
		switch {
		case m.claims > 0 || !m.running():
		case len(c.faults.active) > 0 || c.elapsed-c.faults.calmSince < leakDeadline:
			c.audit(m)
		default:
			c.violate(NoLeaks, "%s has been without a claim for %s with no fault in force", m.ID, leakDeadline)
		}
	})
}
