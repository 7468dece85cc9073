package consolidate_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/plantest"
)

func TestMovesLeaveNothingWorseOff(t *testing.T) {
	inThreeZones := func(s *plantest.Scene) *model.Shape {
		return s.Running("web", 500, s.Offering(2, "a"), s.Offering(2, "b"), s.Offering(2, "c"))
	}
	plantest.RunCareful(t, []plantest.Case{
		{Name: "amd64 stays amd64", Want: "", Build: func(s *plantest.Scene) {
			s.Arm(2)
			s.Running("web", 1500, s.Offering(2, "a"))
		}},
		{Name: "even where an arm64 node has room", Want: "", Build: func(s *plantest.Scene) {
			s.Running("api", 500, s.Arm(8))
			s.Running("web", 1500, s.Offering(2, "a"))
		}},
		{Name: "arm64 stays arm64", Want: "arm2a -1", Build: func(s *plantest.Scene) {
			s.Arm(2)
			s.Bargain("cheapest", 2).Price = 0.1
			s.Running("web", 1500, s.Arm(8))
		}},
		{Name: "and no pod is evicted while a foreign arm64 node could draw it", Want: "NodeNotCounted", Build: func(s *plantest.Scene) {
			s.Run("foreign", s.Arm(8)).Pool = ""
			s.Running("web", 1500, s.Offering(8, "a"))
		}},
		{Name: "nor is a pod moved into a pool that happens to have only another architecture", Want: "", Build: func(s *plantest.Scene) {
			s.Arm(2)
			s.Running("web", 1500, s.Offering(2, "a"))
			s.Pools[0].ArchOnRequest = false
		}},
		{Name: "a workload in two zones can shrink in either", Want: "c2b -1", Build: func(s *plantest.Scene) { s.Running("web", 500, s.Offering(2, "a"), s.Offering(8, "b")) }},
		{Name: "on-demand stays on-demand", Want: "", Build: func(s *plantest.Scene) {
			s.Spot(2)
			s.Running("web", 1500, s.Offering(2, "a"))
		}},
		{Name: "a pod on spot may stay on spot", Want: "spot2a -1", Build: func(s *plantest.Scene) {
			s.Spot(2)
			s.Running("web", 1500, s.Spot(8))
		}},
		{Name: "a soft spread keeps its zones", Want: "", Build: func(s *plantest.Scene) { inThreeZones(s).Spreads = plantest.SoftSpread("web", model.LabelZone) }},
		{Name: "preferred anti-affinity keeps its nodes", Want: "", Build: func(s *plantest.Scene) { inThreeZones(s).AntiAffinity = plantest.SoftRule("web", model.LabelHostname) }},
		{Name: "a workload with no rules keeps two zones", Want: "-1", Build: func(s *plantest.Scene) { inThreeZones(s) }},
		{Name: "or two nodes", Want: "", Build: func(s *plantest.Scene) { s.Running("web", 500, s.Offering(2, "a"), s.Offering(2, "a")) }},
		{Name: "unless the pool opts out", Want: "-2 ServiceOnOneNode", Build: func(s *plantest.Scene) {
			inThreeZones(s)
			s.Pools[0].KeepsApart = false
		}},
		{Name: "a node preference that is met stays met", Want: "c2b -1", Build: func(s *plantest.Scene) {
			s.Bargain("cheapest", 2)
			s.Running("web", 500, s.Offering(8, "b")).Preferences = []model.Preference{{Weight: 1, Selector: plantest.Having(model.LabelZone, "b")}}
		}},
		{Name: "a memory limit that is held stays held", Want: "c4a -1", Build: func(s *plantest.Scene) { s.Running("web", 500, s.Offering(8, "a")).MemoryLimit = 12 * plantest.GiB }},
		{Name: "pods without requests take room", Want: "c4a -1 MissingRequests ServiceOnOneNode", Build: func(s *plantest.Scene) {
			s.Want("web", 30, 0).Assumed = model.Resources{model.CPU: 100}
			s.Run("n", s.Offering(8, "a")).Pods = s.Take(30)
		}},
		{Name: "no saving is sought on bare metal", Want: "", Build: func(s *plantest.Scene) {
			s.Bargain("metal", 2).Resort = model.Metal
			s.Running("web", 1500, s.Offering(2, "a"))
		}},
	})
}

func TestAKeptNodeNamesTheHarmThatWasAvoided(t *testing.T) {
	for want, build := range map[model.Reason]func(s *plantest.Scene){
		model.WorkloadGathered: func(s *plantest.Scene) { s.Running("web", 500, s.Offering(2, "a"), s.Offering(2, "a")) },
		model.SoftRuleWorsened: func(s *plantest.Scene) {
			s.Running("web", 500, s.Offering(2, "a"), s.Offering(2, "b"), s.Offering(2, "c")).Spreads = plantest.SoftSpread("web", model.LabelZone)
		},
		model.NotAgreed: func(s *plantest.Scene) {
			s.Running("api", 500, s.Spot(2))
			s.Running("web", 1500, s.Offering(2, "a")).Requests[model.Memory] = 1
			s.Nodes[0].Pods[0].Shape.NodeRules = plantest.Requiring(model.LabelCapacityType, "spot")
		},
	} {
		s := plantest.CarefulScene()
		build(s)
		p := s.Plan(t)
		if !slices.ContainsFunc(p.Keep, func(k model.Keep) bool {
			return slices.ContainsFunc(k.Blockers, func(b model.Blocker) bool { return b.Reason == want })
		}) {
			t.Errorf("no node is kept for %s: %+v", want, p.Keep)
		}
	}
}

func TestAKeptNodeNamesTheMemoryLimitThatRulesOutACheaperMachine(t *testing.T) {
	s := plantest.CarefulScene()
	s.Running("web", 500, s.Offering(8, "a")).MemoryLimit = 30 * plantest.GiB
	if keep := s.Plan(t).Keep; len(keep) != 1 || !strings.Contains(keep[0].Blockers[0].Detail, "limit of 30 GiB") {
		t.Errorf("kept: %+v", keep)
	}
}

func TestADriftedNodeNamesTheSoftRuleThatKeepsIt(t *testing.T) {
	s := plantest.CarefulScene()
	s.Running("web", 500, s.Offering(8, "a")).MemoryLimit = 12 * plantest.GiB
	s.Nodes[0].Due = model.Drifted
	s.Offerings = []*model.Offering{s.Offering(2, "a")}
	namesOptOut := func(b model.Blocker) bool { return strings.Contains(b.Remedy, "placement.softRules") }
	if keep := s.Plan(t).Keep; len(keep) != 1 || !slices.ContainsFunc(keep[0].Blockers, namesOptOut) {
		t.Errorf("kept: %+v", keep)
	}
}

func TestAMoveDoesNotCountOnAPodThatIsStillOnItsWay(t *testing.T) {
	s := plantest.CarefulScene()
	s.Destination = false
	s.Running("web", 500, s.Offering(2, "a"), s.Offering(2, "c"), s.Offering(2, "c"))
	s.Nodes[2].State = model.Closing
	s.Nodes[2].Going = model.Drifted
	s.Nodes[2].Pods[0].Nominated = "coming"
	s.Run("coming", s.Offering(2, "b")).State = model.Upcoming
	s.Nodes[1].Pinned = &model.Blocker{Reason: model.Paused}
	for _, placed := range s.Plan(t).Place {
		if placed.Node == "web1" {
			t.Errorf("%s is moved into the zone of both other replicas", placed.Pod)
		}
	}
}

func TestAMoveThatCouldGatherIsDelicate(t *testing.T) {
	for _, keepsApart := range []bool{true, false} {
		s := plantest.CarefulScene()
		s.Destination = false
		s.Pools[0].KeepsApart = keepsApart
		s.Running("web", 500, s.Offering(8, "a"), s.Offering(2, "b"))
		if p := s.Plan(t); len(p.Remove) == 0 || p.Remove[0].Delicate != keepsApart {
			t.Errorf("where the pool keeps workloads apart: %t, the removals are %+v", keepsApart, p.Remove)
		}
	}
}

func TestAMoveWaitsForExpendablePodsThatWouldTakeItsRoom(t *testing.T) {
	const stays, staysDue, goes = "?1", "?1 DueNodeStays", "c2a -1 ?1"
	// due has the first of some replicas replaced, while an expendable pod waits that would fit on the new machine.
	due := func(s *plantest.Scene, reason model.Reason, zones ...string) *model.Shape {
		var on []*model.Offering
		for _, zone := range zones {
			on = append(on, s.Offering(2, zone))
		}
		web := s.Running("web", 1500, on...)
		s.Nodes[0].Due = reason
		s.Want("filler", 1, 1000).Priority = -100
		return web
	}
	shunning := func(s *plantest.Scene, reason model.Reason, zones ...string) {
		due(s, reason, zones...).AntiAffinity = plantest.SoftRule("web", model.LabelHostname)
	}
	withGrace := func(s *plantest.Scene, elapsed time.Duration) {
		s.Destination = false
		s.Pools[0].Disruption.TerminationGracePeriod = new(time.Hour)
		s.Nodes[0].DueSince = s.Now.Add(-elapsed)
	}
	besideArm := func(s *plantest.Scene) {
		s.Running("zoo", 2000, s.Arm(2)).Priority = -100
		s.Nodes[len(s.Nodes)-1].Pinned = &model.Blocker{Reason: model.Paused}
	}
	plantest.RunCareful(t, []plantest.Case{
		{Name: "drift waits for the sake of a soft rule", Want: staysDue, Build: func(s *plantest.Scene) { shunning(s, model.Drifted, "a", "b") }},
		{Name: "but not for a pod that is too large for the replacement", Want: goes, Build: func(s *plantest.Scene) {
			shunning(s, model.Drifted, "a", "b")
			s.Pending[0].Shape.Requests[model.CPU] = 3000
		}},
		{Name: "nor for a replica that has no other to shun", Want: goes, Build: func(s *plantest.Scene) { shunning(s, model.Drifted, "a") }},
		{Name: "it waits lest a workload be gathered", Want: staysDue, Build: func(s *plantest.Scene) { due(s, model.Drifted, "a", "b") }},
		{Name: "unless the pool allows that", Want: goes, Build: func(s *plantest.Scene) {
			due(s, model.Drifted, "a", "b")
			s.Pools[0].KeepsApart = false
		}},
		{Name: "a saving waits too", Want: stays, Build: func(s *plantest.Scene) {
			due(s, "", "a", "b")
			s.Nodes[0].Price = 10
		}},
		{Name: "a retired node does not wait", Want: goes, Build: func(s *plantest.Scene) { shunning(s, model.Retired, "a", "b") }},
		{Name: "a hard lifetime waits out its grace", Want: stays, Build: func(s *plantest.Scene) {
			shunning(s, model.Expired, "a", "b")
			withGrace(s, time.Minute)
		}},
		{Name: "and no longer", Want: goes, Build: func(s *plantest.Scene) {
			shunning(s, model.Expired, "a", "b")
			withGrace(s, time.Hour)
		}},
		{Name: "even an order waits while the pod could preempt its way to another architecture", Want: staysDue, Build: func(s *plantest.Scene) {
			due(s, model.Retired, "a")
			besideArm(s)
		}},
	})
}

func TestAMoveTakesNoRoomThatIsLeftOverFromAPreemption(t *testing.T) {
	s := plantest.CarefulScene()
	s.Running("filler", 7500, s.Offering(8, "a")).Priority = -100
	s.Running("web", 1500, s.Offering(2, "a"))
	s.Nodes[1].Due = model.Drifted
	s.Want("api", 1, 1000)
	if p := s.Plan(t); plantest.Summary(p) != "c2b -1" {
		t.Errorf("got %q, with the placements %v", plantest.Summary(p), p.Place)
	}
}

func TestASoftRuleKeepsADueNodeUntilItsGraceIsOver(t *testing.T) {
	for elapsed, removals := range map[time.Duration]int{time.Minute: 0, time.Hour: 1} {
		s := plantest.CarefulScene()
		s.Destination = false
		s.Pools[0].Disruption.TerminationGracePeriod = new(time.Hour)
		s.Running("web", 500, s.Offering(8, "a")).MemoryLimit = 12 * plantest.GiB
		s.Nodes[0].Due = model.Drifted
		s.Nodes[0].DueSince = s.Now.Add(-elapsed)
		s.Offerings = []*model.Offering{s.Offering(2, "a")}
		if p := s.Plan(t); len(p.Remove) != removals {
			t.Errorf("after %v, the removals are %+v", elapsed, p.Remove)
		}
	}
}

// spreadFleet runs a fixed pool of twelve spot nodes, each in a market of its own, the first of them with a pod each.
func spreadFleet(pods int) *plantest.Scene {
	s := plantest.SpotScene(pods)
	pool := s.Pools[0]
	pool.MinNodes = 12
	pool.Fixed = true
	pool.Disruption.Consolidation = model.WhenEmptyOrUnderutilized
	running := s.Take(pods)
	for i, o := range s.Offerings[:pool.MinNodes] {
		n := s.Run(o.InstanceType+o.Zone, o)
		if i < pods {
			n.Pods = running[i : i+1]
		}
	}
	return s
}

func TestConsolidationLeavesASpreadFloorAlone(t *testing.T) {
	for _, pods := range []int{0, 12} {
		if p := spreadFleet(pods).Plan(t); len(p.Launch) > 0 || len(p.Remove) > 0 {
			t.Errorf("with %d pods, the plan buys %q and removes %v", pods, plantest.Bought(p), p.Remove)
		}
	}
}

func TestAnIdleNodeIsNotReplacedInAFullMarket(t *testing.T) {
	s := spreadFleet(0)
	s.Nodes[11].Due = model.Expired
	if got := plantest.Bought(s.Plan(t)); got != "type3c" {
		t.Errorf("bought %q, want type3c, the cheapest market with room", got)
	}
}
