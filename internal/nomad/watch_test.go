package nomad

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/nomad/api"
)

// publish sends an event, and waits for the watcher to act on it.
func (m *mock) publish(kind, object string) {
	_, err := fmt.Fprintf(m.stream, `{"Index": %d, "Events": [{"Payload": {%q: %s}}]}`, m.latest(), kind, object)
	must(m.t, err)
	time.Sleep(2 * gatherFor)
	synctest.Wait()
}

func (m *mock) latest() uint64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.index
}

// webAlloc is an allocation of the job web on a, as an event has it, but for the further fields.
func webAlloc(fields string) string {
	return `{"ID": "x", "Namespace": "default", "JobID": "web", "Name": "web.app[0]", "NodeID": "a", "TaskGroup": "app",
		"ModifyIndex": 7, "AllocModifyIndex": 7, "DesiredStatus": "run", "ClientStatus": "running"` + fields + `}`
}

// serveWeb gives the mock the job web, of which one allocation either waits or runs on a.
func (m *mock) serveWeb(placed bool) {
	job := jobJSON("", "")
	summary := `{"Summary": {"app": {"Queued": 1}}}`
	if placed {
		summary = `{}`
		alloc := webAlloc(`, "Job": ` + job)
		m.answer("allocations", "["+alloc+"]")
		m.answer("node/a/allocations", "["+alloc+"]")
		m.answer("allocation/x", alloc)
	}
	m.answer("jobs", `[{"ID": "web", "Namespace": "default", "Type": "service", "JobSummary": `+summary+`}]`)
	m.answer("job/web", job)
	m.answer("job/web/summary", summary)
	m.answer("job/web/deployment", "null")
}

// watching follows a mock that has the client a.
func watching(t *testing.T, answers map[string]string) (*Cluster, *mock) {
	c, m := mockCluster(t, answers)
	m.serveA("")
	go c.Watch(t.Context())
	synctest.Wait()
	return c, m
}

func expectView(t *testing.T, c *Cluster, when, want string) {
	t.Helper()
	synctest.Wait()
	view := c.View()
	var words []string
	if view.Stale != nil {
		words = append(words, "stale")
	}
	for _, node := range view.Nodes {
		words = append(words, fmt.Sprintf("%s:%d", node.Name, len(node.Pods)))
	}
	for range view.Pending {
		words = append(words, "pending")
	}
	if got := strings.Join(words, " "); got != want {
		t.Fatalf("%s: the view is %q, want %q; %v", when, got, want, view.Stale)
	}
}

// expectReads takes each kind of read since the last call, sorted.
func expectReads(t *testing.T, m *mock, when, want string) {
	t.Helper()
	reads := slices.DeleteFunc(m.takeReads(""), func(read string) bool { return read == "namespaces?stale" })
	slices.Sort(reads)
	if got := strings.Join(slices.Compact(reads), " "); got != want {
		t.Errorf("%s: it read %q, want %q", when, got, want)
	}
}

func TestEventsKeepTheViewUpToDate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, m := watching(t, nil)
		expectView(t, c, "at first", "a:0")
		<-c.Changed()

		m.serveWeb(false)
		m.publish("Evaluation", `{"Namespace": "default", "JobID": "web", "QueuedAllocations": {"app": 1}}`)
		expectView(t, c, "once the job is blocked", "a:0 pending")
		if len(c.Changed()) == 0 {
			t.Error("the change was not signalled")
		}
		since := c.View().Pending[0].Created
		m.publish("Job", `{"Namespace": "default", "ID": "web"}`)
		if got := c.View().Pending[0].Created; !got.Equal(since) {
			t.Errorf("a wait since %s began again at %s", since, got)
		}

		m.serveWeb(true)
		m.takeReads("")
		m.publish("Allocation", webAlloc(""))
		expectView(t, c, "once it is placed", "a:1")
		if reads := m.takeReads(""); slices.Index(reads, "job/web/summary") < slices.Index(reads, "allocation/x?stale") {
			t.Errorf("the job was read before the client: %v", reads)
		}

		m.answer("node/a", "")
		_, err := fmt.Fprint(m.stream, `{"Index": 99, "Events": [{"Type": "NodeDeregistration", "Payload": {"Node": {"ID": "a"}}}]}`)
		must(t, err)
		time.Sleep(2 * gatherFor)
		expectView(t, c, "once the client is gone", "")
	})
}

func TestAListingFindsWhatSentNoEventAndReadsNothingElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, m := watching(t, nil)
		m.serveWeb(false)
		time.Sleep(listEvery)
		expectView(t, c, "once the job is blocked", "a:0 pending")
		m.serveWeb(true)
		time.Sleep(listEvery + catchUpWithin)
		expectView(t, c, "once it is placed", "a:1")

		m.takeReads("")
		time.Sleep(listEvery)
		synctest.Wait()
		const idle = "agent/members allocations?index deployments?index job/neap jobs?index node/pools?stale nodes?index " +
			"operator/scheduler/configuration?stale vars volumes?stale"
		expectReads(t, m, "with no change", idle)

		m.answer("nodes", "[]")
		m.answer("node/a", "")
		time.Sleep(listEvery)
		expectView(t, c, "after a purge", "")
	})
}

func TestAFailedReadKeepsTheViewStaleUntilAWholeListing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, m := watching(t, nil)
		m.answer("node/b", "fail")
		m.answer("jobs", "fail")
		m.publish("Node", `{"ID": "b"}`)
		expectView(t, c, "after a failed read", "stale a:0")
		time.Sleep(time.Minute)
		expectView(t, c, "while listings break off", "stale a:0")
		m.answer("jobs", "[]")
		time.Sleep(retryEvery)
		expectView(t, c, "after a whole listing", "a:0")
	})
}

func TestWithoutEventsTheWatchPolls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, m := watching(t, map[string]string{"event/stream": "forbid"})
		m.serveWeb(false)
		time.Sleep(retryEvery)
		expectView(t, c, "after one pause", "a:0 pending")
	})
}

func TestATokenMustSeeEveryNamespaceButNeedsNoVariables(t *testing.T) {
	for forbidden, want := range map[string]string{"job/neap": `lacks read-job in namespace "*"`, "vars": "<nil>"} {
		c, _ := mockCluster(t, map[string]string{forbidden: "forbid"})
		if err := c.watcher.list(t.Context()); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("with %s forbidden, got %v", forbidden, err)
		}
	}
}

func TestEventsThatTellAllCauseNoRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, m := watching(t, nil)
		m.serveWeb(true)
		m.takeReads("")
		m.publish("Allocation", webAlloc(""))
		expectReads(t, m, "for a placement", "allocation/x?stale")

		m.publish("Allocation", webAlloc(`, "ModifyIndex": 8, "DeploymentStatus": {"Healthy": true}`))
		m.publish("Allocation", webAlloc(""))
		m.publish("Node", `{"ID": "a", "Name": "a", "Status": "ready", "SchedulingEligibility": "ineligible", "ModifyIndex": 9}`)
		m.publish("Evaluation", `{"Namespace": "default", "JobID": "web", "QueuedAllocations": {"app": 0}}`)
		m.publish("Job", `{"Namespace": "default", "ID": "report", "Type": "batch"}`)
		m.publish("Deployment", `{"Namespace": "default", "JobID": "web", "Status": "successful"}`)
		if node := c.View().Nodes[0]; !node.Cordoned || !node.Pods[0].Ready || node.Pods[0].Shape.Owner != "job/default/web" {
			t.Errorf("the view has %+v, with %+v", node, node.Pods[0])
		}
		m.publish("Allocation", webAlloc(`, "ModifyIndex": 10, "AllocModifyIndex": 10, "DesiredStatus": "stop"`))
		m.publish("Allocation", webAlloc(`, "ModifyIndex": 11, "ClientStatus": "complete"`))
		m.publish("Allocation", webAlloc(`, "ModifyIndex": 8`))
		expectView(t, c, "once it has ended", "a:0")
		expectReads(t, m, "for changes of state", "")
	})
}

func TestAnUpdateInPlaceIsReadWithItsJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, m := watching(t, nil)
		m.serveWeb(true)
		m.publish("Allocation", webAlloc(""))
		const updated = `, "ModifyIndex": 8, "AllocModifyIndex": 8`
		m.answer("allocation/x", webAlloc(updated+`, "Job": `+jobWith(`"Version": 1, "Meta": {"neap.dev.do-not-disrupt": "true"}`, "")))
		m.publish("Allocation", webAlloc(updated))
		if got := c.View().Nodes[0].Pods[0].Shape.Guards.Pinned; got != metaDoNotDisruptDotted {
			t.Errorf("it is pinned by %q", got)
		}
	})
}

func TestAPurgedJobTakesItsAllocationsWithIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, m := watching(t, nil)
		m.serveWeb(true)
		m.publish("Allocation", webAlloc(""))
		expectView(t, c, "while it runs", "a:1")
		m.serveA("")
		m.publish("Job", `{"Namespace": "default", "ID": "web", "Type": "batch"}, "Deleted": true`)
		expectView(t, c, "once it is purged", "a:0")
		for _, want := range []int{1, 0} {
			_, err := c.ReadNode(t.Context(), nodeA)
			must(t, err)
			if blockers, err := c.Lingering(t.Context(), nodeA); err != nil || len(blockers) != want {
				t.Errorf("the client waits for %v, want %d: %v", blockers, want, err)
			}
			time.Sleep(purgeLag + defaultKillTimeout)
		}
	})
}

func TestAPoststopTaskIsGivenTimeBeyondItsKillTimeout(t *testing.T) {
	job := decode[api.Job](t, jobJSON(`, "Tasks": [{}, {"Lifecycle": {"Hook": "poststop"}}]`, ""))
	if got, want := timeToStop(job.TaskGroups[0]), 15*time.Minute+10*time.Second; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAllocationsAreListedOnlyForAnAudit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, m := watching(t, nil)
		m.takeReads("")
		// The event about this allocation is lost, and a later one hides that.
		m.serveWeb(true)
		m.publish("Evaluation", `{}`)
		time.Sleep(auditEvery - time.Second)
		expectView(t, c, "before the audit", "a:0")
		if reads := slices.Compact(m.takeReads("allocations")); !slices.Equal(reads, []string{"allocations?index"}) {
			t.Errorf("it read %v", reads)
		}
		time.Sleep(listEvery)
		expectView(t, c, "after the audit", "a:1")
		if reads := m.takeReads("allocations"); !slices.Equal(reads, []string{"allocations?index", "allocations?stale"}) {
			t.Errorf("it read %v", reads)
		}
	})
}

func TestALaggingServerIsNotBelieved(t *testing.T) {
	c, m := mockCluster(t, nil)
	m.serveA("")
	m.serveWeb(true)
	m.lagging = true
	must(t, c.watcher.list(t.Context()))
	if nodes := c.View().Nodes; len(nodes) != 1 || len(nodes[0].Pods) != 1 {
		t.Errorf("the view has %+v", nodes)
	}
}

func TestANewNamespaceRenewsTheSubscription(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, m := watching(t, nil)
		m.answer("namespaces", `[{"Name": "shop"}]`)
		m.serveWeb(false)
		time.Sleep(catchUpWithin)
		// The server of the next stream may not have this one yet.
		m.answer("namespaces", `[{"Name": "shop"}, {"Name": "bank"}]`)
		time.Sleep(time.Second)
		expectView(t, c, "once the wait has ended", "a:0 pending")
		time.Sleep(listEvery)
		synctest.Wait()
		if m.subscriptions != 3 {
			t.Errorf("it subscribed %d times", m.subscriptions)
		}
	})
}

func TestASlowReadDoesNotUndoWhatCameLater(t *testing.T) {
	m := newMirror(Options{})
	node := func(modified uint64, eligibility string) *api.Node {
		return &api.Node{ID: "a", Status: api.NodeStatusReady, SchedulingEligibility: eligibility, ModifyIndex: modified}
	}
	alloc := func(fields string) []*api.Allocation {
		return []*api.Allocation{decode[api.Allocation](t, webAlloc(`, "Job": `+jobJSON("", "")+fields))}
	}
	expect := func(when, want string) {
		t.Helper()
		if got := m.View().Nodes[0]; fmt.Sprint(got.Mark, " ", len(got.Pods)) != want {
			t.Errorf("%s, the view has %+v", when, got)
		}
	}
	version := m.notesVersion()
	m.putClient(node(6, api.NodeSchedulingIneligible), nil, 3)
	m.putNote(note{closed, "a"}, true)
	m.putNews(nil, alloc(""), 5)

	m.putClient(node(5, api.NodeSchedulingEligible), nil, 1)
	m.dropClient("a", 2)
	m.replaceNotes(map[note]bool{}, version)
	expect("after older reads", "closed 1")
	m.putClient(node(5, api.NodeSchedulingEligible), alloc(`, "ModifyIndex": 9, "ClientStatus": "failed"`), 4)
	expect("after a read that began earlier, and saw later allocations", "closed 0")
	m.putClient(node(2, api.NodeSchedulingEligible), alloc(""), 6)
	expect("after a snapshot has been restored", "held 1")
}

func TestOnlyWorkChangesAClientsPods(t *testing.T) {
	for kind, want := range map[string]bool{"service": true, "batch": true, "system": false, "sysbatch": false} {
		for _, status := range []string{"running", "complete"} {
			m := newMirror(Options{})
			now := time.Now()
			addClient(t, m, "a", "", allocWith(t, jobWith(fmt.Sprintf(`"Type": %q`, kind), ""), 0,
				fmt.Sprintf(`, "ClientStatus": %q, "ModifyTime": %d`, status, now.UnixNano())))
			if got := !m.View().Nodes[0].PodsChanged.Before(now); got != want {
				t.Errorf("a %s allocation that is %s counts as a change: %t", kind, status, got)
			}
		}
	}
}
