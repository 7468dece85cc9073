package protect

import (
	"strings"
	"testing"
	"time"

	"github.com/neap/neap/internal/model"
)

func (s *scene) spend(evictions, replicas int) {
	s.History.Spending.Workloads = map[model.WorkloadID]model.Spent{
		model.IDOf(s.web.Owner): {Evictions: evictions, Replicas: replicas, Renews: now.Add(time.Hour)},
	}
}

func TestWhatARationBears(t *testing.T) {
	for name, test := range map[string]struct {
		here, elsewhere, spent, had int
		change                      func(*scene)
		// wait is until the ration renews, or 0 if it bears the drain.
		wait time.Duration
	}{
		"the last of it":             {2, 1, 4, 3, func(*scene) {}, 0},
		"one too many":               {2, 1, 5, 3, func(*scene) {}, time.Hour},
		"a workload that shrank":     {2, 1, 5, 4, func(*scene) {}, 0},
		"to a lone replica":          {1, 0, 1, 4, func(*scene) {}, time.Hour},
		"a destination":              {1, 0, 1, 1, func(s *scene) { s.Destination = true }, 0},
		"a fixed pool":               {1, 0, 1, 1, func(s *scene) { s.pool.Fixed = true }, 0},
		"an unready node":            {1, 0, 1, 1, func(s *scene) { s.node.State = model.Unready }, 0},
		"a pool without a ration":    {1, 0, 1, 1, func(s *scene) { s.rules.Ration = nil }, 0},
		"spending that is not known": {1, 0, 0, 0, func(s *scene) { s.History.Spending = model.Spending{UnknownUntil: now.Add(time.Minute)} }, time.Minute},
	} {
		s := newScene(test.here, test.elsewhere)
		s.spend(test.spent, test.had)
		test.change(s)
		guard := New(s.Snapshot)
		rations := NewRations(s.Snapshot)
		draws := guard.Draws(s.node, s.pool, model.Underutilized)
		blockers, until := rations.Overdrawn(draws)
		bears := test.wait == 0
		if rations.Bears(draws) != bears || (len(blockers) == 0) != bears || !bears && until.Sub(now) != test.wait {
			t.Errorf("%s: got %v until %v", name, blockers, until)
		}
		if len(guard.Draws(s.node, s.pool, model.Drifted)) > 0 {
			t.Errorf("%s: drift draws on the ration", name)
		}
	}
}

func TestPlannedMovesCountAgainstARation(t *testing.T) {
	s := newScene(1, 1)
	s.spend(3, 2)
	guard := New(s.Snapshot)
	rations := NewRations(s.Snapshot)
	draws := guard.Draws(s.node, s.pool, model.Underutilized)
	for _, sign := range []int{1, -1} {
		rations.Spend(draws, sign)
		if rations.Bears(draws) != (sign < 0) {
			t.Errorf("after spending %d, bears is %t", sign, rations.Bears(draws))
		}
	}
	if got := guard.Ration(s.pod, s.pool); !strings.Contains(got, "3 of the 4 evictions") || draws.Strain() != 0.75 || draws.Lone() != 0 {
		t.Errorf("%q, with a strain of %v and a lone share of %v", got, draws.Strain(), draws.Lone())
	}
}
