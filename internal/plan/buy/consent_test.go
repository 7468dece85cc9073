package buy_test

import (
	"slices"
	"testing"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/plantest"
)

type consentCase struct {
	name, want string
	build      func(s *plantest.Scene)
}

func runConsentCases(t *testing.T, cases []consentCase) {
	t.Helper()
	for _, test := range cases {
		t.Run(test.name, func(t *testing.T) {
			s := plantest.CarefulScene()
			test.build(s)
			p := s.Plan(t)
			if got := plantest.Summary(p); got != test.want {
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
		{"a silent pod gets amd64", "c2a", func(s *plantest.Scene) {
			s.Arm(2)
			s.Want("web", 1, 1500)
		}},
		{"the pool names the architecture", "arm2a", func(s *plantest.Scene) {
			s.Arm(2)
			s.Want("web", 1, 1500)
			s.Pools[0].ArchOnRequest = false
		}},
		{"the pod names it", "arm2a", func(s *plantest.Scene) {
			s.Arm(2)
			s.Want("web", 1, 1500).NodeRules = plantest.Requiring(model.LabelArch, "amd64", "arm64")
		}},
		{"one pod's consent is not another's", "arm2a c2a", func(s *plantest.Scene) {
			s.Arm(2)
			s.Arm(4).Price = 2.1
			s.Want("web", 1, 1500).NodeRules = plantest.Requiring(model.LabelArch, "amd64", "arm64")
			s.Want("api", 1, 1500)
		}},
		{"a silent pod waits rather than get another architecture", "?1", func(s *plantest.Scene) {
			s.Arm(16)
			s.Want("web", 1, 12000)
		}},
		{"a silent pod gets no spot", "c2a", func(s *plantest.Scene) {
			s.Spot(2)
			s.Want("web", 1, 1500)
		}},
		{"the pod names the capacity type", "spot2a", func(s *plantest.Scene) {
			s.Spot(2)
			s.Want("web", 1, 1500).NodeRules = plantest.Requiring(model.LabelCapacityType, "spot", "on-demand")
		}},
		{"to shun spot under a vendor's label is no consent", "c2a", func(s *plantest.Scene) {
			s.Spot(2)
			shuns := model.Selector{
				{Key: "eks.amazonaws.com/capacityType", Operator: model.NotIn, Values: []string{"SPOT"}},
				{Key: "cloud.google.com/gke-spot", Operator: model.DoesNotExist},
			}
			s.Want("web", 1, 1500).NodeRules = []model.NodeRule{{Terms: []model.Selector{shuns}}}
		}},
		{"a preference that is relaxed opts into nothing that it was against", "c2a SoftRuleRelaxed", func(s *plantest.Scene) {
			s.Arm(2)
			s.Spot(2)
			safe := slices.Concat(plantest.Having(model.LabelArch, "amd64"), plantest.Having(model.LabelCapacityType, "on-demand"), plantest.Having("disk", "ssd"))
			s.Want("web", 1, 1500).Preferences = []model.Preference{{Weight: 50, Selector: safe}}
		}},
		{"a preference against amd64 opts into the rest", "arm2a", func(s *plantest.Scene) {
			s.Arm(2)
			s.Want("web", 1, 1500).Preferences = []model.Preference{{Weight: -50, Selector: plantest.Having(model.LabelArch, "amd64")}}
		}},
		{"an accelerator is no way round a lack of consent", "?1", func(s *plantest.Scene) {
			s.Spot(16)
			s.Bargain("gpu", 16).Resort = model.Accelerated
			s.Want("web", 1, 12000)
		}},
		{"bare metal is not bought for its price", "c2a", func(s *plantest.Scene) {
			s.Bargain("metal", 2).Resort = model.Metal
			s.Want("web", 1, 1500)
		}},
		{"but for a pod that nothing else holds, and before an accelerator", "metala", func(s *plantest.Scene) {
			s.Bargain("metal", 32).Resort = model.Metal
			s.Bargain("gpu", 16).Resort = model.Accelerated
			s.Want("web", 1, 12000)
		}},
		{"an accelerator is bought for the pod that uses it, and no more", "c2b gpua", func(s *plantest.Scene) {
			gpu := s.Bargain("gpu", 2)
			gpu.Resort = model.Accelerated
			gpu.Allocatable[model.GPU] = 1
			s.Want("train", 1, 1500).Requests[model.GPU] = 1
			s.Want("web", 1, 1500)
		}},
		{"also when a pool that lets it compete has none left", "gpua", func(s *plantest.Scene) {
			gpu := s.Bargain("gpu", 2)
			gpu.Resort = model.Accelerated
			gpu.Allocatable[model.GPU] = 1
			competing := s.Bargain("competing", 2)
			competing.Allocatable[model.GPU] = 1
			competing.Available = new(0)
			s.Want("train", 1, 1500).Requests[model.GPU] = 1
		}},
		{"a burstable type is not even a last resort", "?1", func(s *plantest.Scene) {
			s.Bargain("t", 16).Burstable = true
			s.Want("web", 1, 12000)
		}},
		{"unless the pod names it", "ta", func(s *plantest.Scene) {
			s.Bargain("t", 2).Burstable = true
			s.Want("web", 1, 1500).NodeRules = plantest.Requiring(model.LabelInstanceType, "t", "c2")
		}},
	})
}

func TestSoftRulesShapePurchases(t *testing.T) {
	runConsentCases(t, []consentCase{
		{"a soft spread", "c2a c2b c2c", func(s *plantest.Scene) { s.Want("web", 3, 500).Spreads = plantest.SoftSpread("web", model.LabelZone) }},
		{"in a pool that opts out", "c2a ServiceOnOneNode", func(s *plantest.Scene) {
			s.Want("web", 3, 500).Spreads = plantest.SoftSpread("web", model.LabelZone)
			s.Pools[0].KeepsSoftRules = false
		}},
		{"a spread with targets", "c2b c2c", func(s *plantest.Scene) {
			web := s.Want("web", 4, 500)
			web.Spreads = plantest.SoftSpread("web", model.LabelZone)
			web.Spreads[0].Targets = map[string]int{"b": 3, "c": 1}
		}},
		{"preferred anti-affinity", "c2a c2b c2c", func(s *plantest.Scene) {
			s.Want("web", 3, 500).AntiAffinity = plantest.SoftRule("web", model.LabelHostname)
		}},
		{"preferred affinity", "c2c", func(s *plantest.Scene) {
			s.Running("db", 2000, s.Offering(2, "c"))
			s.Want("web", 1, 500).Affinity = plantest.SoftRule("db", model.LabelZone)
		}},
		{"preferred node affinity", "c2b", func(s *plantest.Scene) {
			s.Want("web", 1, 500).Preferences = []model.Preference{{Weight: 1, Selector: plantest.Having(model.LabelZone, "b")}}
		}},
		{"a negative weight", "c2c", func(s *plantest.Scene) {
			s.Want("web", 1, 500).Preferences = []model.Preference{{Weight: -50, Selector: plantest.Having(model.LabelZone, "a", "b")}}
		}},
		{"the lighter of two rules is relaxed", "c2c SoftRuleRelaxed", func(s *plantest.Scene) {
			s.Want("web", 1, 500).Preferences = []model.Preference{
				{Weight: 10, Selector: plantest.Having(model.LabelZone, "b")}, {Weight: 90, Selector: plantest.Having(model.LabelZone, "c")},
			}
		}},
		{"a spread outweighs a lighter preference", "c2a c2b c2c SoftRuleRelaxed", func(s *plantest.Scene) {
			web := s.Want("web", 3, 500)
			web.Spreads = plantest.SoftSpread("web", model.LabelZone)
			web.Preferences = []model.Preference{{Weight: 1, Selector: plantest.Having(model.LabelZone, "b")}}
		}},
		{"and gives way to a heavier one", "c2b ServiceOnOneNode SoftRuleRelaxed", func(s *plantest.Scene) {
			web := s.Want("web", 3, 500)
			web.Spreads = plantest.SoftSpread("web", model.LabelZone)
			web.Spreads[0].Weight = 10
			web.Preferences = []model.Preference{{Weight: 90, Selector: plantest.Having(model.LabelZone, "b")}}
		}},
		{"a rule that cannot be kept costs no lighter one", "c2b SoftRuleRelaxed", func(s *plantest.Scene) {
			s.Want("web", 1, 500).Preferences = []model.Preference{
				{Weight: 10, Selector: plantest.Having(model.LabelZone, "b")}, {Weight: 90, Selector: plantest.Having(model.LabelZone, "nowhere")},
			}
		}},
		{"no pod waits for a soft rule at a limit", "c2a ServiceOnOneNode SoftRuleRelaxed", func(s *plantest.Scene) {
			s.Want("web", 3, 500).AntiAffinity = plantest.SoftRule("web", model.LabelHostname)
			s.Pools[0].Limits.Nodes = new(1)
		}},
		{"a machine that holds the memory limit", "c4a", func(s *plantest.Scene) { s.Want("web", 1, 500).MemoryLimit = 12 * plantest.GiB }},
		{"a limit that no machine holds", "c2a MemoryOvercommitted SoftRuleRelaxed", func(s *plantest.Scene) { s.Want("web", 1, 500).MemoryLimit = 99 * plantest.GiB }},
		{"pods without requests", "c4a MissingRequests ServiceOnOneNode", func(s *plantest.Scene) { s.Want("web", 40, 0).Assumed = model.Resources{model.CPU: 100} }},
		{"a stand-in keeps no pod waiting", "c8a MissingRequests", func(s *plantest.Scene) {
			s.Want("web", 1, 8000).Assumed = model.Resources{model.CPU: 100, model.Memory: 1}
		}},
	})
}

func TestSoftRulesGetWhatIsLeftUnderALimit(t *testing.T) {
	s := plantest.CarefulScene()
	s.Pools[0].Limits.Nodes = new(4)
	s.Arm(2)
	s.Spot(2)
	s.Want("web", 3, 600).AntiAffinity = plantest.SoftRule("web", model.LabelHostname)
	s.Want("graviton", 1, 500).NodeRules = plantest.Requiring(model.LabelArch, "arm64")
	s.Want("thrifty", 1, 500).NodeRules = plantest.Requiring(model.LabelCapacityType, "spot")
	if p := s.Plan(t); len(p.Launch) != 4 || len(p.Unschedulable) > 0 {
		t.Errorf("got %q", plantest.Summary(p))
	}
}
