package fit

import (
	"slices"
	"strings"
	"testing"

	"github.com/neap/neap/internal/model"
)

func TestSoftRulesAreOrderedByWeight(t *testing.T) {
	s := stateOf(node("n", "a"))
	rules := s.Class(app("web", prefers(90, "b"), prefers(-10, "c"), spreadOver("web", zone, 0), softly)).SoftRules()
	var weights []int32
	for _, rule := range rules.All().Each() {
		weights = append(weights, rules.Weight(rule))
	}
	if !slices.Equal(weights, []int32{100, 90, 10}) || rules.OnMachine() != 0b011 || rules.Spreads() != 0b100 || !rules.AboutPods() {
		t.Errorf("the weights are %v, the rules on the machine %b, and the spreads %b", weights, rules.OnMachine(), rules.Spreads())
	}
	if m := s.Node("n").Machine; !rules.MetBy(0b101, m) || rules.MetBy(0b010, m) {
		t.Error("a machine in zone a meets all but the preference for zone b")
	}
}

func TestSoftRulesArePenalisedEnforcedAndReported(t *testing.T) {
	web := app("web")
	targets := func(s *model.Shape) { s.Spreads[0].Targets = map[string]int{"a": 1, "*": 5} }
	for name, test := range map[string]struct {
		here, elsewhere []*model.Shape
		shape           *model.Shape
		penalty         int
		relaxed         string
	}{
		"a preference that is met":      {nil, nil, app("x", prefers(30, "a")), 0, ""},
		"one that is not":               {nil, nil, app("x", prefers(30, "b")), 30, "preferred node affinity of weight 30"},
		"one against the node":          {nil, nil, app("x", prefers(-20, "a")), 20, "preferred node affinity of weight -20"},
		"a limit that the node holds":   {nil, nil, app("x", limited(8)), 0, ""},
		"one that it does not":          {nil, nil, app("x", limited(9)), 100, "room for a limit of 9 GiB"},
		"anti-affinity to two pods":     {[]*model.Shape{web, web}, nil, app("x", away("web", host), softly), 200, "preferred anti-affinity"},
		"to its own kind, when alone":   {nil, nil, app("web", away("web", host), softly), 0, ""},
		"affinity to another zone":      {nil, []*model.Shape{web}, app("x", near("web", zone), softly), 100, "preferred affinity"},
		"to this one":                   {[]*model.Shape{web}, nil, app("x", near("web", zone), softly), 0, ""},
		"a spread that is skewed":       {[]*model.Shape{web}, nil, app("web", spreadOver("web", zone, 0), softly), 100, "soft spread"},
		"one that is level":             {[]*model.Shape{web}, []*model.Shape{web}, app("web", spreadOver("web", zone, 0), softly), 0, ""},
		"one that is beyond its target": {[]*model.Shape{web}, []*model.Shape{web}, app("web", spreadOver("web", zone, 0), softly, targets), 100, "soft spread"},
	} {
		s := carefulState(with(node("n", "a", test.here...), func(n *model.Node) { n.State = model.Upcoming }), node("m", "b", test.elsewhere...))
		c := s.Class(test.shape)
		n := s.Node("n")
		if got := c.Penalty(n); got != test.penalty || !s.Fits(c, n) {
			t.Errorf("%s: the penalty is %d, want %d, and the node %v", name, got, test.penalty, s.Check(c, n))
		}
		kept := test.relaxed == ""
		c.Enforce(c.SoftRules().All())
		if got := s.Check(c, n); got.OK() != kept || !strings.HasPrefix(got.Subject, test.relaxed) {
			t.Errorf("%s: with the rule enforced, the node %v", name, got)
		}
		s.AsScheduler(func() {
			if !s.Fits(c, n) {
				t.Errorf("%s: the scheduler is taken to enforce a soft rule", name)
			}
		})
		r := s.Add(&model.Pod{Shape: test.shape}, n)
		if got := strings.Join(r.RelaxedSoftRules(), ";"); (got == "") != kept || !strings.HasPrefix(got, test.relaxed) || (r.KeptSoftRules() == 1) != kept {
			t.Errorf("%s: once placed, the pod keeps %b and goes against %q", name, r.KeptSoftRules(), got)
		}
	}
}

func TestAPodIsPenalisedForTheSoftRulesOfItsNeighbours(t *testing.T) {
	s := stateOf(node("n", "a", app("db", away("web", host), softly)), node("m", "a"))
	c := s.Class(app("web"))
	if beside, apart := c.Penalty(s.Node("n")), c.Penalty(s.Node("m")); beside != softWeight || apart != 0 {
		t.Errorf("the penalty is %d beside the pod that avoids it, and %d elsewhere", beside, apart)
	}
}

func TestConstraintsSumUpRulesForThePacker(t *testing.T) {
	s := stateOf()
	all := ConstraintsOf([]*Class{
		s.Class(app("web", away("web", host), spreadOver("web", zone, 0))), s.Class(app("cache", near("web", host))),
	})
	web := all[0]
	if !slices.Equal(web.Keys, []string{zone}) || !slices.Equal(web.NodeCaps, []NodeCap{{Set: web.Sets[0], Most: 1}}) {
		t.Errorf("web: %+v", web)
	}
	if cache := all[1]; !slices.Equal(cache.Affinities, []PodAffinity{{Set: web.Sets[0], Key: host}}) || !s.Classes()[1].NeedsColocation() {
		t.Errorf("cache: %+v", cache)
	}
}
