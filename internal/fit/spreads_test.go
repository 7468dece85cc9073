package fit

import (
	"testing"

	"github.com/neap/neap/internal/model"
)

func TestSpreads(t *testing.T) {
	web := app("web")
	spread := func(change func(*model.Spread), more ...func(*model.Shape)) *model.Shape {
		shape := app("web", append(more, spreadOver("web", zone, 0))...)
		change(&shape.Spreads[0])
		return shape
	}
	plain := spread(func(*model.Spread) {})
	skewed := nodes(node("n", "a", web), node("m", "b"))
	besideTaint := nodes(node("n", "a", web), with(node("m", "b"), tainted("gpu", "", model.NoSchedule)))
	runChecks(t, map[string]checkCase{
		"within a larger skew":          {skewed, spread(func(s *model.Spread) { s.MaxSkew = 2 }), 0},
		"a pod that it does not count":  {skewed, app("x", spreadOver("web", zone, 0)), 0},
		"a soft one":                    {skewed, spread(func(s *model.Spread) { s.Soft = true }), 0},
		"a node without the label":      {nodes(node("n", "")), plain, Spread},
		"is no domain either":           {nodes(node("n", "a", web), node("m", "")), plain, 0},
		"a pod that is ending":          {nodes(with(node("n", "a", web), ending), node("m", "b")), plain, 0},
		"a tainted node is a domain":    {besideTaint, plain, Spread},
		"unless taints are honoured":    {besideTaint, spread(func(s *model.Spread) { s.HonorTaints = true }), 0},
		"node rules can be ignored":     {skewed, spread(func(s *model.Spread) { s.IgnoreNodeRules = true }, where(zone, model.In, "a")), Spread},
		"an empty selector counts none": {skewed, spread(func(s *model.Spread) { s.Selector.Labels = nil }), 0},
		"over nodes":                    {nodes(node("n", "a", web), node("m", "a")), app("web", spreadOver("web", host, 0)), Spread},
	})
}

func TestADrainingNodeStillCountsAsADomain(t *testing.T) {
	web := app("web", spreadOver("web", zone, 0))
	s := stateOf(node("n", "a", web), node("going", "b"))
	s.RemoveNode(s.Node("going"))
	fits := func() bool { return s.Fits(s.Class(web), s.Node("n")) }
	s.Spreads.WhileDraining([]*Node{s.Node("going")}, func() {
		if fits() {
			t.Error("the pod fits while the empty zone drains")
		}
	})
	if !fits() {
		t.Error("the pod does not fit once the empty zone is gone")
	}
}

func TestExpectedMachinesOpenDomains(t *testing.T) {
	web := app("web", spreadOver("web", zone, 0))
	s := stateOf(node("n", "a", web))
	c := s.Class(web)
	n := s.Node("n")
	elsewhere := &node("", "b").Machine
	s.Spreads.Expect([]*model.Machine{elsewhere})
	for _, counted := range []bool{true, false} {
		s.Spreads.CountExpected(counted)
		if s.Fits(c, n) == counted {
			t.Errorf("with the expected zone counted: %t, the node %v", counted, s.Check(c, n))
		}
	}
	s.WhatIf(func() {
		s.Spreads.NotePlacement(c, n)
		if !s.Spreads.WouldSkew(elsewhere) || s.Spreads.WouldSkew(n.Machine) {
			t.Error("only a machine in a new zone skews the pod that was placed")
		}
	})
	if s.Spreads.WouldSkew(elsewhere) {
		t.Error("a placement that was reverted still keeps a zone from opening")
	}
}
