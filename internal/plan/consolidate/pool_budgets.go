package consolidate

import (
	"fmt"
	"slices"
	"time"

	"github.com/neap/neap/internal/model"
)

type budgetUse struct {
	*model.Budget
	underWay, lastHour int
	// oldest is the first removal of the last hour.
	oldest time.Time
}

func (b *budgetUse) covers(reason model.Reason) bool {
	return slices.Contains(b.Reasons, reason.Listed()) || len(b.Reasons) == 0 && reason != "" && !reason.Forced()
}

func (p *poolAllowance) noteRemoval(past model.PastRemoval) {
	for i := range p.budgets {
		if b := &p.budgets[i]; b.covers(past.Reason) {
			b.lastHour++
			if past.At.Before(b.oldest) {
				b.oldest = past.At
			}
		}
	}
}

// spend books removals against a pool's budgets: so many more under way, and so many more begun.
func (a *allowance) spend(pool string, reason model.Reason, underWay, begun int) {
	if p := a.pools[pool]; p != nil {
		for i := range p.budgets {
			if b := &p.budgets[i]; b.covers(reason) {
				b.underWay += underWay
				b.lastHour += begun
			}
		}
	}
}

func usedUp(share *model.Share, used, nodes int) bool { return share != nil && used >= share.Of(nodes) }

// spentBudget returns the first of the pool's budgets that has no room for one more removal or, with
// untouched, that is in use at all.
func (p *poolAllowance) spentBudget(reason model.Reason, untouched bool) *budgetUse {
	for i := range p.budgets {
		b := &p.budgets[i]
		touched := b.AtOnce != nil && b.underWay > 0 || b.PerHour != nil && b.lastHour > 0
		if b.covers(reason) && (usedUp(b.AtOnce, b.underWay, p.all) || usedUp(b.PerHour, b.lastHour, p.all) || untouched && touched) {
			return b
		}
	}
	return nil
}

// frozen reports whether a budget in force lets no node go for a reason, however few are going.
func (p *poolAllowance) frozen(reason model.Reason) bool {
	return slices.ContainsFunc(p.budgets, func(b budgetUse) bool {
		return b.covers(reason) && (usedUp(b.AtOnce, 0, p.all) || usedUp(b.PerHour, 0, p.all))
	})
}

// idleBudget returns how many nodes may go at once for a reason. It is 0 if there is no such limit,
// if any node is going, or if a limit by the hour could hold up those that follow.
func (p *poolAllowance) idleBudget(reason model.Reason) int {
	var limits []int
	for _, b := range p.budgets {
		switch {
		case !b.covers(reason):
		case b.PerHour != nil || b.underWay > 0:
			return 0
		case b.AtOnce != nil:
			limits = append(limits, b.AtOnce.Of(p.all))
		}
	}
	if len(limits) == 0 {
		return 0
	}
	return slices.Min(limits)
}

// exhausted explains a spent budget, if there is one, with the time when it has room again if that is known.
func (p *poolAllowance) exhausted(reason model.Reason) (blocker *model.Blocker, until time.Time) {
	b := p.spentBudget(reason, false)
	if b == nil {
		return nil, until
	}
	blocker = &model.Blocker{Reason: model.BudgetExhausted, Object: "nodepool/" + p.Name, Remedy: "wait, or raise disruption.budgets"}
	if usedUp(b.PerHour, b.lastHour, p.all) {
		blocker.Detail = fmt.Sprintf("lets %s go in an hour, and has begun with %d", model.Counted(b.PerHour.Of(p.all), "node"), b.lastHour)
		return blocker, b.oldest.Add(time.Hour)
	}
	blocker.Detail = fmt.Sprintf("lets %s go at once, and has %d going", model.Counted(b.AtOnce.Of(p.all), "node"), b.underWay)
	return blocker, until
}
