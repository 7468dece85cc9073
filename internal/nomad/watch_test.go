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
	_, err := fmt.Fprintf(m.stream, `{"Index": 1, "Events": [{"Payload": {%q: %s}}]}`, kind, object)
	must(m.t, err)
	time.Sleep(2 * gatherFor)
	synctest.Wait()
}

// serveWeb gives the mock the job web, of which one allocation either waits or runs on a.
func (m *mock) serveWeb(placed bool) {
	job := jobJSON("", "")
	summary := `{"Summary": {"app": {"Queued": 1}}}`
	if placed {
		summary = `{}`
		alloc := `[{"ID": "x", "Namespace": "default", "Name": "web.app[0]", "NodeID": "a", "TaskGroup": "app",
			"ModifyIndex": 7, "DesiredStatus": "run", "ClientStatus": "running", "Job": ` + job + `}]`
		m.answer("allocations", alloc)
		m.answer("node/a/allocations", alloc)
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

func TestEventsKeepTheViewUpToDate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, m := watching(t, nil)
		expectView(t, c, "at first", "a:0")
		<-c.Changed()

		m.serveWeb(false)
		m.publish("Evaluation", `{"Namespace": "default", "JobID": "web"}`)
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
		m.publish("Allocation", `{"Namespace": "default", "JobID": "web", "NodeID": "a"}`)
		expectView(t, c, "once it is placed", "a:1")
		if reads := m.takeReads(""); slices.Index(reads, "job/web/summary") < slices.Index(reads, "node/a/allocations") {
			t.Errorf("the job was read before the client: %v", reads)
		}

		m.answer("node/a", "")
		m.publish("Node", `{"ID": "a"}`)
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
		time.Sleep(listEvery)
		expectView(t, c, "once it is placed", "a:1")

		m.takeReads("")
		time.Sleep(listEvery)
		synctest.Wait()
		if reads := m.takeReads("node/"); len(reads) > 0 {
			t.Errorf("with no change, it read %v", reads)
		}

		m.answer("nodes", "[]")
		m.answer("node/a", "")
		time.Sleep(listEvery)
		expectView(t, c, "after a purge", "")
	})
}

func TestAFailedReadKeepsTheViewStaleUntilAWholeListing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, m := watching(t, nil)
		m.answer("node/a", "fail")
		m.answer("jobs", "fail")
		m.publish("Node", `{"ID": "a"}`)
		expectView(t, c, "after a failed read", "stale a:0")
		m.serveA("")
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

func TestASlowReadDoesNotUndoALaterOne(t *testing.T) {
	m := newMirror(Options{})
	put := func(read uint64, eligibility string) {
		c := newClient(&api.Node{ID: "a", Status: api.NodeStatusReady, SchedulingEligibility: eligibility})
		c.read = read
		m.putClient(c, nil)
	}
	version := m.notesVersion()
	put(3, api.NodeSchedulingIneligible)
	m.putNote(note{closed, "a"}, true)

	put(1, api.NodeSchedulingEligible)
	m.dropClient("a", 2)
	m.replaceNotes(map[note]bool{}, version)
	if nodes := m.View().Nodes; len(nodes) != 1 || nodes[0].Mark != "closed" {
		t.Errorf("the view has %+v", nodes)
	}
}
