package nomad

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

const richClient = `{
	"ID": "id-1", "Name": "web-1", "NodeClass": "web", "Datacenter": "east-1",
	"Attributes": {"kernel.name": "linux", "cpu.numcores": "16", "consul.version": "1.20.1"},
	"Meta": {"rack": "r1", "home": "r1", "tags": "ssd, gpu"},
	"Drivers": {"docker": {"Detected": true, "Healthy": true}, "exec": {"Detected": true}},
	"HostVolumes": {"certs": {"ReadOnly": true}, "data": {}},
	"HostNetworks": {"public": {"ReservedPorts": "443"}},
	"NodeResources": {"Networks": [{"Mode": "bridge"}]},
	"ReservedResources": {"Networks": {"ReservedHostPorts": "22,8000-8100"}}}`

// verdict says whether the job may run on richClient.
func verdict(t *testing.T, job string) string {
	shape := shapeFrom(t, job)
	switch {
	case shape.Unmodelled != "":
		return "unmodelled"
	case fit.BrokenRule(shape, &newClient(decode[api.Node](t, richClient)).base.Machine) != nil:
		return "refused"
	default:
		return "admitted"
	}
}

func TestConstraints(t *testing.T) {
	for want, constraints := range map[string][][3]string{
		"admitted": {
			{"${attr.kernel.name}", "=", "linux"},
			{"${node.class}", "is", "web"},
			{"${node.unique.id}", "==", "id-1"},
			{"${node.unique.name}", "regexp", "^web-"},
			{"${node.pool}", "", "default"},
			{"${meta.absent}", "!=", "x"},
			{"${meta.rack}", "is_set", ""},
			{"${env.unknown}", "is_not_set", ""},
			{"${attr.cpu.numcores}", ">", "8"},
			{"8", "<", "${attr.cpu.numcores}"},
			{"${attr.consul.version}", "version", ">= 1.9, < 2"},
			{"${meta.tags}", "set_contains", "gpu,ssd"},
			{"${meta.tags}", "set_contains_any", "gpu,tpu"},
			{"gpu, ssd, tpu", "set_contains", "${meta.tags}"},
			{"${meta.rack}", "=", "${meta.home}"},
			{"a", "=", "a"},
		},
		"refused": {
			{"${attr.kernel.name}", "=", "windows"},
			{"${meta.rack}", "not", "r1"},
			{"${meta.absent}", "=", "x"},
			{"${meta.absent}", "is_set", ""},
			{"${attr.cpu.numcores}", "<=", "8"},
			{"8", ">=", "${attr.cpu.numcores}"},
			{"${attr.consul.version}", "semver", ">= 1.21.0"},
			{"${meta.tags}", "set_contains", "gpu,tpu"},
			{"gpu", "set_contains", "${meta.tags}"},
			{"${meta.rack}", "!=", "${meta.home}"},
			{"${meta.rack}", "resembles", "r1"},
			{"a", "=", "b"},
		},
		"unmodelled": {
			{"r1", "regexp", "${meta.rack}"},
			{"rack", "distinct_property", ""},
			{"${meta.rack}", "distinct_property", "many"},
		},
	} {
		for _, c := range constraints {
			field := fmt.Sprintf(`"Constraints": [{"LTarget": %q, "Operand": %q, "RTarget": %q}]`, c[0], c[1], c[2])
			for level, job := range map[string]string{
				"job":   jobWith(field, ""),
				"group": jobJSON(", "+field, ""),
				"task":  jobJSON(`, "Tasks": [{"Driver": "docker", `+field+`}]`, ""),
			} {
				if got := verdict(t, job); got != want {
					t.Errorf("%q on a %s: %s, want %s", c, level, got, want)
				}
			}
		}
	}
}

func TestWhatAJobAsksOfAClientWithoutAConstraint(t *testing.T) {
	group := func(fields string) string { return jobJSON(", "+fields, "") }
	port := func(fields string) string { return group(`"Networks": [{"ReservedPorts": [{` + fields + `}]}]`) }
	for want, jobs := range map[string][]string{
		"admitted": {
			jobWith(`"Datacenters": ["west-1", "east-1"]`, ""),
			jobWith(`"Datacenters": ["east-*"]`, ""),
			jobWith(`"NodePool": "all"`, ""),
			group(`"Networks": [{"Mode": "bridge"}]`),
			group(`"Volumes": {"v": {"Source": "certs", "ReadOnly": true}}`),
			group(`"Volumes": {"v": {"Source": "data"}}`),
			port(`"Value": 443`),
			port(`"Value": 22, "IgnoreCollision": true`),
			port(`"Value": 80, "HostNetwork": "public"`),
		},
		"refused": {
			jobWith(`"Datacenters": ["east"]`, ""),
			jobWith(`"Datacenters": ["ast*", "east.*"]`, ""),
			jobWith(`"NodePool": "batch"`, ""),
			group(`"Tasks": [{"Driver": "exec"}]`),
			group(`"Networks": [{"Mode": "cni/mesh"}]`),
			group(`"Volumes": {"v": {"Source": "certs"}}`),
			group(`"Volumes": {"v": {"Source": "absent", "ReadOnly": true}}`),
			group(`"Volumes": {"v": {"Source": "data", "PerAlloc": true}}`),
			jobJSON("", `"Cores": 1, "NUMA": {"Affinity": "require"}`),
			port(`"Value": 8080`),
			port(`"Value": 443, "HostNetwork": "public"`),
			port(`"Value": 80, "HostNetwork": "private"`),
		},
		"unmodelled": {
			group(`"Volumes": {"v": {"Source": "data", "Type": "csi"}}`),
			port(`"HostNetwork": "${meta.rack}"`),
		},
	} {
		for _, job := range jobs {
			if got := verdict(t, job); got != want {
				t.Errorf("%s: %s, want %s", job, got, want)
			}
		}
	}
}

func TestDistinctRulesCountTheJobOrTheGroup(t *testing.T) {
	const (
		hosts = `"Constraints": [{"Operand": "distinct_hosts"}]`
		racks = `"Constraints": [{"Operand": "distinct_property", "LTarget": "${meta.rack}", "RTarget": "2"}]`
	)
	sibling := shapeFrom(t, jobJSON(`, "Name": "db"`, ""))
	namesake := shapeFrom(t, jobWith(`"Namespace": "other"`, ""))
	describe := func(shape *model.Shape, selector model.PodSelector, key string, most int) string {
		return fmt.Sprintf("%d by %s: self=%t sibling=%t namesake=%t",
			most, key, selector.Matches(shape, nil), selector.Matches(sibling, nil), selector.Matches(namesake, nil))
	}
	for job, want := range map[string][]string{
		jobWith(hosts, ""):     {"1 by " + model.LabelHostname + ": self=true sibling=true namesake=false"},
		jobJSON(","+hosts, ""): {"1 by " + model.LabelHostname + ": self=true sibling=false namesake=false"},
		jobWith(racks, ""):     {"2 by meta.rack: self=true sibling=true namesake=false"},
		jobWith(strings.Replace(racks, "meta.rack", "attr.unique.hostname", 1), ""): {
			"2 by " + model.LabelHostname + ": self=true sibling=true namesake=false",
		},
		jobWith(`"Constraints": [{"Operand": "distinct_hosts", "RTarget": "false"}]`, ""): nil,
	} {
		shape := shapeFrom(t, job)
		var got []string
		for _, rule := range shape.AntiAffinity {
			got = append(got, describe(shape, rule.Selector, rule.TopologyKey, 1))
		}
		for _, limit := range shape.DomainCaps {
			got = append(got, describe(shape, limit.Selector, limit.TopologyKey, limit.Max))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", job, got, want)
		}
	}
}
