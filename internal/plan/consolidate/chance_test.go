package consolidate_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/consolidate"
	"github.com/neap/neap/internal/plan/plantest"
)

type chanceCase struct {
	name string
	// stays is part of what keeps the node "web0", or empty if it goes.
	stays string
	build func(s *plantest.Scene, web *model.Shape)
}

// runChanceCases begins each with one pod of web on a wasteful node, on Kubernetes. No other node may go.
func runChanceCases(t *testing.T, cases []chanceCase) {
	t.Helper()
	for _, test := range cases {
		t.Run(test.name, func(t *testing.T) {
			s := plantest.CarefulScene()
			s.SteersMoves = true
			test.build(s, s.Running("web", 500, s.Offering(8, "a")))
			for _, n := range s.Nodes {
				if n.Name != "web0" {
					n.Pinned = &model.Blocker{Reason: model.Paused}
				}
			}
			p := s.Plan(t)
			got := ""
			if i := slices.IndexFunc(p.Keep, func(k model.Keep) bool { return k.Node == "web0" }); i >= 0 {
				got = p.Keep[i].Blockers[0].Detail + ": " + p.Keep[i].Blockers[0].Remedy
			}
			if !strings.Contains(got, test.stays) || test.stays == "" && got != "" {
				t.Errorf("the node is kept for %q, want %q", got, test.stays)
			}
		})
	}
}

func onNomad(s *plantest.Scene) {
	s.SteersMoves = false
	s.Packs = true
}

// anywhere makes a node one that is on its way, to a zone that is not known yet.
func anywhere(n *model.Node) {
	n.State = model.Upcoming
	n.Uncertain = []string{model.LabelZone}
	n.Labels = maps.Clone(n.Labels)
	delete(n.Labels, model.LabelZone)
}

// replicate runs one more pod of a workload on a new node.
func replicate(s *plantest.Scene, shape *model.Shape, name string, on *model.Offering) *model.Node {
	n := s.Run(name, on)
	n.Pods = []*model.Pod{{Name: "ns/" + name, UID: name, Shape: shape, Ready: true}}
	return n
}

func TestConsentIsNotLeftToChance(t *testing.T) {
	drifted := func(s *plantest.Scene, spotCPUs int64) {
		s.Nodes[0].Due = model.Drifted
		s.Running("other", spotCPUs, s.Spot(2))
	}
	runChanceCases(t, []chanceCase{
		{"a steered pod is kept off spot", "", func(s *plantest.Scene, _ *model.Shape) { drifted(s, 500) }},
		{"Nomad is not steered", "does not steer this scheduler: name neap.dev/capacity-type", func(s *plantest.Scene, _ *model.Shape) {
			onNomad(s)
			drifted(s, 500)
		}},
		{"a full node is no danger", "", func(s *plantest.Scene, _ *model.Shape) {
			onNomad(s)
			drifted(s, 1900)
		}},
		{"nor is one that a hard rule excludes", "", func(s *plantest.Scene, web *model.Shape) {
			onNomad(s)
			drifted(s, 500)
			web.AntiAffinity = plantest.OnHost("other")
		}},
		{"a hard lifetime ends the wait", "", func(s *plantest.Scene, _ *model.Shape) {
			onNomad(s)
			drifted(s, 500)
			s.Pools[0].Disruption.TerminationGracePeriod = new(time.Hour)
			s.Nodes[0].DueSince = s.Now.Add(-time.Hour)
		}},
		{"no spot is bought for a neighbour where it could draw the pod", "", func(s *plantest.Scene, _ *model.Shape) {
			onNomad(s)
			s.Spot(8)
			s.Nodes[0].Due = model.Drifted
			s.Want("thrifty", 1, 6000).Preferences = []model.Preference{{Weight: 1, Selector: plantest.Having(model.LabelCapacityType, "spot")}}
			s.Nodes[0].Pods = append(s.Nodes[0].Pods, s.Take(1)...)
		}},
		{"a pod tolerates the taint", "not tolerate neap.dev/discouraged", func(s *plantest.Scene, web *model.Shape) {
			drifted(s, 500)
			web.Tolerations = []model.Toleration{{Effect: model.PreferNoSchedule, AnyValue: true}}
		}},
		{"soft rules outweigh the taint", "outweigh steering", func(s *plantest.Scene, web *model.Shape) {
			drifted(s, 500)
			web.AntiAffinity = plantest.SoftRule("web", model.LabelHostname)
			twin := replicate(s, web, "twin", s.Offering(2, "a")).Pods
			s.Nodes = slices.DeleteFunc(s.Nodes, func(n *model.Node) bool { return n.Name == "twin" })
			own := s.Nodes[slices.IndexFunc(s.Nodes, func(n *model.Node) bool { return n.Name == "web0" })]
			own.Pods = append(own.Pods, twin...)
		}},
	})
}

func TestASavingIsNotLeftToChance(t *testing.T) {
	// limited has two nodes that hold the pod's limit, and one that does not.
	limited := func(s *plantest.Scene, web *model.Shape) (small *model.Node) {
		web.MemoryLimit = 12 * plantest.GiB
		s.Running("large", 7000, s.Offering(8, "a"), s.Offering(8, "a"))
		return s.Run("small", s.Offering(2, "a"))
	}
	// spread has replicas in two other zones, and room in all three.
	spread := func(s *plantest.Scene, web *model.Shape) {
		onNomad(s)
		web.Spreads = plantest.SoftSpread("web", model.LabelZone)
		web.Spreads[0].Weight = 50
		replicate(s, web, "twin-b", s.Offering(2, "b"))
		replicate(s, web, "twin-c", s.Offering(2, "c"))
		s.Running("other", 1000, s.Offering(8, "a"), s.Offering(2, "b"), s.Offering(2, "c"))
	}
	// preferring has an empty node in the zone that the pod prefers, and one elsewhere that is so full.
	preferring := func(s *plantest.Scene, web *model.Shape, millicores int64) {
		onNomad(s)
		web.Preferences = []model.Preference{{Weight: 50, Selector: plantest.Having(model.LabelZone, "a")}}
		s.Running("near", 100, s.Offering(8, "a"))
		s.Running("far", millicores, s.Offering(4, "b")).Requests[model.Memory] = millicores * 4 << 20
	}
	runChanceCases(t, []chanceCase{
		{"a steered pod is kept off a small node", "", func(s *plantest.Scene, web *model.Shape) { limited(s, web) }},
		{"but not off one in no pool", "if the scheduler chose small", func(s *plantest.Scene, web *model.Shape) { limited(s, web).Pool = "" }},
		{"nor on Nomad", "limit of 12 GiB", func(s *plantest.Scene, web *model.Shape) {
			onNomad(s)
			limited(s, web)
		}},
		{"where room that is kept free draws it too", "limit of 12 GiB", func(s *plantest.Scene, web *model.Shape) {
			onNomad(s)
			limited(s, web)
			s.Pools[0].Headroom = []model.Headroom{{Requests: model.Resources{model.CPU: 1900}, Count: 1}}
		}},
		{"a machine of unknown zone may be in the one that it needs", "limit of 12 GiB", func(s *plantest.Scene, web *model.Shape) {
			onNomad(s)
			web.NodeRules = plantest.Requiring(model.LabelZone, "a")
			anywhere(limited(s, web))
		}},
		{"or in the one that it prefers", "limit of 12 GiB", func(s *plantest.Scene, web *model.Shape) {
			onNomad(s)
			web.Preferences = []model.Preference{{Weight: 50, Selector: plantest.Having(model.LabelZone, "a")}}
			anywhere(limited(s, web))
		}},
		{"a drifted node takes the chance", "", func(s *plantest.Scene, web *model.Shape) {
			onNomad(s)
			s.Nodes[0].Due = model.Drifted
			limited(s, web)
		}},
		{"Nomad is sure to refill the zone that a spread loses", "", spread},
		{"or the zone that is short of its target", "", func(s *plantest.Scene, web *model.Shape) {
			spread(s, web)
			web.Spreads[0].Targets = map[string]int{"a": 1, "b": 1, "c": 1}
		}},
		{"but it is not if an affinity pulls the other way", "soft spread", func(s *plantest.Scene, web *model.Shape) {
			spread(s, web)
			web.Spreads[0].Targets = map[string]int{"a": 1, "b": 1, "c": 1}
			web.Preferences = []model.Preference{{Weight: 50, Selector: plantest.Having(model.LabelZone, "b")}}
		}},
		{"an affinity outscores an empty client", "", func(s *plantest.Scene, web *model.Shape) { preferring(s, web, 100) }},
		{"but not a full one", "preferred node affinity", func(s *plantest.Scene, web *model.Shape) { preferring(s, web, 3400) }},
		{"gathering is left to Nomad's lot", "", func(s *plantest.Scene, web *model.Shape) {
			onNomad(s)
			replicate(s, web, "twin", s.Offering(2, "b"))
			s.Running("other", 1000, s.Offering(4, "a"), s.Offering(2, "b"))
		}},
	})
}

func TestWhatIsLeftToChanceIsCheckedAgain(t *testing.T) {
	s := plantest.CarefulScene()
	onNomad(s)
	s.Running("web", 500, s.Offering(2, "a"))
	s.Nodes[0].State = model.Closing
	s.Nodes[0].Going = model.Drifted
	s.Run("x-new", s.Offering(2, "a"))
	if blockers := consolidate.Recheck(s.Snapshot, []string{"web0"}); len(blockers) > 0 {
		t.Errorf("with no spot node: %v", blockers)
	}
	spot := s.Run("y-spot", s.Spot(2))
	spot.State = model.Upcoming
	if blockers := consolidate.Recheck(s.Snapshot, []string{"web0"}); len(blockers) > 0 {
		t.Errorf("while a spot node is on its way, and may yet be filled: %v", blockers)
	}
	spot.State = model.Ready
	if blockers := consolidate.Recheck(s.Snapshot, []string{"web0"}); len(blockers) != 1 || blockers[0].Reason != model.NotAgreed {
		t.Errorf("once a spot node has room: %v", blockers)
	}
}
