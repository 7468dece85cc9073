package engine

import (
	"cmp"
	"context"
	"slices"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/disrupt"
	"github.com/neap/neap/internal/model"
)

// disruption is how the claim's pool removes nodes now.
func (e *Engine) disruption(c *claim) model.Disruption {
	d := e.inventory.disruptions[c.Spec.Pool]
	d.DrainDeadline = cmp.Or(d.DrainDeadline, e.timers.Join)
	return d
}

func (e *Engine) poolOf(c *claim) *v1alpha1.NodePool {
	e.retire(c.Spec.Pool)
	return e.inventory.pools[c.Spec.Pool].NodePool
}

// stepMoves shows package disrupt the claims that are on their way out, and carries out its effects.
func (e *Engine) stepMoves() {
	in := disrupt.Input{
		Now: e.now, Cluster: e.fleet.view.Cluster, Revision: e.revision(), Settings: *e.opts.Settings,
		Trusted:    e.distrust() == nil,
		Replanned:  e.growth.replanned > 0,
		Reopening:  slices.ContainsFunc(e.claims.awake, (*claim).reopening),
		WaveStored: e.ledger.saved >= e.ledger.wave,
		Steering:   e.usher.state(),
	}
	for _, c := range e.claims.awake {
		if c.is(v1alpha1.Draining) {
			in.Nodes = append(in.Nodes, e.leaving(c))
		}
	}
	in.Unreplaced = e.trackReplacements(in.Nodes)
	e.settleSavings(in.Nodes)

	effects := e.moves.Step(in)
	for _, save := range effects.Saves {
		e.saveRemoval(save)
	}
	for _, override := range effects.Overrides {
		c := e.claims.byName[override.Claim]
		e.tell(c, ProtectionOverride, model.Reason(c.Status.Removal.Reason), "stopping pods whatever protects them: %s", override.Why)
	}
	for _, delay := range effects.Delays {
		e.tell(e.claims.byName[delay.Claim], DisruptionBlocked, delay.Blockers[0].Reason, "the drain waits: %s", disrupt.Describe(delay.Blockers))
	}
	for _, abandon := range effects.Abandons {
		e.abandon(abandon.Move, abandon.Pause, abandon.Why)
	}
	for _, reopen := range effects.Reopens {
		e.reopen(e.claims.byName[reopen.Claim], reopen.Pause, reopen.Why)
	}
	if len(effects.Checks) > 0 {
		e.check(effects.Checks)
	}
	for _, visit := range effects.Visits {
		e.visit(visit)
	}
	if effects.Survey != nil {
		e.survey(effects.Survey)
	}
}

func (e *Engine) leaving(c *claim) disrupt.Node {
	return disrupt.Node{
		Claim: c.Name, Removal: *c.Status.Removal, Seen: c.node, Shown: e.show(c), Rules: e.disruption(c),
		Closed:  c.node != nil && e.committed(c) && e.markOf(c) == model.Closed,
		Idle:    c.act.open(e.now),
		Steered: e.steered(c),
	}
}

// trackReplacements returns the moves that wait for a machine, and frees the machines of moves that are over.
func (e *Engine) trackReplacements(leaving []disrupt.Node) map[string]bool {
	unreplaced := make(map[string]bool, len(leaving))
	for _, n := range leaving {
		unreplaced[n.Removal.Move] = false
	}
	for _, c := range e.claims.awake {
		move := c.Status.Replaces
		_, lasts := unreplaced[move]
		switch {
		case c.dropped || move == "":
		case !lasts:
			c.Status.Replaces = ""
			e.touch(c)
		case !c.is(v1alpha1.Ready) || c.node == nil || c.node.State != model.Ready:
			unreplaced[move] = true
		}
	}
	return unreplaced
}

func (e *Engine) saveRemoval(save disrupt.Save) {
	c := e.claims.byName[save.Claim]
	c.Status.Removal = &save.Removal
	c.Status.Returned = cmp.Or(save.Returned, c.Status.Returned)
	e.touch(c)
	if save.Removal.Phase == v1alpha1.Done {
		e.condemn(c, model.Reason(save.Removal.Reason))
	}
}

func (e *Engine) check(checks []*disrupt.Check) {
	cluster := e.opts.Cluster
	e.do(&gate{}, "cluster.ReadNode", "cluster", func(ctx context.Context) error {
		for _, check := range checks {
			check.Read(ctx, cluster)
		}
		return nil
	}, func(error) {
		e.observe()
		s := e.snapshot()
		s.History.Spending = e.ledger.rations.Spending(e.now)
		e.do(&gate{}, "plan.recheck", "cluster", func(context.Context) (err error) {
			defer recoverInto(&err)
			disrupt.Judge(s, checks)
			return nil
		}, func(err error) {
			for _, check := range checks {
				if check.Err != nil {
					e.log.Warn("could not check a closed node", "move", check.Move, "error", check.Err)
				}
			}
			e.moves.Checked(checks, err)
		})
	})
}

func (e *Engine) visit(visit *disrupt.Visit) {
	c := e.claims.byName[visit.Claim]
	cluster := e.opts.Cluster
	node := c.node
	reason := model.Reason(c.Status.Removal.Reason)
	move := c.Status.Removal.Move
	e.do(&c.act, "cluster.Drain", c.object(), e.fenced(func(ctx context.Context) error {
		return unless(visit.Run(ctx, cluster), ErrGone)
	}), func(error) {
		e.moves.Visited(visit, e.now)
		// A drain that is forced at its deadline evicts with no survey.
		var forced []disrupt.Granted
		for _, pod := range visit.Evicted {
			// Daemons are not moved, only stopped in good order.
			if pod.Shape.Daemon {
				continue
			}
			e.record(Event{Kind: Evicted, Object: "pod/" + pod.Name, UID: pod.UID, Pool: c.Spec.Pool, Reason: reason, Message: "evicted from node " + node.Name})
			e.savings.Evicted(move, pod.Shape.Workload())
			if reason.SavesMoney() && !c.charged[pod.UID] {
				forced = append(forced, disrupt.Granted{Claim: visit.Claim, Pod: pod})
			}
		}
		if len(forced) > 0 && e.chargeRations(e.snapshot(), forced) {
			e.ledger.change()
		}
	})
}

func (e *Engine) survey(survey *disrupt.Survey) {
	cluster := e.opts.Cluster
	s := e.snapshot()
	e.do(&gate{}, "plan.wave", "cluster", func(ctx context.Context) (err error) {
		defer recoverInto(&err)
		survey.Run(ctx, cluster, s)
		return nil
	}, func(err error) {
		changed := e.moves.Surveyed(survey, err, e.now)
		if err != nil {
			return
		}
		if e.chargeRations(s, survey.Granted) || changed {
			e.ledger.wave = e.ledger.change()
		}
		for pod, node := range survey.Steering.Homes {
			if c := e.claimNamed(node); c != nil {
				e.demand.homes[pod] = c
			}
		}
		if len(survey.Steering.Pods) > 0 {
			e.beginLeg(survey.Steering)
		} else if len(survey.Granted) > 0 && e.usher.leg == nil {
			// The marks of earlier legs would herd these pods onto the latest target.
			e.dismissCast()
		}
	})
}
