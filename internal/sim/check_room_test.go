package sim

import (
	"fmt"
	"testing"

	"github.com/neap/neap/internal/model"
)

// roomFor reports whether the pods of the workloads, all on one node that leaves, have room on empty std-2 nodes in some zones.
func roomFor(t *testing.T, zones []string, documents ...string) bool {
	t.Helper()
	s := small(t, "", documents...)
	c := newCluster(newEnv(s, Options{}), &meter{})
	shown := []*model.Node{{Name: "leaving"}}
	for _, load := range c.workloads {
		replicas, _ := load.Demand.At(0)
		for range replicas {
			shown[0].Pods = append(shown[0].Pods, &model.Pod{Shape: load.Shape})
		}
	}
	for i, zone := range zones {
		name := fmt.Sprint("node-", i)
		shown = append(shown, &model.Node{Name: name, State: model.Ready, Machine: model.Machine{
			Labels: model.Labels{model.LabelZone: zone, model.LabelHostname: name}, Allocatable: model.Resources{model.CPU: 1930},
		}})
	}
	nodes := c.asShown(shown)
	return hasRoom(nodes[0].work(), nodes, func(n *node) bool { return n == nodes[0] })
}

func TestASearchForRoomThatRunsOutFindsNone(t *testing.T) {
	// No two of these share a node, and there are too many ways to try.
	var pods []string
	for i := range 13 {
		pods = append(pods, deployment(fmt.Sprint("app-", i), 1, "1", ""))
	}
	if roomFor(t, make([]string, 12), pods...) || !roomFor(t, make([]string, 13), pods...) {
		t.Error("13 pods must have room on 13 nodes, and not on 12")
	}
}

func TestASearchForRoomKeepsAHardSpread(t *testing.T) {
	const spread = "topologySpreadConstraints: [{maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule, " + ofWeb + "}]"
	web := deployment("web", 4, "1", spread)
	if roomFor(t, []string{"a", "a", "a", "b"}, web) || !roomFor(t, []string{"a", "a", "a", "b", "b"}, web) {
		t.Error("four pods that spread over two zones need room for two in each")
	}
}
