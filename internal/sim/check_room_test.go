package sim

import (
	"fmt"
	"testing"

	"github.com/neap/neap/internal/model"
)

// roomFor reports whether the pods of the workloads, all on one node that leaves, have room on empty std-2 nodes in some zones.
func roomFor(t *testing.T, zones []string, documents ...string) room {
	t.Helper()
	c := crowd(newEnv(small(t, "", documents...), Options{}), zones)
	return findRoom(c.nodes[0].work(), c.nodes, func(n *node) bool { return n == c.nodes[0] })
}

// crowd returns a cluster whose first node has all the pods, and which has an empty one in each of some zones.
func crowd(e *env, zones []string) *cluster {
	c := newCluster(e, &meter{})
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
	c.nodes = c.asShown(shown)
	return c
}

func TestASearchForRoomThatRunsOutProvesNothing(t *testing.T) {
	// No two of these share a node, and there are too many ways to try.
	var pods []string
	for i := range 13 {
		pods = append(pods, deployment(fmt.Sprint("app-", i), 1, "1", ""))
	}
	if roomFor(t, make([]string, 12), pods...) != undecided || roomFor(t, make([]string, 13), pods...) != enoughRoom {
		t.Error("13 pods must have room on 13 nodes, and not on 12")
	}
}

func TestASearchForRoomKeepsAHardSpread(t *testing.T) {
	const spread = "topologySpreadConstraints: [{maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: DoNotSchedule, " + ofWeb + "}]"
	web := deployment("web", 4, "1", spread)
	if roomFor(t, []string{"a", "a", "a", "b"}, web) != noRoom || roomFor(t, []string{"a", "a", "a", "b", "b"}, web) != enoughRoom {
		t.Error("four pods that spread over two zones need room for two in each")
	}
}

func TestWhereTheSearchRunsOutAWaveIsJudgedByItsSuccessors(t *testing.T) {
	documents := []string{poolOf("")}
	for i := range 13 {
		documents = append(documents, deployment(fmt.Sprint("app-", i), 1, "1", ""))
	}
	for waits, want := range map[bool]int{false: 0, true: 1} {
		e := newEnv(small(t, "", documents...), Options{})
		c := crowd(e, make([]string, 12))
		check := &removalCheck{findings: &findings{env: e}, cluster: c, watch: &watch{}}
		load := c.workloads[0]
		check.demandRoom(c.nodes[0], []*model.Pod{{Shape: load.Shape}})
		if waits {
			c.pending = append(c.pending, &pod{name: "successor", workload: load, created: e.now})
		}
		e.advance(e.next(landingTime))
		if len(check.violations) != want {
			t.Errorf("with a successor that waits: %t, got %v", waits, check.violations)
		}
	}
}
