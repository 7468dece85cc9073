package nomad

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/internal/model"
)

func TestARolloutWaitsAtTheSizeThatNomadWouldPlace(t *testing.T) {
	for name, test := range map[string]struct {
		canaries, queued int
		// running has, for each index, o for the old version, n for the new one, c for a canary beside the old, or - for none.
		running, want string
	}{
		"an update":                             {0, 2, "noo", "[1]:900 [2]:900"},
		"an update, with one lost":              {0, 1, "oo-", "[2]:900"},
		"an update that is done":                {0, 2, "nnn", ""},
		"canaries":                              {2, 2, "ooo", "[0]:900 [1]:900"},
		"the last canary, with Queued too high": {2, 2, "coo", "[1]:900"},
		"more canaries than the count":          {4, 4, "ooo", "[0]:900 [1]:900 [2]:900 [3]:900"},
		"one lost before the promotion":         {1, 1, "co-", "[2]:300"},
		"a canary, and one lost":                {1, 2, "-oo", "[0]:300 [1]:900"},
		"after the promotion":                   {1, 2, "no-", "[1]:900 [2]:900"},
		"the first version":                     {1, 3, "---", "[0]:900 [1]:900 [2]:900"},
	} {
		group := fmt.Sprintf(`, "Count": 3, "Update": {"Canary": %d}`, test.canaries)
		latest := strings.Replace(jobJSON(group, `"MemoryMB": 900`), "{", `{"Version": 1,`, 1)
		var allocs []*api.Allocation
		for index, kind := range test.running {
			if kind == 'o' || kind == 'c' {
				allocs = append(allocs, allocWith(t, jobJSON(group, ""), index, ""))
			}
			if kind == 'n' || kind == 'c' {
				allocs = append(allocs, allocWith(t, latest, index, fmt.Sprintf(`, "ID": "new-%d", "DeploymentStatus": {"Canary": %t}`, index, kind == 'c')))
			}
		}
		m := newMirror(Options{})
		addClient(t, m, "a", "", allocs...)
		job := decode[api.Job](t, latest)
		m.putJob(keyOf(job), demand{spec: job, queued: map[string]int{"app": test.queued}}, rollout{})
		var got []string
		for _, pod := range m.View().Pending {
			got = append(got, fmt.Sprint(strings.TrimPrefix(pod.Name, "default/web.app"), ":", pod.Shape.Requests[model.Memory]>>20))
		}
		if strings.Join(got, " ") != test.want {
			t.Errorf("%s: got %v, want %s", name, got, test.want)
		}
	}
}

func TestAnIndexWhoseAllocationHasEndedIsTheLastToBeMeant(t *testing.T) {
	const stub = `{"Name": "web.app[%d]", "TaskGroup": "app", "DesiredStatus": %q, "ClientStatus": %q, "CreateIndex": %d}`
	c, m := mockCluster(t, map[string]string{
		"job/web": jobWith(`"Type": "batch"`, `, "Count": 4, "Volumes": {"data": {"Source": "db", "PerAlloc": true}}`),
		"job/web/allocations": "[" + strings.Join([]string{
			fmt.Sprintf(stub, 0, "run", "complete", 2), fmt.Sprintf(stub, 1, "run", "failed", 2),
			fmt.Sprintf(stub, 2, "stop", "lost", 2), fmt.Sprintf(stub, 2, "run", "failed", 1),
		}, ",") + "]",
	})
	for queued, want := range map[int]string{1: "[2]", 2: "[2][3]", 3: "[1][2][3]"} {
		m.answer("job/web/summary", fmt.Sprintf(`{"Summary": {"app": {"Queued": %d}}}`, queued))
		must(t, c.watcher.lister.readJob(t.Context(), jobKey{"default", "web"}))
		if got := strings.ReplaceAll(strings.Join(podNames(c.View().Pending), ""), "default/web.app", ""); got != want {
			t.Errorf("with %d queued, %s wait", queued, got)
		}
		// Only the index that has had no allocation waits for another: the lost one before it.
		for _, pod := range c.View().Pending {
			want := map[string]string{"default/web.app[3]": "default/web.app[2]"}[pod.Name]
			if pod.Behind != want || pod.Overtakes != (pod.Name == "default/web.app[2]") {
				t.Errorf("with %d queued, %s waits behind %q, and overtakes: %t", queued, pod.Name, pod.Behind, pod.Overtakes)
			}
		}
	}
}

func TestAnIndexWaitsBehindOneWhoseAllocationWasStopped(t *testing.T) {
	c, m := mockCluster(t, map[string]string{
		"job/web":             jobJSON(`, "Count": 2, "Volumes": {"data": {"Source": "db", "PerAlloc": true}}`, ""),
		"job/web/allocations": `[{"Name": "web.app[0]", "TaskGroup": "app", "DesiredStatus": "stop", "ClientStatus": "complete"}]`,
		"job/web/deployment":  "null",
	})
	m.answer("job/web/summary", `{"Summary": {"app": {"Queued": 2}}}`)
	must(t, c.watcher.lister.readJob(t.Context(), jobKey{"default", "web"}))
	if pending := c.View().Pending; len(pending) != 2 || pending[1].Behind != pending[0].Name {
		t.Errorf("%v wait, and the second not behind the first", podNames(pending))
	}
}

func TestNoSchedulerIsQuotedForAJobFromAFile(t *testing.T) {
	cluster, _, err := Read(t.Context(), Options{}, []File{{"job", []byte(jobJSON("", ""))}})
	if err != nil || cluster.Pending[0].Unschedulable != "" {
		t.Errorf("got %+v, %v", cluster.Pending, err)
	}
}
