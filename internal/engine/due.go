package engine

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/market"
	"github.com/neap/neap/internal/model"
)

// repairShare is how much of a pool may be unhealthy and still be repaired. Beyond it the fault is
// more likely the cluster's than the machines', and new ones would have it too.
var repairShare = model.Share{Value: 20, Percent: true}

// findDue works out which nodes must be replaced, and what halts replacement.
func (e *Engine) findDue() {
	var policies []cloud.RepairPolicy
	if repairer, ok := e.opts.Cloud.(cloud.Repairer); ok {
		policies = repairer.RepairPolicies()
	}
	size := map[string]int{}
	ailing := map[string]int{}
	e.nodes()
	for _, m := range e.fleet.members {
		if n := m.shown; n.Pool != "" && n.State != model.Upcoming {
			size[n.Pool]++
			if sick, _ := e.diagnose(n, policies); sick && (n.State != model.Leaving || n.Going == model.Unhealthy) {
				ailing[n.Pool]++
			}
		}
	}
	repairs := func(pool string) bool { return ailing[pool] <= repairShare.Of(size[pool]) }

	selectors := map[string]model.Selector{}
	e.scan.halts = nil
	for _, p := range e.inventory.order {
		selectors[p.Name] = market.Selector(p.NodePool)
		e.scan.halts = append(e.scan.halts, e.halts(p)...)
		if !repairs(p.Name) {
			e.scan.halts = append(e.scan.halts, model.Halt{Pool: p.Name, For: model.Unhealthy, Cause: model.Blocker{
				Reason: model.ClusterUnhealthy, Object: "nodepool/" + p.Name,
				Detail: fmt.Sprintf("has %d of its %d nodes unhealthy, too many to be repaired", ailing[p.Name], size[p.Name]),
			}})
		}
	}
	for _, m := range e.fleet.members {
		n := m.shown
		c := e.claimOf(m.node)
		p := e.inventory.pools[m.shown.Pool]
		var due model.Reason
		var why string
		switch _, beyond := e.diagnose(n, policies); {
		case p == nil, c == nil && !e.opts.DryRun, c != nil && c.coming():
		case beyond != "" && repairs(n.Pool):
			due = model.Unhealthy
			why = beyond
		case n.Retiring:
			due = model.Retired
			why = "an operator has retired or deleted it"
		case p.retired():
		case c != nil && drifted(c, p, selectors[p.Name]) != "":
			due = model.Drifted
			why = drifted(c, p, selectors[p.Name])
		case e.expired(n, p):
			due = model.Expired
			why = "it has reached its pool's expireAfter"
		}
		if c != nil {
			e.noteDue(c, m.due, due)
		}
		if due != m.due {
			m.due = due
			m.shown = nil
			// That a node stays is news again once it is due.
			m.kept = ""
			if c != nil {
				c.shown = nil
			}
			e.fleet.outdate()
			if due != "" {
				e.log.Info("a node is due for replacement", "object", "node/"+n.Name, "pool", n.Pool, "reason", due, "detail", why)
			}
		}
	}
}

// noteDue starts and stops the grace of a node that is due.
func (e *Engine) noteDue(c *claim, was, due model.Reason) {
	if due == model.Retired && was != due {
		e.tell(c, Retiring, due, "an operator has retired or deleted the node: it takes no new work, and goes once its budgets and protections allow")
	}
	rules := e.disruption(c)
	running := !c.Status.DueSince.IsZero()
	// A new leader hears of drift only once it has asked the provider.
	certain := was != "" || e.past(e.ledger.since, 2*e.timers.Catalog)
	switch {
	case !running && rules.HasGrace(due):
		c.Status.DueSince = metav1.NewMicroTime(e.now)
		e.touch(c)
	case running && due == "" && certain && c.is(v1alpha1.Ready):
		c.Status.DueSince = metav1.MicroTime{}
		e.touch(c)
	}
}

func (e *Engine) halts(p *pool) []model.Halt {
	unknown := func(detail string) []model.Halt {
		return []model.Halt{{Pool: p.Name, Cause: model.Blocker{Reason: model.StateUnknown, Object: "nodepool/" + p.Name, Detail: detail}}}
	}
	switch c := e.inventory.catalogs[p.Name]; {
	case p.retired() && !e.past(p.deleted, e.timers.Orphan):
		return unknown("was deleted a moment ago, and may come back")
	case p.retired():
		return nil
	case p.objection != nil:
		return unknown(p.objection.Detail)
	case c != nil && c.err != nil:
		return unknown("has a catalog that cannot be read: " + c.err.Error())
	}
	if cause := e.backoffs.replacements.active(p.Name, e.now); cause != nil {
		return []model.Halt{
			{Pool: p.Name, For: model.Drifted, Cause: *cause},
			{Pool: p.Name, For: model.Expired, Cause: *cause},
			{Pool: p.Name, For: model.Retired, Cause: *cause},
		}
	}
	return nil
}

// diagnose reports whether a repair policy applies to the node, and names the condition, if any, that has outlasted its toleration.
func (e *Engine) diagnose(n *model.Node, policies []cloud.RepairPolicy) (sick bool, beyond string) {
	for _, policy := range policies {
		for _, condition := range n.Conditions {
			if condition.Type != string(policy.Condition) || condition.Status != string(policy.Status) {
				continue
			}
			sick = true
			if !condition.Since.IsZero() && e.past(condition.Since, policy.Toleration) {
				return true, fmt.Sprintf("%s has been %s for over %s", condition.Type, condition.Status, policy.Toleration)
			}
		}
	}
	return sick, ""
}

// drifted says how a machine differs from what its pool would start today, or returns "".
func drifted(c *claim, p *pool, requirements model.Selector) string {
	switch {
	case c.Status.Notice != nil:
		return "the cloud has sent a notice of kind " + c.Status.Notice.Kind
	case c.drift != "":
		return c.drift
	case c.Spec.Group != "":
		// The pool does not set a group's machines up, so a new one would be no different.
		return ""
	case c.Spec.PoolHash != "" && c.Spec.PoolHash != p.hash:
		return "its pool's labels, taints or node class have changed"
	case !c.Spec.Found && slices.ContainsFunc(requirements, func(r model.Requirement) bool {
		// A label that the node lacks says nothing: the orchestrator may have no place for it.
		_, has := c.node.Labels[r.Key]
		return has && !r.Matches(c.node.Labels)
	}):
		return "it no longer meets its pool's requirements"
	}
	return ""
}

// expired takes up to a tenth off each node's life. The jitter comes from the name, so a restart keeps it.
func (e *Engine) expired(n *model.Node, p *pool) bool {
	life := p.Spec.Disruption.ExpireAfter
	if life == nil || life.Duration.Duration <= 0 || n.Created.IsZero() {
		return false
	}
	h := fnv.New32a()
	h.Write([]byte(n.Name))
	return e.past(n.Created, life.Duration.Duration-life.Duration.Duration/10_000*time.Duration(h.Sum32()%1000))
}

// askDrift asks the provider about every machine that it started from a node class or a group.
func (e *Engine) askDrift() {
	drifter, ok := e.opts.Cloud.(cloud.Drifter)
	if !ok || !e.scan.drift.open(e.now) {
		return
	}
	type question struct {
		claim    *claim
		pool     cloud.Pool
		instance cloud.Instance
		answer   string
	}
	var questions []question
	for _, c := range e.claims.all {
		p := e.inventory.pools[c.Spec.Pool]
		if c.is(v1alpha1.Ready) && p != nil && p.objection == nil && (c.instance.Token != "" || c.instance.Group != "") {
			questions = append(questions, question{claim: c, pool: p.cloud, instance: c.instance})
		}
	}
	if len(questions) == 0 {
		return
	}
	e.scan.drift.next = e.now.Add(e.timers.Catalog)
	e.do(&e.scan.drift, "cloud.Drift", "cluster", func(ctx context.Context) (failure error) {
		for i, q := range questions {
			if answer, err := drifter.Drift(ctx, q.pool, q.instance); err == nil {
				questions[i].answer = answer
			} else if unless(err, errors.ErrUnsupported, cloud.ErrNotFound) != nil {
				failure = err
			}
		}
		return failure
	}, func(error) {
		for _, q := range questions {
			if q.claim.drift != q.answer {
				q.claim.drift = q.answer
				e.scan.stirred = true
			}
		}
	})
}
