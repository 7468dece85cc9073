package protect

import "testing"

func TestWhatABudgetBears(t *testing.T) {
	for name, test := range map[string]struct {
		pods, allowed int
		change        func(*scene)
		bears         bool
	}{
		"pods that take turns":       {3, 1, func(*scene) {}, true},
		"nothing allowed":            {1, 0, func(*scene) {}, false},
		"pods that may come back":    {3, 2, (*scene).tolerateAll, false},
		"a pod that has not started": {1, 0, func(s *scene) { s.pod.NotStarted = true }, true},
		"a pod that is ending":       {1, 0, func(s *scene) { s.pod.Terminating = true }, true},
		"an unready pod":             {1, 0, func(s *scene) { s.pod.Ready = false }, false},
		"a pod of another namespace": {1, 0, func(s *scene) { s.web.Namespace = "other" }, true},
		"an unready pod that it lets": {1, 0, func(s *scene) {
			s.pod.Ready = false
			s.Budgets[0].EvictUnready = true
		}, true},
		"a surge": {1, 0, func(s *scene) {
			s.rules.Surge = true
			s.Budgets[0].AllowsSurge = true
		}, true},
	} {
		s := newScene(test.pods, 0)
		s.budget(test.allowed)
		test.change(s)
		tally := NewTally(s.Snapshot)
		drain := New(s.Snapshot).Disruptions(s.node, s.rules)
		if got := tally.Bears(drain); got != test.bears || (len(tally.Overdrawn(drain)) == 0) != test.bears {
			t.Errorf("%s: bears is %t, with the blockers %v", name, got, tally.Overdrawn(drain))
		}
	}
}

func TestDrainsShareABudgetUnlessTheyMayQueue(t *testing.T) {
	s := newScene(1, 1)
	s.budget(1)
	guard := New(s.Snapshot)
	first := guard.Disruptions(s.node, s.rules)
	second := guard.Disruptions(s.other, s.rules)
	queue := NewQueue(s.Snapshot)
	queue.Spend(first, 1)
	if !queue.Bears(second) {
		t.Error("the second drain cannot wait for the first")
	}
	tally := NewTally(s.Snapshot)
	tally.Spend(first, 1)
	if got := tally.Overdrawn(second); len(got) != 1 || got[0].Remedy != "wait for the other removals to finish" {
		t.Errorf("beside the first drain, the second has the blockers %v", got)
	}
	tally.Spend(first, -1)
	if !tally.Bears(second) {
		t.Error("a drain that was taken back still counts")
	}
}
