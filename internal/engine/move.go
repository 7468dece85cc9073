package engine

import (
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/engine/disrupt"
	"github.com/neap/neap/internal/model"
)

// beginMove does nothing unless the move's nodes are still as its plan saw them.
func (e *Engine) beginMove(s *model.Snapshot, removals []model.Removal, launches []model.Launch) {
	claims := make([]*claim, len(removals))
	for i, r := range removals {
		c := e.claimNamed(r.Node)
		if c == nil || !c.is(v1alpha1.Ready) || c.node == nil {
			return
		}
		claims[i] = c
	}
	id := e.newID(10)
	wait := e.timers.Join
	saving := 0.0
	for _, launch := range launches {
		saving -= launch.Price
		c := e.buy(launch)
		c.Status.Replaces = id
		wait = max(wait, e.timers.CreateGroup+e.timers.Launch+e.joinTime(c))
	}
	for i, c := range claims {
		r := removals[i]
		saving += e.show(c).Price
		e.tell(c, ScaleDown, r.Reason, "removing %s, at %.4g an hour, in a move of %s for %s", c.machine(), e.show(c).Price,
			model.Counted(len(claims), "node"), model.Counted(len(launches), "new one"))
		if len(r.Overrides) > 0 {
			e.tell(c, ProtectionOverride, r.Reason, "its removal overrides %s", disrupt.Describe(r.Overrides))
		}
		e.close(c, &v1alpha1.Removal{
			Reason: string(r.Reason), Move: id, Delicate: r.Delicate, NeedsFreeRoom: r.NeedsFreeRoom,
			Phase: v1alpha1.Cordoning, Deadline: metav1.NewMicroTime(e.now.Add(wait)),
		})
		e.ledger.removals = append(e.ledger.removals, model.PastRemoval{Pool: c.Spec.Pool, Reason: r.Reason, At: e.now})
		c.recorded = e.ledger.change()
	}
	if pool := poolIn(s, claims[0].Spec.Pool); removals[0].Reason == model.Underutilized && !pool.Fixed {
		e.savings.Begin(id, pool.Name, len(claims), saving, e.now)
	}
}

// close starts a node's removal.
func (e *Engine) close(c *claim, removal *v1alpha1.Removal) {
	c.Status.Removal = removal
	c.Status.Node = c.node.Name
	c.Status.Held = false
	c.Status.WindingDown = false
	c.Status.Pods = nil
	c.Status.Gangs = nil
	c.Status.Replaces = ""
	e.enter(c, v1alpha1.Draining)
}

// closeAlone starts the removal of a node that no plan has chosen, and that nothing replaces.
func (e *Engine) closeAlone(c *claim, reason model.Reason) {
	deadline := metav1.NewMicroTime(e.now.Add(e.timers.Join))
	e.close(c, &v1alpha1.Removal{Reason: string(reason), Move: e.newID(10), Phase: v1alpha1.Cordoning, Deadline: deadline})
}

// committed reports whether a successor would know all that the engine knows of the claim.
func (e *Engine) committed(c *claim) bool { return c.stored() && e.ledger.saved >= c.recorded }

// giveUp gives back a machine that is still on its way. If it has joined, it goes through a move,
// for work may land on it at any moment.
func (e *Engine) giveUp(c *claim, reason model.Reason) {
	switch {
	case !c.coming():
	case c.is(v1alpha1.Requested):
		e.inventory.outdated = e.inventory.outdated || c.Status.AwaitsGroup
		e.drop(c)
	case c.node == nil:
		e.condemn(c, reason)
	default:
		e.closeAlone(c, reason)
	}
}

// closing reports whether the claim's node is in a move from which nothing has been evicted yet.
func (c *claim) closing() bool {
	return c.is(v1alpha1.Draining) && disrupt.Reversible(c.Status.Removal)
}

func (e *Engine) closingOf(id string) []*claim {
	var claims []*claim
	for _, c := range e.claims.awake {
		if c.closing() && c.Status.Removal.Move == id {
			claims = append(claims, c)
		}
	}
	return claims
}

// movesByPod gives the move of each pod that is on a closing node.
func (e *Engine) movesByPod() map[string]string {
	moves := map[string]string{}
	for _, c := range e.claims.awake {
		if c.closing() && c.node != nil {
			for _, pod := range c.node.Pods {
				moves[pod.Name] = c.Status.Removal.Move
			}
		}
	}
	return moves
}

// abandon reopens the nodes of a move from which nothing has been evicted, and keeps them for a pause.
// Replacements that the cloud has not been asked for are dropped; the rest are room like any other.
func (e *Engine) abandon(id string, pause time.Duration, why string) {
	closing := e.closingOf(id)
	if len(closing) == 0 || model.Reason(closing[0].Status.Removal.Reason).Forced() {
		return
	}
	if pause == 0 {
		e.savings.Cancel(id)
	}
	for _, c := range closing {
		e.reopen(c, pause, why)
	}
	for _, c := range e.claims.awake {
		if c.Status.Replaces == id && unattempted(c) {
			e.giveUp(c, model.NoLongerNeeded)
		}
	}
}

func (c *claim) reopening() bool {
	return c.is(v1alpha1.Ready) && !c.gone && c.node != nil && c.node.Mark == model.Closed && c.wantedMark() != model.Closed
}

func (e *Engine) reopen(c *claim, pause time.Duration, why string) {
	reason := model.Reason(c.Status.Removal.Reason)
	e.tell(c, ScaleDownFailed, reason, "the node stays after all: %s", why)
	longest := e.timers.BackoffMax
	if reason == model.Underutilized {
		longest = longestSavingPause(e.timers)
	}
	if pause > 0 {
		e.backoffs.removals.impose(c.Name, e.now, pause, longest, model.Blocker{
			Reason: model.RemovalUndone, Object: c.object(), Detail: fmt.Sprintf("had its removal as %s undone: %s", reason, why),
		})
	}
	e.savings.Stays(c.Status.Removal.Move, e.show(c).Price)
	c.Status.Removal = nil
	c.charged = nil
	if reason.Planned() {
		e.enter(c, v1alpha1.Ready)
	} else {
		// It was given up while it was starting, perhaps before it had its labels.
		e.enter(c, v1alpha1.Launched)
	}
}

// lastGrace is how long before a machine goes its protected pods are stopped, so that they end in order.
const lastGrace = 30 * time.Second

// heedNotice drains a machine that is about to go. A rebalance, or maintenance that is far off, is
// left to be replaced as drift is, within budgets and protections.
func (e *Engine) heedNotice(c *claim) {
	notice := c.Status.Notice
	removal := c.Status.Removal
	if notice == nil || notice.Kind == string(cloud.Rebalance) || c.dropped || c.is(v1alpha1.Terminating) ||
		removal != nil && removal.Reason == string(model.Interrupted) {
		return
	}
	if notice.Kind == string(cloud.Maintenance) && notice.Deadline.Sub(e.now) > e.timers.Join {
		return
	}
	e.tell(c, ScaleDown, model.Interrupted, "draining at once: the cloud takes the machine at %s", notice.Deadline.UTC().Format(time.TimeOnly+" MST"))
	e.growth.losses++
	e.growth.urgent = true
	if move := c.Status.Replaces; move != "" {
		e.abandon(move, e.timers.Settle, "a replacement was interrupted")
	}
	if c.node == nil {
		e.condemn(c, model.Interrupted)
		return
	}
	deadline := metav1.NewMicroTime(notice.Deadline.Add(-lastGrace))
	e.close(c, &v1alpha1.Removal{Reason: string(model.Interrupted), Move: e.newID(10), Phase: v1alpha1.Evicting, Deadline: deadline})
}
