package buy_test

import (
	"slices"
	"testing"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/plantest"
)

func TestPurchasesNeedConsent(t *testing.T) {
	plantest.RunCareful(t, []plantest.Case{
		{Name: "a silent pod gets amd64", Want: "c2a", Build: func(s *plantest.Scene) {
			s.Arm(2)
			s.Want("web", 1, 1500)
		}},
		{Name: "the pool names the architecture", Want: "arm2a", Build: func(s *plantest.Scene) {
			s.Arm(2)
			s.Want("web", 1, 1500)
			s.Pools[0].ArchOnRequest = false
		}},
		{Name: "the pod names it", Want: "arm2a", Build: func(s *plantest.Scene) {
			s.Arm(2)
			s.Want("web", 1, 1500).NodeRules = plantest.Requiring(model.LabelArch, "amd64", "arm64")
		}},
		{Name: "one pod's consent is not another's", Want: "arm2a c2a", Build: func(s *plantest.Scene) {
			s.Arm(2)
			s.Arm(4).Price = 2.1
			s.Want("web", 1, 1500).NodeRules = plantest.Requiring(model.LabelArch, "amd64", "arm64")
			s.Want("api", 1, 1500)
		}},
		{Name: "a silent pod waits rather than get another architecture", Want: "?1", Build: func(s *plantest.Scene) {
			s.Arm(16)
			s.Want("web", 1, 12000)
		}},
		{Name: "a silent pod gets no spot", Want: "c2a", Build: func(s *plantest.Scene) {
			s.Spot(2)
			s.Want("web", 1, 1500)
		}},
		{Name: "the pod names the capacity type", Want: "spot2a", Build: func(s *plantest.Scene) {
			s.Spot(2)
			s.Want("web", 1, 1500).NodeRules = plantest.Requiring(model.LabelCapacityType, "spot", "on-demand")
		}},
		{Name: "to shun spot under a vendor's label is no consent", Want: "c2a", Build: func(s *plantest.Scene) {
			s.Spot(2)
			shuns := model.Selector{
				{Key: "eks.amazonaws.com/capacityType", Operator: model.NotIn, Values: []string{"SPOT"}},
				{Key: "cloud.google.com/gke-spot", Operator: model.DoesNotExist},
			}
			s.Want("web", 1, 1500).NodeRules = []model.NodeRule{{Terms: []model.Selector{shuns}}}
		}},
		{Name: "a preference that is relaxed opts into nothing that it was against", Want: "c2a SoftRuleRelaxed", Build: func(s *plantest.Scene) {
			s.Arm(2)
			s.Spot(2)
			safe := slices.Concat(plantest.Having(model.LabelArch, "amd64"), plantest.Having(model.LabelCapacityType, "on-demand"), plantest.Having("disk", "ssd"))
			s.Want("web", 1, 1500).Preferences = []model.Preference{{Weight: 50, Selector: safe}}
		}},
		{Name: "a preference against amd64 opts into the rest", Want: "arm2a", Build: func(s *plantest.Scene) {
			s.Arm(2)
			s.Want("web", 1, 1500).Preferences = []model.Preference{{Weight: -50, Selector: plantest.Having(model.LabelArch, "amd64")}}
		}},
		{Name: "an accelerator is no way round a lack of consent", Want: "?1", Build: func(s *plantest.Scene) {
			s.Spot(16)
			s.Bargain("gpu", 16).Resort = model.Accelerated
			s.Want("web", 1, 12000)
		}},
		{Name: "bare metal is not bought for its price", Want: "c2a", Build: func(s *plantest.Scene) {
			s.Bargain("metal", 2).Resort = model.Metal
			s.Want("web", 1, 1500)
		}},
		{Name: "but for a pod that nothing else holds, and before an accelerator", Want: "metala", Build: func(s *plantest.Scene) {
			s.Bargain("metal", 32).Resort = model.Metal
			s.Bargain("gpu", 16).Resort = model.Accelerated
			s.Want("web", 1, 12000)
		}},
		{Name: "an accelerator is bought for the pod that uses it, and no more", Want: "c2b gpua", Build: func(s *plantest.Scene) {
			gpu := s.Bargain("gpu", 2)
			gpu.Resort = model.Accelerated
			gpu.Allocatable[model.GPU] = 1
			s.Want("train", 1, 1500).Requests[model.GPU] = 1
			s.Want("web", 1, 1500)
		}},
		{Name: "also when a pool that lets it compete has none left", Want: "gpua", Build: func(s *plantest.Scene) {
			gpu := s.Bargain("gpu", 2)
			gpu.Resort = model.Accelerated
			gpu.Allocatable[model.GPU] = 1
			competing := s.Bargain("competing", 2)
			competing.Allocatable[model.GPU] = 1
			competing.Available = new(0)
			s.Want("train", 1, 1500).Requests[model.GPU] = 1
		}},
		{Name: "a burstable type is not even a last resort", Want: "?1", Build: func(s *plantest.Scene) {
			s.Bargain("t", 16).Burstable = true
			s.Want("web", 1, 12000)
		}},
		{Name: "unless the pod names it", Want: "ta", Build: func(s *plantest.Scene) {
			s.Bargain("t", 2).Burstable = true
			s.Want("web", 1, 1500).NodeRules = plantest.Requiring(model.LabelInstanceType, "t", "c2")
		}},
	})
}

func TestSoftRulesShapePurchases(t *testing.T) {
	plantest.RunCareful(t, []plantest.Case{
		{Name: "a soft spread", Want: "c2a c2b c2c", Build: func(s *plantest.Scene) { s.Want("web", 3, 500).Spreads = plantest.SoftSpread("web", model.LabelZone) }},
		{Name: "in a pool that opts out", Want: "c2a ServiceOnOneNode", Build: func(s *plantest.Scene) {
			s.Want("web", 3, 500).Spreads = plantest.SoftSpread("web", model.LabelZone)
			s.Pools[0].KeepsSoftRules = false
		}},
		{Name: "a spread with targets", Want: "c2b c2c", Build: func(s *plantest.Scene) {
			web := s.Want("web", 4, 500)
			web.Spreads = plantest.SoftSpread("web", model.LabelZone)
			web.Spreads[0].Targets = map[string]int{"b": 3, "c": 1}
		}},
		{Name: "preferred anti-affinity", Want: "c2a c2b c2c", Build: func(s *plantest.Scene) {
			s.Want("web", 3, 500).AntiAffinity = plantest.SoftRule("web", model.LabelHostname)
		}},
		{Name: "preferred affinity", Want: "c2c", Build: func(s *plantest.Scene) {
			s.Running("db", 2000, s.Offering(2, "c"))
			s.Want("web", 1, 500).Affinity = plantest.SoftRule("db", model.LabelZone)
		}},
		{Name: "preferred node affinity", Want: "c2b", Build: func(s *plantest.Scene) {
			s.Want("web", 1, 500).Preferences = []model.Preference{{Weight: 1, Selector: plantest.Having(model.LabelZone, "b")}}
		}},
		{Name: "a negative weight", Want: "c2c", Build: func(s *plantest.Scene) {
			s.Want("web", 1, 500).Preferences = []model.Preference{{Weight: -50, Selector: plantest.Having(model.LabelZone, "a", "b")}}
		}},
		{Name: "the lighter of two rules is relaxed", Want: "c2c SoftRuleRelaxed", Build: func(s *plantest.Scene) {
			s.Want("web", 1, 500).Preferences = []model.Preference{
				{Weight: 10, Selector: plantest.Having(model.LabelZone, "b")}, {Weight: 90, Selector: plantest.Having(model.LabelZone, "c")},
			}
		}},
		{Name: "a spread outweighs a lighter preference", Want: "c2a c2b c2c SoftRuleRelaxed", Build: func(s *plantest.Scene) {
			web := s.Want("web", 3, 500)
			web.Spreads = plantest.SoftSpread("web", model.LabelZone)
			web.Preferences = []model.Preference{{Weight: 1, Selector: plantest.Having(model.LabelZone, "b")}}
		}},
		{Name: "and gives way to a heavier one", Want: "c2b ServiceOnOneNode SoftRuleRelaxed", Build: func(s *plantest.Scene) {
			web := s.Want("web", 3, 500)
			web.Spreads = plantest.SoftSpread("web", model.LabelZone)
			web.Spreads[0].Weight = 10
			web.Preferences = []model.Preference{{Weight: 90, Selector: plantest.Having(model.LabelZone, "b")}}
		}},
		{Name: "a rule that cannot be kept costs no lighter one", Want: "c2b SoftRuleRelaxed", Build: func(s *plantest.Scene) {
			s.Want("web", 1, 500).Preferences = []model.Preference{
				{Weight: 10, Selector: plantest.Having(model.LabelZone, "b")}, {Weight: 90, Selector: plantest.Having(model.LabelZone, "nowhere")},
			}
		}},
		{Name: "no pod waits for a soft rule at a limit", Want: "c2a ServiceOnOneNode SoftRuleRelaxed", Build: func(s *plantest.Scene) {
			s.Want("web", 3, 500).AntiAffinity = plantest.SoftRule("web", model.LabelHostname)
			s.Pools[0].Limits.Nodes = new(1)
		}},
		{Name: "a machine that holds the memory limit", Want: "c4a", Build: func(s *plantest.Scene) { s.Want("web", 1, 500).MemoryLimit = 12 * plantest.GiB }},
		{Name: "a limit that no machine holds", Want: "c2a MemoryOvercommitted SoftRuleRelaxed", Build: func(s *plantest.Scene) { s.Want("web", 1, 500).MemoryLimit = 99 * plantest.GiB }},
		{Name: "pods without requests", Want: "c4a MissingRequests ServiceOnOneNode", Build: func(s *plantest.Scene) { s.Want("web", 40, 0).Assumed = model.Resources{model.CPU: 100} }},
		{Name: "a stand-in keeps no pod waiting", Want: "c8a MissingRequests", Build: func(s *plantest.Scene) {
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
