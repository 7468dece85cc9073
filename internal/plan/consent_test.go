package plan

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/verify"
)

const gibibyte = 1 << 30

// withDefaults gives a pool what one that names nothing gets.
func withDefaults(pool *model.Pool) {
	pool.ArchOnRequest = true
	pool.KeepsArch = true
	pool.SpotOnRequest = true
	pool.KeepsSoftRules = true
	pool.KeepsApart = true
	pool.MarketPercent = 15
}

// carefulScene is a simple scene of amd64 machines, in a pool with the defaults.
func carefulScene() *scene {
	s := simpleScene()
	s.Destination = true
	withDefaults(s.Pools[0])
	s.Pools[0].Disruption.Consolidation = model.WhenEmptyOrUnderutilized
	for _, o := range s.Offerings {
		o.Labels[model.LabelArch] = model.DefaultArch
	}
	return s
}

// bargain sells an amd64 machine of its own type in zone a, at half the usual price.
func (s *scene) bargain(name string, cpus int) *model.Offering {
	o := s.sell("main", cpus, "a", float64(cpus)/2)
	o.InstanceType = name
	o.Labels[model.LabelInstanceType] = name
	o.Labels[model.LabelArch] = model.DefaultArch
	return o
}

func (s *scene) arm(cpus int) *model.Offering {
	o := s.bargain(fmt.Sprint("arm", cpus), cpus)
	o.Labels[model.LabelArch] = "arm64"
	return o
}

func (s *scene) spot(cpus int) *model.Offering {
	o := s.bargain(fmt.Sprint("spot", cpus), cpus)
	o.CapacityType = model.Spot
	o.Labels[model.LabelCapacityType] = string(model.Spot)
	return o
}

// offering finds what a simple scene sells.
func (s *scene) offering(cpus int, zone string) *model.Offering {
	return s.Offerings[slices.IndexFunc(s.Offerings, func(o *model.Offering) bool { return o.InstanceType == fmt.Sprint("c", cpus) && o.Zone == zone })]
}

// running gives each offering a node with one pod of a new workload.
func (s *scene) running(app string, millicores int64, on ...*model.Offering) *model.Shape {
	shape := s.want(app, len(on), millicores)
	for i, pod := range s.take(len(on)) {
		pod.Ready = true
		s.run(fmt.Sprint(app, i), on[i]).Pods = []*model.Pod{pod}
	}
	return shape
}

func having(key string, values ...string) model.Selector {
	return model.Selector{{Key: key, Operator: model.In, Values: values}}
}

func requiring(key string, values ...string) []model.NodeRule {
	return []model.NodeRule{{Source: "node affinity", Terms: []model.Selector{having(key, values...)}}}
}

func softSpread(app, key string) []model.Spread {
	return []model.Spread{{Selector: ofApp(app), TopologyKey: key, MaxSkew: 1, Soft: true}}
}

func softRule(app, key string) []model.PodRule {
	return []model.PodRule{{Selector: ofApp(app), TopologyKey: key, Soft: true, Weight: 50}}
}

// summary spells what a plan buys, how many nodes it removes, how many pods it refuses, and what it warns of.
func summary(p *model.Plan) string {
	words := strings.Fields(bought(p))
	if len(p.Remove) > 0 {
		words = append(words, fmt.Sprint("-", len(p.Remove)))
	}
	if len(p.Unschedulable) > 0 {
		words = append(words, fmt.Sprint("?", len(p.Unschedulable)))
	}
	for _, w := range p.Warnings {
		words = append(words, string(w.Reason))
	}
	return strings.Join(words, " ")
}

type consentCase struct {
	name, want string
	build      func(s *scene)
}

func runConsentCases(t *testing.T, cases []consentCase) {
	t.Helper()
	for _, test := range cases {
		t.Run(test.name, func(t *testing.T) {
			s := carefulScene()
			test.build(s)
			p := s.plan(t)
			if got := summary(p); got != test.want {
				t.Errorf("got %q, want %q; kept %v", got, test.want, p.Keep)
			}
			if len(p.Unschedulable) == 0 && p.Cost.LowerBound > p.Cost.After {
				t.Errorf("the bound is above the plan: %+v", p.Cost)
			}
		})
	}
}

func TestPurchasesNeedConsent(t *testing.T) {
	runConsentCases(t, []consentCase{
		{"a silent pod gets amd64", "c2a", func(s *scene) {
			s.arm(2)
			s.want("web", 1, 1500)
		}},
		{"the pool names the architecture", "arm2a", func(s *scene) {
			s.arm(2)
			s.want("web", 1, 1500)
			s.Pools[0].ArchOnRequest = false
		}},
		{"the pod names it", "arm2a", func(s *scene) {
			s.arm(2)
			s.want("web", 1, 1500).NodeRules = requiring(model.LabelArch, "amd64", "arm64")
		}},
		{"one pod's consent is not another's", "arm2a c2a", func(s *scene) {
			s.arm(2)
			s.arm(4).Price = 2.1
			s.want("web", 1, 1500).NodeRules = requiring(model.LabelArch, "amd64", "arm64")
			s.want("api", 1, 1500)
		}},
		{"a silent pod waits rather than get another architecture", "?1", func(s *scene) {
			s.arm(16)
			s.want("web", 1, 12000)
		}},
		{"a silent pod gets no spot", "c2a", func(s *scene) {
			s.spot(2)
			s.want("web", 1, 1500)
		}},
		{"the pod names the capacity type", "spot2a", func(s *scene) {
			s.spot(2)
			s.want("web", 1, 1500).NodeRules = requiring(model.LabelCapacityType, "spot", "on-demand")
		}},
		{"to shun spot under a vendor's label is no consent", "c2a", func(s *scene) {
			s.spot(2)
			shuns := model.Selector{
				{Key: "eks.amazonaws.com/capacityType", Operator: model.NotIn, Values: []string{"SPOT"}},
				{Key: "cloud.google.com/gke-spot", Operator: model.DoesNotExist},
			}
			s.want("web", 1, 1500).NodeRules = []model.NodeRule{{Terms: []model.Selector{shuns}}}
		}},
		{"a preference that is relaxed opts into nothing that it was against", "c2a SoftRuleRelaxed", func(s *scene) {
			s.arm(2)
			s.spot(2)
			safe := slices.Concat(having(model.LabelArch, "amd64"), having(model.LabelCapacityType, "on-demand"), having("disk", "ssd"))
			s.want("web", 1, 1500).Preferences = []model.Preference{{Weight: 50, Selector: safe}}
		}},
		{"a preference against amd64 opts into the rest", "arm2a", func(s *scene) {
			s.arm(2)
			s.want("web", 1, 1500).Preferences = []model.Preference{{Weight: -50, Selector: having(model.LabelArch, "amd64")}}
		}},
		{"an accelerator is no way round a lack of consent", "?1", func(s *scene) {
			s.spot(16)
			s.bargain("gpu", 16).Resort = model.Accelerated
			s.want("web", 1, 12000)
		}},
		{"bare metal is not bought for its price", "c2a", func(s *scene) {
			s.bargain("metal", 2).Resort = model.Metal
			s.want("web", 1, 1500)
		}},
		{"but for a pod that nothing else holds, and before an accelerator", "metala", func(s *scene) {
			s.bargain("metal", 32).Resort = model.Metal
			s.bargain("gpu", 16).Resort = model.Accelerated
			s.want("web", 1, 12000)
		}},
		{"an accelerator is bought for the pod that uses it, and no more", "c2b gpua", func(s *scene) {
			gpu := s.bargain("gpu", 2)
			gpu.Resort = model.Accelerated
			gpu.Allocatable[model.GPU] = 1
			s.want("train", 1, 1500).Requests[model.GPU] = 1
			s.want("web", 1, 1500)
		}},
		{"a burstable type is not even a last resort", "?1", func(s *scene) {
			s.bargain("t", 16).Burstable = true
			s.want("web", 1, 12000)
		}},
		{"unless the pod names it", "ta", func(s *scene) {
			s.bargain("t", 2).Burstable = true
			s.want("web", 1, 1500).NodeRules = requiring(model.LabelInstanceType, "t", "c2")
		}},
	})
}

func TestSoftRulesShapePurchases(t *testing.T) {
	runConsentCases(t, []consentCase{
		{"a soft spread", "c2a c2b c2c", func(s *scene) { s.want("web", 3, 500).Spreads = softSpread("web", model.LabelZone) }},
		{"in a pool that opts out", "c2a", func(s *scene) {
			s.want("web", 3, 500).Spreads = softSpread("web", model.LabelZone)
			s.Pools[0].KeepsSoftRules = false
		}},
		{"a spread with targets", "c2b c2c", func(s *scene) {
			web := s.want("web", 4, 500)
			web.Spreads = softSpread("web", model.LabelZone)
			web.Spreads[0].Targets = map[string]int{"b": 3, "c": 1}
		}},
		{"preferred anti-affinity", "c2a c2b c2c", func(s *scene) { s.want("web", 3, 500).AntiAffinity = softRule("web", model.LabelHostname) }},
		{"preferred affinity", "c2c", func(s *scene) {
			s.running("db", 2000, s.offering(2, "c"))
			s.want("web", 1, 500).Affinity = softRule("db", model.LabelZone)
		}},
		{"preferred node affinity", "c2b", func(s *scene) {
			s.want("web", 1, 500).Preferences = []model.Preference{{Weight: 1, Selector: having(model.LabelZone, "b")}}
		}},
		{"a negative weight", "c2c", func(s *scene) {
			s.want("web", 1, 500).Preferences = []model.Preference{{Weight: -50, Selector: having(model.LabelZone, "a", "b")}}
		}},
		{"the lighter of two rules is relaxed", "c2c SoftRuleRelaxed", func(s *scene) {
			s.want("web", 1, 500).Preferences = []model.Preference{
				{Weight: 10, Selector: having(model.LabelZone, "b")}, {Weight: 90, Selector: having(model.LabelZone, "c")},
			}
		}},
		{"a spread outweighs a lighter preference", "c2a c2b c2c SoftRuleRelaxed", func(s *scene) {
			web := s.want("web", 3, 500)
			web.Spreads = softSpread("web", model.LabelZone)
			web.Preferences = []model.Preference{{Weight: 1, Selector: having(model.LabelZone, "b")}}
		}},
		{"and gives way to a heavier one", "c2b SoftRuleRelaxed", func(s *scene) {
			web := s.want("web", 3, 500)
			web.Spreads = softSpread("web", model.LabelZone)
			web.Spreads[0].Weight = 10
			web.Preferences = []model.Preference{{Weight: 90, Selector: having(model.LabelZone, "b")}}
		}},
		{"a rule that cannot be kept costs no lighter one", "c2b SoftRuleRelaxed", func(s *scene) {
			s.want("web", 1, 500).Preferences = []model.Preference{
				{Weight: 10, Selector: having(model.LabelZone, "b")}, {Weight: 90, Selector: having(model.LabelZone, "nowhere")},
			}
		}},
		{"no pod waits for a soft rule at a limit", "c2a SoftRuleRelaxed", func(s *scene) {
			s.want("web", 3, 500).AntiAffinity = softRule("web", model.LabelHostname)
			s.Pools[0].Limits.Nodes = new(1)
		}},
		{"a machine that holds the memory limit", "c4a", func(s *scene) { s.want("web", 1, 500).MemoryLimit = 12 * gibibyte }},
		{"a limit that no machine holds", "c2a MemoryOvercommitted SoftRuleRelaxed", func(s *scene) { s.want("web", 1, 500).MemoryLimit = 99 * gibibyte }},
		{"pods without requests", "c4a MissingRequests", func(s *scene) { s.want("web", 40, 0).Assumed = model.Resources{model.CPU: 100} }},
		{"a stand-in keeps no pod waiting", "c8a MissingRequests", func(s *scene) {
			s.want("web", 1, 8000).Assumed = model.Resources{model.CPU: 100, model.Memory: 1}
		}},
	})
}

func TestMovesLeaveNothingWorseOff(t *testing.T) {
	inThreeZones := func(s *scene) *model.Shape {
		return s.running("web", 500, s.offering(2, "a"), s.offering(2, "b"), s.offering(2, "c"))
	}
	runConsentCases(t, []consentCase{
		{"amd64 stays amd64", "", func(s *scene) {
			s.arm(2)
			s.running("web", 1500, s.offering(2, "a"))
		}},
		{"even where an arm64 node has room", "", func(s *scene) {
			s.running("api", 500, s.arm(8))
			s.running("web", 1500, s.offering(2, "a"))
		}},
		{"arm64 stays arm64", "arm2a -1", func(s *scene) {
			s.arm(2)
			s.bargain("cheapest", 2).Price = 0.1
			s.running("web", 1500, s.arm(8))
		}},
		{"and no pod is evicted while a foreign arm64 node could draw it", "", func(s *scene) {
			s.run("foreign", s.arm(8)).Pool = ""
			s.running("web", 1500, s.offering(8, "a"))
		}},
		{"nor is a pod moved into a pool that happens to have only another architecture", "", func(s *scene) {
			s.arm(2)
			s.running("web", 1500, s.offering(2, "a"))
			s.Pools[0].ArchOnRequest = false
		}},
		{"a workload in two zones can shrink in either", "c2b -1", func(s *scene) { s.running("web", 500, s.offering(2, "a"), s.offering(8, "b")) }},
		{"on-demand stays on-demand", "", func(s *scene) {
			s.spot(2)
			s.running("web", 1500, s.offering(2, "a"))
		}},
		{"a pod on spot may stay on spot", "spot2a -1", func(s *scene) {
			s.spot(2)
			s.running("web", 1500, s.spot(8))
		}},
		{"a soft spread keeps its zones", "", func(s *scene) { inThreeZones(s).Spreads = softSpread("web", model.LabelZone) }},
		{"preferred anti-affinity keeps its nodes", "", func(s *scene) { inThreeZones(s).AntiAffinity = softRule("web", model.LabelHostname) }},
		{"a workload with no rules keeps two zones", "-1", func(s *scene) { inThreeZones(s) }},
		{"or two nodes", "", func(s *scene) { s.running("web", 500, s.offering(2, "a"), s.offering(2, "a")) }},
		{"unless the pool opts out", "-2", func(s *scene) {
			inThreeZones(s)
			s.Pools[0].KeepsApart = false
		}},
		{"a node preference that is met stays met", "c2b -1", func(s *scene) {
			s.bargain("cheapest", 2)
			s.running("web", 500, s.offering(8, "b")).Preferences = []model.Preference{{Weight: 1, Selector: having(model.LabelZone, "b")}}
		}},
		{"a memory limit that is held stays held", "c4a -1", func(s *scene) { s.running("web", 500, s.offering(8, "a")).MemoryLimit = 12 * gibibyte }},
		{"pods without requests take room", "c4a -1 MissingRequests", func(s *scene) {
			s.want("web", 30, 0).Assumed = model.Resources{model.CPU: 100}
			s.run("n", s.offering(8, "a")).Pods = s.take(30)
		}},
		{"no saving is sought on bare metal", "", func(s *scene) {
			s.bargain("metal", 2).Resort = model.Metal
			s.running("web", 1500, s.offering(2, "a"))
		}},
	})
}

func TestAKeptNodeNamesTheHarmThatWasAvoided(t *testing.T) {
	for want, build := range map[model.Reason]func(s *scene){
		model.WorkloadGathered: func(s *scene) { s.running("web", 500, s.offering(2, "a"), s.offering(2, "a")) },
		model.SoftRuleWorsened: func(s *scene) {
			s.running("web", 500, s.offering(2, "a"), s.offering(2, "b"), s.offering(2, "c")).Spreads = softSpread("web", model.LabelZone)
		},
		model.NotAgreed: func(s *scene) {
			s.running("api", 500, s.spot(2))
			s.running("web", 1500, s.offering(2, "a")).Requests[model.Memory] = 1
			s.Nodes[0].Pods[0].Shape.NodeRules = requiring(model.LabelCapacityType, "spot")
		},
	} {
		s := carefulScene()
		build(s)
		p := s.plan(t)
		if !slices.ContainsFunc(p.Keep, func(k model.Keep) bool {
			return slices.ContainsFunc(k.Blockers, func(b model.Blocker) bool { return b.Reason == want })
		}) {
			t.Errorf("no node is kept for %s: %+v", want, p.Keep)
		}
	}
}

func TestAKeptNodeNamesTheMemoryLimitThatRulesOutACheaperMachine(t *testing.T) {
	s := carefulScene()
	s.running("web", 500, s.offering(8, "a")).MemoryLimit = 30 * gibibyte
	if keep := s.plan(t).Keep; len(keep) != 1 || !strings.Contains(keep[0].Blockers[0].Detail, "limit of 30 GiB") {
		t.Errorf("kept: %+v", keep)
	}
}

func TestADriftedNodeNamesTheSoftRuleThatKeepsIt(t *testing.T) {
	s := carefulScene()
	s.running("web", 500, s.offering(8, "a")).MemoryLimit = 12 * gibibyte
	s.Nodes[0].Due = model.Drifted
	s.Offerings = []*model.Offering{s.offering(2, "a")}
	namesOptOut := func(b model.Blocker) bool { return strings.Contains(b.Remedy, "placement.softRules") }
	if keep := s.plan(t).Keep; len(keep) != 1 || !slices.ContainsFunc(keep[0].Blockers, namesOptOut) {
		t.Errorf("kept: %+v", keep)
	}
}

func TestAPodThatIsRefusedAnAcceleratorIsToldWhatToAgreeTo(t *testing.T) {
	s := carefulScene()
	s.spot(16)
	s.bargain("gpu", 16).Resort = model.Accelerated
	s.want("web", 1, 12000)
	if refused := s.plan(t).Unschedulable; len(refused) != 1 || !strings.Contains(refused[0].Remedy, model.LabelCapacityType) {
		t.Errorf("refused: %+v", refused)
	}
}

func TestAPodThatOnlyStandInsKeepOutIsToldSo(t *testing.T) {
	for millicores, want := range map[int64]bool{0: true, 100: false} {
		s := carefulScene()
		s.Pools[0].Limits.Nodes = new(1)
		s.want("web", 90, millicores).Assumed = model.Resources{model.CPU: 100 - millicores}
		refused := s.plan(t).Unschedulable
		if len(refused) == 0 || strings.Contains(refused[0].Detail, "the scheduler may still start it") != want {
			t.Errorf("with a request of %dm, refused: %+v", millicores, refused)
		}
	}
}

func TestARemovalIsCheckedForHarmAgain(t *testing.T) {
	s := carefulScene()
	s.running("web", 500, s.offering(2, "a"), s.offering(2, "b"), s.offering(2, "c"))
	s.Nodes[0].State = model.Closing
	s.Nodes[0].Going = model.Underutilized
	if blockers := Recheck(s.Snapshot, []string{"web0"}); len(blockers) > 0 {
		t.Errorf("with two zones left: %v", blockers)
	}
	s.Nodes = s.Nodes[:2]
	if len(Recheck(s.Snapshot, []string{"web0"})) == 0 {
		t.Error("the removal goes on, though it would now gather the workload")
	}
}

func TestASteeredPodIsNotSentWhereItGathersItsWorkload(t *testing.T) {
	s := carefulScene()
	s.running("web", 500, s.offering(2, "a"), s.offering(2, "b"))
	s.run("roomy", s.offering(8, "c"))
	going := s.Nodes[0]
	going.State = model.Leaving
	going.Going = model.Underutilized
	drains := Drains{Nodes: []string{going.Name}, Steerable: map[string]bool{going.Pods[0].UID: true}}
	if leg, _ := NextSteering(s.Snapshot, drains); leg.Node != "roomy" {
		t.Errorf("the pod is sent to %q", leg.Node)
	}
	s.Nodes = s.Nodes[:2]
	if leg, homeless := NextSteering(s.Snapshot, drains); leg.Node != "web1" {
		t.Errorf("with no other room, a drain that has begun stops: %v", homeless)
	}
}

func TestAMoveDoesNotCountOnAPodThatIsStillOnItsWay(t *testing.T) {
	s := carefulScene()
	s.Destination = false
	s.running("web", 500, s.offering(2, "a"), s.offering(2, "c"), s.offering(2, "c"))
	s.Nodes[2].State = model.Closing
	s.Nodes[2].Going = model.Drifted
	s.Nodes[2].Pods[0].Nominated = "coming"
	s.run("coming", s.offering(2, "b")).State = model.Upcoming
	s.Nodes[1].Pinned = &model.Blocker{Reason: model.Paused}
	for _, place := range s.plan(t).Place {
		if place.Node == "web1" {
			t.Errorf("%s is moved into the zone of both other replicas", place.Pod)
		}
	}
}

func TestAMoveThatCouldGatherIsDelicate(t *testing.T) {
	for _, keepsApart := range []bool{true, false} {
		s := carefulScene()
		s.Destination = false
		s.Pools[0].KeepsApart = keepsApart
		s.running("web", 500, s.offering(8, "a"), s.offering(2, "b"))
		if p := s.plan(t); len(p.Remove) == 0 || p.Remove[0].Delicate != keepsApart {
			t.Errorf("where the pool keeps workloads apart: %t, the removals are %+v", keepsApart, p.Remove)
		}
	}
}

func TestAMoveWaitsForExpendablePodsThatWouldTakeItsRoom(t *testing.T) {
	const stays, goes = "?1", "c2a -1 ?1"
	// due has the first of some replicas replaced, while an expendable pod waits that would fit on the new machine.
	due := func(s *scene, reason model.Reason, zones ...string) *model.Shape {
		var on []*model.Offering
		for _, zone := range zones {
			on = append(on, s.offering(2, zone))
		}
		web := s.running("web", 1500, on...)
		s.Nodes[0].Due = reason
		s.want("filler", 1, 1000).Priority = -100
		return web
	}
	shunning := func(s *scene, reason model.Reason, zones ...string) {
		due(s, reason, zones...).AntiAffinity = softRule("web", model.LabelHostname)
	}
	withGrace := func(s *scene, elapsed time.Duration) {
		s.Destination = false
		s.Pools[0].Disruption.TerminationGracePeriod = new(time.Hour)
		s.Nodes[0].DueSince = s.Now.Add(-elapsed)
	}
	besideArm := func(s *scene) {
		s.running("zoo", 2000, s.arm(2)).Priority = -100
		s.Nodes[len(s.Nodes)-1].Pinned = &model.Blocker{Reason: model.Paused}
	}
	runConsentCases(t, []consentCase{
		{"drift waits for the sake of a soft rule", stays, func(s *scene) { shunning(s, model.Drifted, "a", "b") }},
		{"but not for a pod that is too large for the replacement", goes, func(s *scene) {
			shunning(s, model.Drifted, "a", "b")
			s.Pending[0].Shape.Requests[model.CPU] = 3000
		}},
		{"nor for a replica that has no other to shun", goes, func(s *scene) { shunning(s, model.Drifted, "a") }},
		{"it waits lest a workload be gathered", stays, func(s *scene) { due(s, model.Drifted, "a", "b") }},
		{"unless the pool allows that", goes, func(s *scene) {
			due(s, model.Drifted, "a", "b")
			s.Pools[0].KeepsApart = false
		}},
		{"a saving waits too", stays, func(s *scene) {
			due(s, "", "a", "b")
			s.Nodes[0].Price = 10
		}},
		{"a retired node does not wait", goes, func(s *scene) { shunning(s, model.Retired, "a", "b") }},
		{"a hard lifetime waits out its grace", stays, func(s *scene) {
			shunning(s, model.Expired, "a", "b")
			withGrace(s, time.Minute)
		}},
		{"and no longer", goes, func(s *scene) {
			shunning(s, model.Expired, "a", "b")
			withGrace(s, time.Hour)
		}},
		{"even an order waits while the pod could preempt its way to another architecture", stays, func(s *scene) {
			due(s, model.Retired, "a")
			besideArm(s)
		}},
	})
}

func TestAMoveTakesNoRoomThatIsLeftOverFromAPreemption(t *testing.T) {
	s := carefulScene()
	s.running("filler", 7500, s.offering(8, "a")).Priority = -100
	s.running("web", 1500, s.offering(2, "a"))
	s.Nodes[1].Due = model.Drifted
	s.want("api", 1, 1000)
	if p := s.plan(t); summary(p) != "c2b -1" {
		t.Errorf("got %q, with the placements %v", summary(p), p.Place)
	}
}

func TestADrainThatNeedsFreeRoomStopsOnceExpendablePodsHaveIt(t *testing.T) {
	for _, needs := range []bool{true, false} {
		s := carefulScene()
		s.running("web", 1500, s.offering(2, "a"))
		s.running("filler", 1500, s.offering(2, "b")).Priority = -100
		going := s.Nodes[0]
		going.State = model.Closing
		going.Going = model.Drifted
		going.NeedsFreeRoom = needs
		if blockers := Recheck(s.Snapshot, []string{going.Name}); len(blockers) > 0 != needs {
			t.Errorf("where the move needs free room: %t, the check finds %v", needs, blockers)
		}
		going.State = model.Leaving
		if _, homeless := NextSteering(s.Snapshot, Drains{Nodes: []string{going.Name}}); len(homeless) > 0 != needs {
			t.Errorf("where the move needs free room: %t, the pods without room are %v", needs, homeless)
		}
	}
}

func TestASoftRuleKeepsADueNodeUntilItsGraceIsOver(t *testing.T) {
	for elapsed, removals := range map[time.Duration]int{time.Minute: 0, time.Hour: 1} {
		s := carefulScene()
		s.Destination = false
		s.Pools[0].Disruption.TerminationGracePeriod = new(time.Hour)
		s.running("web", 500, s.offering(8, "a")).MemoryLimit = 12 * gibibyte
		s.Nodes[0].Due = model.Drifted
		s.Nodes[0].DueSince = s.Now.Add(-elapsed)
		s.Offerings = []*model.Offering{s.offering(2, "a")}
		if p := s.plan(t); len(p.Remove) != removals {
			t.Errorf("after %v, the removals are %+v", elapsed, p.Remove)
		}
	}
}

func TestSoftRulesGetWhatIsLeftUnderALimit(t *testing.T) {
	s := carefulScene()
	s.Pools[0].Limits.Nodes = new(4)
	s.arm(2)
	s.spot(2)
	s.want("web", 3, 600).AntiAffinity = softRule("web", model.LabelHostname)
	s.want("graviton", 1, 500).NodeRules = requiring(model.LabelArch, "arm64")
	s.want("thrifty", 1, 500).NodeRules = requiring(model.LabelCapacityType, "spot")
	if p := s.plan(t); len(p.Launch) != 4 || len(p.Unschedulable) > 0 {
		t.Errorf("got %q", summary(p))
	}
}

func TestARefusalAsksForNoMoreConsentThanItNeeds(t *testing.T) {
	s := carefulScene()
	s.arm(16)
	both := s.spot(16)
	both.Labels[model.LabelArch] = "arm64"
	both.Price = 1
	s.want("web", 1, 12000)
	if refused := s.plan(t).Unschedulable; len(refused) != 1 || !strings.HasPrefix(refused[0].Detail, "only arm64 machines") {
		t.Errorf("refused: %+v", refused)
	}
}

func TestTheBoundBuysNothingUnagreed(t *testing.T) {
	s := carefulScene()
	s.arm(8)
	s.spot(8)
	s.bargain("t", 8).Burstable = true
	s.want("web", 16, 1000)
	if cost := s.plan(t).Cost; cost.LowerBound < 0.99*cost.After {
		t.Errorf("%+v, where the plan is the best there is", cost)
	}
}

// spotScene sells one size of spot machine in sixty markets, each a little dearer than the last.
func spotScene(pods int) *scene {
	s := newScene()
	s.pool("main").MarketPercent = 15
	for i := range 20 {
		for j, zone := range sceneZones {
			o := s.sell("main", 4, zone, 1+float64(3*i+j)/150)
			o.InstanceType = fmt.Sprint("type", i)
			o.CapacityType = model.Spot
		}
	}
	s.want("web", pods, 4000)
	return s
}

func TestSpotIsSpread(t *testing.T) {
	for _, test := range []struct {
		name, warning string
		pods, markets int
		change        func(s *scene)
	}{
		{"below ten nodes", "", 9, 1, func(*scene) {}},
		{"from ten nodes", "", 10, 10, func(*scene) {}},
		{"in few more markets than it takes", "", 100, 8, func(*scene) {}},
		{"with the cap off", "", 100, 1, func(s *scene) { s.Pools[0].MarketPercent = 100 }},
		{"with too few markets", string(model.SpotConcentrated), 30, 2, func(s *scene) { s.Offerings = s.Offerings[:2] }},
	} {
		s := spotScene(test.pods)
		test.change(s)
		p := s.plan(t)
		markets := slices.Compact(strings.Fields(bought(p)))
		warning := ""
		for _, w := range p.Warnings {
			warning = string(w.Reason)
		}
		if len(p.Launch) != test.pods || len(markets) != test.markets || warning != test.warning {
			t.Errorf("%s: %d launches in %v, with the warnings %v", test.name, len(p.Launch), markets, p.Warnings)
		}
	}
}

func TestAlternatives(t *testing.T) {
	for _, test := range []struct {
		name   string
		want   int
		change func(s *scene)
	}{
		{"dozens", mostAlternatives, func(*scene) {}},
		{"in a pool with limits", mostAlternatives, func(s *scene) { s.Pools[0].Limits.Resources = model.Resources{model.CPU: 4000} }},
		{"none beyond the price band", 2, func(s *scene) {
			for _, o := range s.Offerings[3:] {
				o.Price += priceBand
			}
		}},
		{"none that would pass a limit", 2, func(s *scene) {
			s.Pools[0].Limits.Resources = model.Resources{model.CPU: 7000}
			for _, o := range s.Offerings[3:] {
				o.Allocatable[model.CPU] = 8000
			}
		}},
		{"on demand as the last, at any price", mostAlternatives + 1, func(s *scene) { s.sell("main", 4, "a", 9) }},
	} {
		s := spotScene(1)
		test.change(s)
		list := s.plan(t).Launch[0].Alternatives
		if len(list) != test.want || !slices.IsSortedFunc(list, func(a, b model.Alternative) int { return int(1000 * (a.Price - b.Price)) }) {
			t.Errorf("%s: got %d alternatives, want %d in order of price: %v", test.name, len(list), test.want, list)
		}
	}
}

// wary gives a random scene the defaults, a catalog of mixed risks, and more soft rules.
func wary(s *scene, seed uint64) *scene {
	r := rand.New(rand.NewPCG(seed, 10))
	one := func(in int) bool { return r.IntN(in) == 0 }
	for _, pool := range s.Pools {
		withDefaults(pool)
		pool.ArchOnRequest = !one(4)
		pool.KeepsArch = pool.ArchOnRequest || seed%2 == 0
		pool.SpotOnRequest = !one(2)
		pool.KeepsSoftRules = !one(8)
	}
	for _, o := range s.Offerings {
		o.Labels[model.LabelArch] = []string{"amd64", "amd64", "arm64"}[r.IntN(3)]
		o.Resort = model.Resort(r.IntN(12) / 5)
		o.Burstable = one(12)
	}
	pods := slices.Clone(s.Pending)
	for _, n := range s.Nodes {
		n.Labels[model.LabelArch] = []string{"amd64", "amd64", "arm64"}[r.IntN(3)]
		pods = append(pods, n.Pods...)
	}
	seen := map[*model.Shape]bool{}
	for _, pod := range pods {
		shape := pod.Shape
		if seen[shape] || shape.Daemon {
			continue
		}
		seen[shape] = true
		key := []string{model.LabelZone, model.LabelHostname}[r.IntN(2)]
		switch app := shape.Labels["app"]; r.IntN(8) {
		case 0:
			shape.Spreads = append(shape.Spreads, softSpread(app, key)...)
		case 1:
			shape.AntiAffinity = append(shape.AntiAffinity, softRule(app, key)...)
		case 2:
			shape.Preferences = []model.Preference{{Weight: int32(r.IntN(3)*40 - 30), Selector: having(model.LabelZone, "b")}}
		case 3:
			shape.MemoryLimit = 12 * gibibyte
		case 4:
			shape.Assumed = model.Resources{model.CPU: 100, model.Memory: 200 << 20}
		case 5:
			shape.NodeRules = append(shape.NodeRules, requiring(model.LabelArch, "amd64", "arm64")...)
		}
	}
	return s
}

func TestRandomPlansWithTheDefaultsPassTheVerifier(t *testing.T) {
	for name, draw := range map[string]func(uint64) *scene{"growing": randomScene, "worn": wornScene} {
		acting := 0
		for seed := range uint64(randomScenes) {
			s := wary(draw(seed), seed)
			p := Make(s.Snapshot)
			if err := verify.Plan(s.Snapshot, p); err != nil {
				t.Errorf("%s, seed %d: %v", name, seed, err)
			}
			if seed%8 == 0 && !reflect.DeepEqual(p, Make(wary(draw(seed), seed).Snapshot)) {
				t.Errorf("%s, seed %d: a second run gave another plan", name, seed)
			}
			acting += min(len(p.Launch)+len(p.Remove), 1)
		}
		if acting < randomScenes/2 {
			t.Errorf("%s: only %d plans do anything", name, acting)
		}
	}
}
