package consolidate

import (
	"slices"
	"time"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/protect"
)

// budgets is all that a removal draws on: the pools' budgets, the workloads' disruption budgets, and their rations.
// A trial does not undo what is booked here, so whoever books a removal that is not made takes it back.
type budgets struct {
	guard   *protect.Guard
	tally   *protect.Tally
	rations *protect.Rations
	allow   *allowance
}

func newBudgets(s *model.Snapshot, tally *protect.Tally) *budgets {
	return &budgets{guard: protect.New(s), tally: tally, rations: protect.NewRations(s), allow: newAllowance(s)}
}

// bookDrain charges the workloads of a node whose removal was decided before this plan.
func (b *budgets) bookDrain(node *model.Node) {
	b.tally.Spend(b.guard.Disruptions(node, b.allow.rules(node.Pool)), 1)
	if pool := b.allow.pools[node.Pool]; pool != nil {
		b.rations.Spend(b.guard.Draws(node, pool.Pool, node.Going), 1)
	}
}

// book charges a removal to every budget (1), or takes it back (-1).
func (b *budgets) book(c *candidate, sign int) {
	b.tally.Spend(c.disruptions, sign)
	b.rations.Spend(b.draws(c), sign)
	b.allow.spend(c.Pool, c.reason, sign, sign)
}

// draws is what the removal of a node would take from rations.
func (b *budgets) draws(c *candidate) protect.Draws {
	if c.draws == nil {
		c.draws = b.guard.Draws(c.Source, c.pool.Pool, c.reason)
	}
	return c.draws
}

// available reports whether a node may go now, as far as budgets and earlier moves are concerned.
func (b *budgets) available(c *candidate) bool {
	if !c.open() {
		return false
	}
	return c.reason.Forced() || c.pool.spentBudget(c.reason, false) == nil && b.rations.Bears(b.draws(c)) && (c.overriding || b.tally.Bears(c.disruptions))
}

// overdrawn says which budgets and rations have nothing left for a node, and until when if that is known.
func (b *budgets) overdrawn(c *candidate) (blockers []model.Blocker, until time.Time) {
	if c.reason.Forced() {
		return nil, until
	}
	blockers, until = b.rations.Overdrawn(b.draws(c))
	if !c.overriding {
		blockers = append(blockers, b.tally.Overdrawn(c.disruptions)...)
	}
	budget, renews := c.pool.exhausted(c.reason)
	if budget != nil {
		blockers = append(blockers, *budget)
	}
	if renews.After(until) {
		until = renews
	}
	return blockers, until
}

// rationsBear reports whether rations have enough left for all of some nodes.
func (b *budgets) rationsBear(nodes []*candidate) bool {
	bears := true
	for _, c := range nodes {
		bears = bears && b.rations.Bears(b.draws(c))
		b.rations.Spend(b.draws(c), 1)
	}
	for _, c := range nodes {
		b.rations.Spend(b.draws(c), -1)
	}
	return bears
}

// keptForHours reports whether a node waits for a ration to renew, or for a job to end.
func (b *budgets) keptForHours(c *candidate) bool {
	return !b.rations.Bears(b.draws(c)) || slices.ContainsFunc(c.blockers, func(blocker model.Blocker) bool { return blocker.Reason == model.BlockedByOnCompletionPod })
}
