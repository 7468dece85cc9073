package market

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/model"
)

func supplyOf(t *testing.T, spec string, types ...cloud.MachineType) model.Supply {
	in := input(t, spec)
	in.Types["general"] = types
	return New(in).Supply(time.Time{})
}

func TestAPoolWithholdsWhatItDoesNotName(t *testing.T) {
	amd := catalog[0]
	arm := catalog[1]
	spot := machineType("z", "amd64", "2", "4Gi", 1)
	spot.Offerings = []cloud.Offering{{Zone: "a", CapacityType: cloud.Spot, Price: 0.3}}
	all := []cloud.MachineType{amd, arm, spot}
	for name, c := range map[string]struct {
		spec       string
		types      []cloud.MachineType
		arch, spot bool
	}{
		"nothing named":      {"", all, true, true},
		"the architecture":   {"requirements: [{key: kubernetes.io/arch, operator: Exists}]", all, false, true},
		"the capacity type":  {"requirements: [{key: karpenter.sh/capacity-type, operator: Exists}]", all, true, false},
		"only arm64 is sold": {"", []cloud.MachineType{arm}, false, true},
		"only spot is sold":  {"", []cloud.MachineType{spot}, true, false},
	} {
		if pool := supplyOf(t, c.spec, c.types...).Pools[0]; pool.ArchOnRequest != c.arch || pool.SpotOnRequest != c.spot {
			t.Errorf("%s: the architecture is on request: %t, and spot: %t", name, pool.ArchOnRequest, pool.SpotOnRequest)
		}
	}
}

func TestPlacementIsCarefulUnlessThePoolOptsOut(t *testing.T) {
	const optOut = "placement: {softRules: Ignore, gathering: Allow, specialTypes: Compete}, spot: {maxMarketPercent: 100}"
	pool := supplyOf(t, "", catalog...).Pools[0]
	if !pool.KeepsSoftRules || !pool.KeepsApart || pool.MarketPercent != 15 {
		t.Errorf("by default: %+v", pool)
	}
	pool = supplyOf(t, optOut, catalog...).Pools[0]
	if pool.KeepsSoftRules || pool.KeepsApart || pool.MarketPercent != 100 {
		t.Errorf("opted out: %+v", pool)
	}
	equal(t, Hash(poolOf(t, optOut)), Hash(poolOf(t, "")))
}

func TestSpecialTypesAreMarked(t *testing.T) {
	type marks struct {
		Resort    model.Resort
		Burstable bool
	}
	var types []cloud.MachineType
	for _, name := range []string{"m6i.large", "m6i.metal", "t3a.large", "trn1.2xlarge", "Standard_B2s", "e2-small", "e2-standard-2"} {
		types = append(types, machineType(name, "amd64", "2", "8Gi", 1))
	}
	types[3].Allocatable["aws.amazon.com/neuron"] = resource.MustParse("1")
	for spec, want := range map[string]map[string]marks{
		"": {
			"m6i.metal": {Resort: model.Metal}, "trn1.2xlarge": {Resort: model.Accelerated},
			"t3a.large": {Burstable: true}, "Standard_B2s": {Burstable: true}, "e2-small": {Burstable: true},
		},
		"requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [t3a.large, m6i.large]}]": {},
		"placement: {specialTypes: Compete}": {},
	} {
		got := map[string]marks{}
		for _, o := range supplyOf(t, spec, types...).Offerings {
			if o.Resort != model.Ordinary || o.Burstable {
				got[o.InstanceType] = marks{o.Resort, o.Burstable}
			}
		}
		equal(t, got, want)
	}
}
