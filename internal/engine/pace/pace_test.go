package pace

import (
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/neap/neap/internal/model"
)

var start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func TestAGatePausesLongerWithEachFailureUntilACallWorks(t *testing.T) {
	var g Gate
	for _, pause := range []time.Duration{1, 2, 4, 8, 8} {
		g.Enter()
		if g.Open(start.Add(time.Hour)) {
			t.Fatal("open during a call")
		}
		g.Fail(start, time.Second)
		if end := start.Add(pause * time.Second); g.Open(end.Add(-1)) || !g.Open(end) {
			t.Fatalf("after %d failures it opens at %v, want %v", g.Failures(), g.Next, end)
		}
	}
	g.Succeed()
	g.Fail(start, time.Second)
	if !g.Open(start.Add(time.Second)) {
		t.Error("a success has not shortened the pause")
	}
}

func TestABatchClosesWhenIdleOrAtItsLongest(t *testing.T) {
	g := NewGrowth(Timers{BatchIdle: 2 * time.Second, BatchMax: 5 * time.Second})
	for second, closes := range []time.Duration{2, 3, 4, 5, 5} {
		now := start.Add(time.Duration(second) * time.Second)
		g.Arrived(now)
		g.PlanSoon()
		if g.Due(now) || g.BatchCloses().Sub(start) != closes*time.Second {
			t.Fatalf("at second %d: due %v, closes at %v", second, g.Due(now), g.BatchCloses())
		}
	}
	if !g.Due(g.BatchCloses()) {
		t.Fatal("not due when the batch closes")
	}
	g.Begin()
	if g.Due(start.Add(time.Hour)) {
		t.Error("due again with nothing new")
	}
}

func TestAPlanMakesUpOnlyForTheLossesBeforeIt(t *testing.T) {
	g := NewGrowth(DefaultTimers())
	if g.CaughtUp() || g.Planned() {
		t.Fatal("a new leader has caught up with no plan")
	}
	round := g.Begin()
	g.Lost()
	g.Done(round)
	if g.CaughtUp() || !g.Due(start) {
		t.Fatal("a loss during a plan calls for no other")
	}
	g.Done(g.Begin())
	if !g.CaughtUp() {
		t.Error("the second plan has not caught up")
	}
}

func TestWhenTheNextScanIsDue(t *testing.T) {
	timer := &model.Plan{Keep: []model.Keep{{Reason: model.NotUnneededLongEnough, NextCheck: start.Add(25 * time.Second)}}}
	for name, test := range map[string]struct {
		plan    *model.Plan
		pods    int
		current Revisions
		woken   bool
		seconds time.Duration
	}{
		"rejected":            {seconds: 10},
		"rejected, and large": {pods: 5000, seconds: 30},
		"a removal":           {plan: &model.Plan{Remove: []model.Removal{{}}}, seconds: 10},
		"nothing to do":       {plan: &model.Plan{}, seconds: 40},
		"woken":               {plan: &model.Plan{}, woken: true, seconds: 10},
		"pools changed":       {plan: &model.Plan{}, current: Revisions{Config: 1}, seconds: 10},
		"a node's timer":      {plan: timer, seconds: 25},
		"pods come and go":    {plan: timer, current: Revisions{Fleet: 1}, seconds: 40},
	} {
		s := NewScan(Timers{Scan: 10 * time.Second})
		s.Rest(start, test.plan, test.pods)
		if test.woken {
			s.Wake()
		}
		if at := start.Add(test.seconds * time.Second); s.Due(at.Add(-1), test.current) || !s.Due(at, test.current) {
			t.Errorf("%s: not first due after %d seconds", name, test.seconds)
		}
	}
}

func TestATimerMovesOnlyThoseThatFollowIt(t *testing.T) {
	followers := map[string][]string{
		"scan": {"replan"}, "refresh": {"resync"}, "catalog": {"audit"}, "retry": {"step"}, "orphan": {"list-lag", "missing"},
		"launch": {"terminate"}, "join": {"replace", "drain"}, "hold": {"steer"}, "settle": {"view-lag", "undo"},
	}
	defaults := new(DefaultTimers()).Named()
	if fields := reflect.TypeFor[Timers]().NumField(); len(defaults) != fields {
		t.Fatalf("%d names for %d timers", len(defaults), fields)
	}
	const odd = 77 * time.Hour
	for set := range defaults {
		var timers Timers
		*timers.Named()[set] = odd
		for name, got := range new(timers.WithDefaults()).Named() {
			want := *defaults[name]
			if name == set || slices.Contains(followers[set], name) {
				want = odd
			}
			if *got != want || want == 0 {
				t.Errorf("with %s set, %s is %s, want %s", set, name, *got, want)
			}
		}
	}
}
