package nomad

import (
	"fmt"
	"testing"

	"github.com/neap/neap/internal/model"
)

func TestTheAlgorithmGoesByTheJobsNodePool(t *testing.T) {
	const path = "operator/scheduler/configuration"
	c, m := mockCluster(t, map[string]string{"node/pools": `[{"Name": "default"}, {"Name": "unset", "SchedulerConfiguration": {}},
		{"Name": "packed", "SchedulerConfiguration": {"SchedulerAlgorithm": "binpack"}},
		{"Name": "spread", "SchedulerConfiguration": {"SchedulerAlgorithm": "spread"}}]`})
	for i, pool := range []string{"default", "unset", "packed", "spread"} {
		addClient(t, c.mirror, fmt.Sprint(i), "", allocWith(t, jobWith(fmt.Sprintf(`"Version": %d, "NodePool": %q`, i, pool), ""), 0, ""))
	}
	for config, want := range map[string]string{
		`{"SchedulerConfig": {"SchedulerAlgorithm": "spread"}}`:  "true true false true, 0 warnings",
		`{"SchedulerConfig": {"SchedulerAlgorithm": "binpack"}}`: "false false false true, 0 warnings",
		"forbid": "false false false true, 1 warnings",
	} {
		m.answer(path, config)
		must(t, c.watcher.lister.listScheduler(t.Context()))
		view := c.View()
		spreads := func(i int) bool { return view.Nodes[i].Pods[0].Shape.WorstFit }
		if got := fmt.Sprintf("%t %t %t %t, %d warnings", spreads(0), spreads(1), spreads(2), spreads(3), len(view.LeftOut)); got != want {
			t.Errorf("%s: got %s, want %s", config, got, want)
		}
	}
}

func TestTasksAddUpAsTheOldestServerHasIt(t *testing.T) {
	c, m := mockCluster(t, nil)
	addClient(t, c.mirror, "a", "", allocWith(t, jobJSON(`, "Tasks": [
		{"Resources": {"Cores": 1, "MemoryMB": 100}},
		{"Resources": {"CPU": 30, "MemoryMB": 20}, "Lifecycle": {"Hook": "prestart", "Sidecar": true}},
		{"Resources": {"CPU": 500, "MemoryMB": 500}, "Lifecycle": {"Hook": "poststop"}}]`, ""), 0, ""))
	for other, want := range map[[3]string][2]int64{
		{"1.9.3", "east", "alive"}:     {3000 + 30, 500 + 20},
		{"1.9.4+ent", "east", "alive"}: {3000 + 500, 500},
		{"1.6.3", "west", "alive"}:     {3000 + 500, 500},
		{"1.6.3", "east", "left"}:      {3000 + 500, 500},
	} {
		m.answer("agent/members", fmt.Sprintf(`{"ServerRegion": "east", "Members": [{"Status": "alive", "Tags": {"region": "east", "build": "2.0.5"}},
			{"Tags": {"build": %q, "region": %q}, "Status": %q}]}`, other[0], other[1], other[2]))
		must(t, c.watcher.lister.listScheduler(t.Context()))
		if got := c.View().Nodes[0].Pods[0].Shape.Requests; [2]int64{got[model.MHz], got[model.Memory] >> 20} != want {
			t.Errorf("with the server %v, it asks for %v", other, got)
		}
	}
}
