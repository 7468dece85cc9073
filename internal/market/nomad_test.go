package market

import (
	"strings"
	"testing"
)

func TestValidateNomad(t *testing.T) {
	for spec, want := range map[string]string{
		`nomad: {nodePool: gpu-1, reserved: {ports: "22, 80-90"}}`: "",
		`nomad: {nodePool: all}`:                                   "spec.nomad.nodePool",
		`nomad: {datacenter: "dc*"}`:                               "spec.nomad.datacenter",
		`nomad: {reserved: {ports: "22;80"}}`:                      "spec.nomad.reserved.ports",
		`nomad: {attributes: {attr.consul.version: "1"}}`:          "spec.nomad.attributes",
		`nomad: {}, taints: [{key: a, effect: NoSchedule}]`:        "Nomad has no taints",
	} {
		err := Validate(input(t, spec).Pools[0])
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", spec, err, want)
		}
	}
}

func TestOnlyWhatNomadClientsAreToldMakesThemDrift(t *testing.T) {
	before := Hash(input(t, `nomad: {class: a}`).Pools[0])
	for spec, drifts := range map[string]bool{
		`nomad: {class: a, purge: true, mhzPerCore: 3000}`: false,
		`nomad: {class: a, meta: {rack: r1}}`:              true,
		`nomad: {class: b}`:                                true,
	} {
		if got := Hash(input(t, spec).Pools[0]) != before; got != drifts {
			t.Errorf("%s: drifts is %t", spec, got)
		}
	}
}
