package nomad

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/protect"
)

// jobWith is a job of one group that has further fields of its own.
func jobWith(fields, group string) string {
	return strings.Replace(jobJSON(group, ""), "{", "{"+fields+",", 1)
}

// allocWith is a healthy allocation of the job, but for the further fields.
func allocWith(t *testing.T, job string, index int, fields string) *api.Allocation {
	return decode[api.Allocation](t, fmt.Sprintf(`{"ID": "alloc-%[1]d", "Name": "web.app[%[1]d]", "TaskGroup": "app", "Job": %s, "CreateTime": %d,
		"DesiredStatus": "run", "ClientStatus": "running", "DeploymentStatus": {"Healthy": true} %s}`, index, job, time.Now().UnixNano(), fields))
}

func reasonOf(pin *model.Blocker) model.Reason { return orElse(pin, model.Blocker{}).Reason }

func TestReplicasAreCountedByGroup(t *testing.T) {
	for job, want := range map[string]string{
		`{"ID": "web", "TaskGroups": [{"Name": "app"}]}`:                                    "job/default/web.app",
		`{"ID": "log", "Type": "system", "TaskGroups": [{"Name": "app"}]}`:                  "job/default/log",
		`{"ID": "log", "Type": "system", "TaskGroups": [{"Name": "app"}, {"Name": "two"}]}`: "job/default/log.app",
	} {
		if got := shapeFrom(t, job).Workload(); got != want {
			t.Errorf("%s: got %s, want %s", job, got, want)
		}
	}
}

func TestMaxParallel(t *testing.T) {
	const wide = `"Migrate": {"MaxParallel": 2}`
	for job, want := range map[string]int{
		jobJSON("", ""):                                  1,
		jobJSON(", "+wide, ""):                           2,
		jobWith(wide, `, "Migrate": {}`):                 2,
		jobWith(wide, `, "Migrate": {"MaxParallel": 1}`): 1,
		jobWith(wide+`, "Type": "batch"`, ""):            0,
	} {
		if got := shapeFrom(t, job).Guards.MaxParallel; got != want {
			t.Errorf("%s: got %d, want %d", job, got, want)
		}
	}
}

func TestReady(t *testing.T) {
	for fields, want := range map[string]bool{
		``:                           true,
		`, "DeploymentStatus": null`: false,
		`, "DeploymentStatus": {"Healthy": false}`:             false,
		`, "DesiredTransition": {"Migrate": true}`:             false,
		`, "ClientStatus": "unknown"`:                          false,
		`, "DeploymentStatus": null, "Job": {"Type": "batch"}`: true,
	} {
		c := newMirror(Options{})
		addClient(t, c, "a", "", allocWith(t, jobJSON("", ""), 0, fields))
		if got := c.View().Nodes[0].Pods[0].Ready; got != want {
			t.Errorf("%s: ready is %t", fields, got)
		}
	}
}

func TestPodPins(t *testing.T) {
	const revision = `"JobModifyIndex": 5`
	service := jobWith(revision, "")
	system := jobWith(revision+`, "Type": "system"`, "")
	const (
		ineligible = `, "SchedulingEligibility": "ineligible"`
		stopping   = `, "DesiredStatus": "stop"`
	)
	for name, test := range map[string]struct {
		job, alloc, client string
		latest             rollout
		want               model.Reason
	}{
		"up to date":                       {job: service, latest: rollout{revision: 5}},
		"outdated":                         {job: service, client: ineligible, latest: rollout{revision: 6}, want: model.RolloutInProgress},
		"paused":                           {job: service, latest: rollout{5, "paused"}, want: model.RolloutInProgress},
		"stopping in a deployment":         {job: service, alloc: stopping, latest: rollout{5, "running"}, want: model.RolloutInProgress},
		"stopping after a scale-down":      {job: service, alloc: stopping, latest: rollout{revision: 6}},
		"an outdated system job":           {job: system, latest: rollout{revision: 6}, want: model.RolloutInProgress},
		"one that Nomad will not update":   {job: system, client: ineligible, latest: rollout{revision: 6}},
		"a group that no drain would move": {job: jobJSON(`, "Migrate": {"MaxParallel": 0}`, ""), want: model.NotEnoughPdb},
		"fetching a disk": {
			job: jobJSON(`, "EphemeralDisk": {"Migrate": true}`, ""), alloc: `, "ClientStatus": "pending", "PreviousAllocation": "old"`, want: model.DiskMigrating,
		},
	} {
		c := newMirror(Options{})
		addClient(t, c, "a", test.client, allocWith(t, test.job, 0, test.alloc))
		addClient(t, c, "b", "")
		before := c.View()
		c.change(func() { c.setRollout(jobKey{"default", "web"}, test.latest) })
		after := c.View()
		if got := reasonOf(after.Nodes[0].Pods[0].Pinned); got != test.want || after.Nodes[1] != before.Nodes[1] {
			t.Errorf("%s: the pin is %q, want %q and the other client unchanged", name, got, test.want)
		}
		c.change(func() { c.setRollout(jobKey{"default", "web"}, rollout{}) })
		if reasonOf(c.View().Nodes[0].Pods[0].Pinned) == model.RolloutInProgress {
			t.Errorf("%s: the pin outlasts the rollout", name)
		}
	}
}

func TestReadNodeSeesARolloutBeforeTheViewDoes(t *testing.T) {
	c, _ := mockCluster(t, map[string]string{
		"node/a":             `{"ID": "a", "Status": "ready"}`,
		"node/a/allocations": `[{"TaskGroup": "app", "DesiredStatus": "run", "Job": ` + jobWith(`"JobModifyIndex": 5`, "") + `}]`,
		"job/web":            jobWith(`"JobModifyIndex": 6`, ""),
		"job/web/deployment": `null`,
	})
	node, err := c.ReadNode(t.Context(), &model.Node{UID: "a"})
	if err != nil || reasonOf(node.Pods[0].Pinned) != model.RolloutInProgress {
		t.Errorf("got %+v, %v", node, err)
	}
}

func TestClientPins(t *testing.T) {
	const (
		volume       = `, "HostVolumes": {"db": {"ID": "c0ffee"}}`
		meta         = `, "Meta": {"neap.dev.do-not-disrupt": "true"}`
		down         = `, "Status": "down"`
		keep         = `, "Disconnect": {"Replace": false}`
		disconnected = `, "Status": "disconnected"`
	)
	for name, test := range map[string]struct {
		client, group string
		want          model.Reason
	}{
		"a static volume":            {client: `, "HostVolumes": {"db": {"Path": "/db"}}`},
		"a dynamic volume":           {client: volume, want: model.HoldsHostVolume},
		"meta":                       {client: meta, want: model.ScaleDownDisabledAnnotation},
		"a volume and meta":          {client: volume + meta, want: model.HoldsHostVolume},
		"disconnected, with meta":    {client: disconnected + meta, want: model.Disconnected},
		"down after lost_after":      {client: down, group: `, "Disconnect": {"LostAfter": 1}`},
		"down, not to be replaced":   {client: down, group: keep, want: model.Disconnected},
		"the same, in the older way": {client: down, group: `, "PreventRescheduleOnLost": true`, want: model.Disconnected},
		"up, not to be replaced":     {group: keep},
	} {
		c := newMirror(Options{Pools: FixedPools{testPool("all", v1alpha1.NomadPool{Datacenter: "dc1"})}})
		addClient(t, c, "a", test.client, allocWith(t, jobJSON(test.group, ""), 0, ""))
		if got := reasonOf(c.View().Nodes[0].Pinned); got != test.want {
			t.Errorf("%s: the pin is %q, want %q", name, got, test.want)
		}
	}
}

func TestMetaProtectsSystemJobsAndStoppingAllocations(t *testing.T) {
	const meta = `"Meta": {"neap.dev/do-not-disrupt": "true"}`
	for job, fields := range map[string]string{jobWith(meta+`, "Type": "system"`, ""): "", jobWith(meta, ""): `, "DesiredStatus": "stop"`} {
		c := newMirror(Options{})
		addClient(t, c, "a", "", allocWith(t, job, 0, fields))
		snap := &model.Snapshot{Now: time.Now(), Cluster: c.View().Cluster}
		blockers := protect.New(snap).Node(snap.Nodes[0], &model.Disruption{})
		if len(blockers) != 1 || blockers[0].Reason != model.NotSafeToEvictAnnotation {
			t.Errorf("%s: got %v", job, blockers)
		}
	}
}
