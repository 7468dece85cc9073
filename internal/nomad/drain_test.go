package nomad

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/disrupt"
	"github.com/neap/neap/internal/model"
)

func TestEvict(t *testing.T) {
	const (
		byNeap     = `, "LastDrain": {"Meta": {"drained_by": "neap"}}`
		stop       = "allocation/web/stop"
		cancel     = `node/a/drain {"NodeID":"a","DrainSpec":null`
		forceWork  = `node/a/drain {"NodeID":"a","DrainSpec":{"Deadline":-1,"IgnoreSystemJobs":true}`
		stopSystem = `node/a/drain {"NodeID":"a","DrainSpec":{"Deadline":0,"IgnoreSystemJobs":false}`
	)
	for name, test := range map[string]struct {
		drain         string
		daemon, force bool
		spared        bool
		want          []string
	}{
		"work":                                  {drain: `null`, want: []string{stop}},
		"work under an earlier release's drain": {drain: `{}` + byNeap, spared: true, want: []string{cancel}},
		"work under an operator's drain":        {drain: `{}`, want: []string{stop}},
		"forced work":                           {drain: `{}`, force: true, want: []string{forceWork}},
		"work that is being forced already":     {drain: `{"Deadline": -1, "IgnoreSystemJobs": true}` + byNeap, force: true},
		"system jobs":                           {drain: `{"IgnoreSystemJobs": true}` + byNeap, daemon: true, want: []string{stopSystem}},
	} {
		c, m := mockCluster(t, map[string]string{"node/a": `{"ID": "a", "DrainStrategy": ` + test.drain + `}`, "node/a/allocations": `[]`})
		pods := []*model.Pod{{UID: "web", Shape: &model.Shape{Daemon: test.daemon}}}
		outcome, err := c.Evict(t.Context(), disrupt.Eviction{Node: &model.Node{UID: "a"}, Pods: pods, Force: test.force})
		if err != nil || (len(outcome.Evicted) == 0) != test.spared || !slices.EqualFunc(m.writes, test.want, strings.HasPrefix) {
			t.Errorf("%s: got %+v and %v, with the writes %q; want %q", name, outcome, err, m.writes, test.want)
		}
	}
}

func TestLingering(t *testing.T) {
	const migrating = `, "EphemeralDisk": {"Migrate": true}`
	job := jobJSON(migrating, "")
	next := func(job, fields string) map[string]string {
		return map[string]string{"allocation/next": `{"PreviousAllocation": "old", "TaskGroup": "app", "DesiredStatus": "run",
			"ClientStatus": "pending", "Job": ` + job + fields + `}`}
	}
	const (
		moved  = `, "NextAllocation": "next"`
		failed = `, "ClientStatus": "failed", "DesiredStatus": "run"`
		delay  = failed + `, "FollowupEvalID": "later"`
	)
	justFailed := fmt.Sprintf(`%s, "ModifyTime": %d`, failed, time.Now().UnixNano())
	queued := map[string]string{"job/web/summary": `{"Summary": {"app": {"Queued": 1}}}`}
	for name, test := range map[string]struct {
		old     string
		answers map[string]string
		want    string
	}{
		"the successor is copying":           {moved, next(job, ""), "waits"},
		"only the new version migrates":      {moved + `, "Job": {"TaskGroups": []}`, next(job, ""), "waits"},
		"the new version does not migrate":   {moved, next(jobJSON("", ""), ""), "free"},
		"the successor runs":                 {moved, next(job, `, "ClientStatus": "running"`), "free"},
		"the successor is restarting":        {moved, next(job, `, "TaskStates": {"a": {"StartedAt": "2026-01-01T00:00:00Z"}}`), "free"},
		"the successor was stopped":          {moved, next(job, `, "DesiredStatus": "stop"`), "free"},
		"the successor was collected":        {moved, nil, "free"},
		"the successor cannot be read":       {moved, map[string]string{"allocation/next": "fail"}, "error"},
		"scaled down":                        {"", nil, "free"},
		"failed a moment ago":                {justFailed, nil, "waits"},
		"failed, and the job is stopped":     {justFailed, map[string]string{"job/web": strings.Replace(job, "{", `{"Stop": true,`, 1)}, "free"},
		"failed, and scaled down":            {justFailed + `, "DesiredStatus": "stop"`, nil, "free"},
		"failed, and the job cannot be read": {failed, map[string]string{"job/web": "fail"}, "error"},
		"to be rescheduled after a delay":    {delay, map[string]string{"evaluation/later": `{"Status": "pending"}`}, "waits"},
		"out of attempts":                    {delay, map[string]string{"evaluation/later": `{"Status": "complete"}`}, "free"},
		"the successor has no room":          {failed, queued, "waits"},
		"stopped for want of room":           {failed + `, "DesiredStatus": "stop", "RescheduleTracker": {"LastReschedule": "no placement"}`, queued, "waits"},
	} {
		answers := map[string]string{
			"job/web":            job,
			"node/a/allocations": `[{"ID": "old", "TaskGroup": "app", "DesiredStatus": "stop", "ClientStatus": "complete", "Job": ` + job + test.old + `}]`,
		}
		maps.Copy(answers, test.answers)
		c, _ := mockCluster(t, answers)
		blockers, err := c.Lingering(t.Context(), &model.Node{UID: "a"})
		got := "free"
		switch {
		case err != nil:
			got = "error"
		case len(blockers) == 1 && blockers[0].Reason == model.DiskMigrating:
			got = "waits"
		}
		if got != test.want {
			t.Errorf("%s: got %v, %v; want %s", name, blockers, err, test.want)
		}
	}
}

func TestAPurgeDoesNotOverrideReplace(t *testing.T) {
	for group, want := range map[string]bool{"": true, `, "Disconnect": {"Replace": false}`: false} {
		c, m := mockCluster(t, map[string]string{
			"node/a":             `{"ID": "a", "Status": "down"}`,
			"node/a/allocations": `[{"TaskGroup": "app", "DesiredStatus": "run", "ClientStatus": "unknown", "Job": ` + jobJSON(group, "") + `}]`,
		})
		err := c.Forget(t.Context(), &model.Node{UID: "a"}, testPool("web", v1alpha1.NomadPool{Purge: true}))
		purged := slices.ContainsFunc(m.writes, func(write string) bool { return strings.HasPrefix(write, "node/a/purge") })
		if err != nil || purged != want {
			t.Errorf("with %q the writes are %v: %v", group, m.writes, err)
		}
	}
}

func TestRetireAClientThatIsDown(t *testing.T) {
	for name, want := range map[string]string{
		"web-aaaaaaaa": "var/neap/default/nodes/retired/aaaaaaaa-1",
		"web":          "give one of web-aaaaaaaa, web-bbbbbbbb",
		"db":           "no client is named db",
	} {
		c, m := mockCluster(t, map[string]string{
			"nodes":                       `[{"ID": "aaaaaaaa-1", "Name": "web", "CreateIndex": 2}, {"ID": "bbbbbbbb-1", "Name": "web"}]`,
			"node/aaaaaaaa-1":             `{"ID": "aaaaaaaa-1", "Status": "down"}`,
			"node/aaaaaaaa-1/allocations": `[]`,
			"vars":                        `[]`,
			"var/neap/default/ledger":     `{"Items": {"format": "1"}}`,
		})
		_, err := newRetirer(c.watcher.api, "").Retire(t.Context(), name, true)
		if got := fmt.Sprint(m.writes, err); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
		if _, err := newRetirer(c.watcher.api, "other").Retire(t.Context(), "aaaaaaaa-1", true); !strings.Contains(fmt.Sprint(err), "--cluster-name") {
			t.Errorf("under another cluster's name: %v", err)
		}
	}
}

func TestAClaimNewerThanTheListingIsNotDeleted(t *testing.T) {
	s := newStore(variables{root: "neap/default/"})
	for name, version := range map[string]string{"listed": "3", "deleted": "4", "newer": "6"} {
		claim := &v1alpha1.NodeClaim{}
		claim.Name = name
		claim.ResourceVersion = version
		s.seen[claimPath(claim)] = claim
	}
	for _, want := range []string{"[deleted]", "[]"} {
		s.findDeleted([]*api.VariableMetadata{{Path: "neap/default/claims/listed"}}, 5)
		if got := fmt.Sprint(s.DeletedClaims()); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestEvictGoesOnPastARefusalAndStopsAtAFailure(t *testing.T) {
	c, m := mockCluster(t, map[string]string{"allocation/refused/stop": "forbid", "allocation/failing/stop": "fail"})
	m.serveA("")
	var pods []*model.Pod
	for _, id := range []string{"refused", "stopped", "failing", "spared"} {
		pods = append(pods, &model.Pod{Name: id, UID: id, Shape: &model.Shape{}})
	}
	outcome, err := c.Evict(t.Context(), disrupt.Eviction{Node: nodeA, Pods: pods})
	refused := len(outcome.Blockers) == 1 && outcome.Blockers[0].Reason == model.EvictionRefused && outcome.Blockers[0].Object == "pod/refused"
	if err == nil || !refused || !slices.Equal(podNames(outcome.Evicted), []string{"stopped"}) {
		t.Errorf("got %+v, %v", outcome, err)
	}
}

func TestReplicasOfNamesWithDots(t *testing.T) {
	c, _ := mockCluster(t, map[string]string{
		"job/web":     `{"TaskGroups": [{"Name": "v1.app", "Count": 2}]}`,
		"job/web.v2":  `{"TaskGroups": [{"Name": "app", "Count": 3}]}`,
		"job/stopped": `{"Stop": true, "TaskGroups": [{"Name": "app", "Count": 4}]}`,
		"job/failing": "fail",
	})
	for name, want := range map[string]int{"web.v1.app": 2, "web.v2.app": 3, "web.other": 0, "stopped.app": 0, "gone.app": 0, "failing.app": 0} {
		got, err := c.Replicas(t.Context(), "job/default/"+name)
		if got != want || (err != nil) != (name == "failing.app") {
			t.Errorf("%s: got %d, %v", name, got, err)
		}
	}
}
