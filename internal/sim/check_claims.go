package sim

import (
	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/model"
)

// claimCheck follows the stored claims, to see that no machine is without one or is bought twice.
type claimCheck struct {
	*findings
	pools     *poolSet
	fleet     *fleet
	store     *store
	limits    *limitCheck
	consent   *consentCheck
	placement *placementCheck
	// spare is, by token, how many of a launch's claims got no machine from it; tokens is each claim's last.
	spare  map[string]int
	tokens map[string]string
}

// launched follows every call to Launch, which has delivered that many machines so far.
func (c *claimCheck) launched(req cloud.LaunchRequest, delivered int) {
	c.acted()
	if _, repeated := c.spare[req.Token]; repeated {
		return
	}
	c.consent.ordering(req.Pool.Name, req.Choices)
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
	if pool := c.pools.pool(req.Pool.Name); pool != nil && delivered > 0 {
		c.limits.withinLimits(pool)
	}
}

// grown follows every call that has raised a group's target.
func (c *claimCheck) grown(g cloud.Group, by int) {
	waiting := 0
	for _, claim := range c.store.claims {
		if claim.Spec.Group == g.Name && claim.Status.ProviderID == "" {
			waiting++
		}
	}
	if by > waiting {
		c.violate(NoLeaks, "group %s was grown by %d to %d, and %d stored claims wait for it", g.Name, by, g.Target, waiting)
	}
	pool := c.pools.owner(g)
	if pool == nil {
		return
	}
	c.limits.withinLimits(pool)
	if o := c.pools.market.Offering(pool.Name, model.Key{Group: g.Name}); o != nil && g.Min == 0 {
		c.consent.wanted(o)
	}
}

func (c *claimCheck) changed(old, stored *v1alpha1.NodeClaim) {
	c.fleet.sync()
	if stored != nil {
		if m := c.fleet.byID[stored.Status.ProviderID]; m != nil {
			staying := m.reason == ""
			m.claims++
			m.reason = ""
			if removal := stored.Status.Removal; removal != nil {
				m.reason = model.Reason(removal.Reason)
			}
			if staying {
				c.placement.leaving(m)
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
