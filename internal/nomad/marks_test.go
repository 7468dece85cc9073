package nomad

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/disrupt"
	"github.com/neap/neap/internal/model"
)

const ineligibleClient = `, "SchedulingEligibility": "ineligible"`

var nodeA = &model.Node{Name: "a", UID: "a"}

// serveA gives the mock one client, which is ready and eligible but for the further fields.
func (m *mock) serveA(fields string) {
	m.answer("nodes", `[{"ID": "a"}]`)
	m.answer("node/a", `{"ID": "a", "Name": "a", "Status": "ready", "SchedulingEligibility": "eligible"`+fields+`}`)
	m.answer("node/a/allocations", `[]`)
}

// restart returns a new process that has read the mock.
func (m *mock) restart() *Cluster {
	c, _ := m.replica()
	must(m.t, c.watcher.list(m.t.Context()))
	return c
}

// expectMark checks that the process that made a change, and one that starts later, see the same.
func expectMark(t *testing.T, m *mock, c *Cluster, want string) {
	t.Helper()
	for _, view := range []adapter.View{c.View(), m.restart().View()} {
		got := "hidden"
		for _, node := range view.Nodes {
			got = fmt.Sprintf("mark=%s cordoned=%t", node.Mark, node.Cordoned)
		}
		if got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
	}
}

func TestOpeningLiftsOnlyNeapsOwnCordon(t *testing.T) {
	drained := func(by string, ago time.Duration) string {
		return fmt.Sprintf(`%s, "LastDrain": {"StartedAt": %q, "Meta": {"drained_by": %q}}`, ineligibleClient, time.Now().Add(-ago).Format(time.RFC3339), by)
	}
	for name, test := range map[string]struct {
		before, meanwhile string
		cordoned          bool
	}{
		"closed by Neap alone":         {},
		"ineligible before":            {before: ineligibleClient, cordoned: true},
		"drained by Neap":              {meanwhile: drained("neap", -time.Minute)},
		"drained by an operator since": {meanwhile: drained("", -time.Minute), cordoned: true},
		"drained by one long ago":      {meanwhile: drained("", time.Hour)},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMock(t, nil)
			m.serveA(test.before)
			for range 2 {
				c := m.restart()
				must(t, c.Mark(t.Context(), nodeA, model.Closed))
				expectMark(t, m, c, fmt.Sprintf("mark=closed cordoned=%t", test.before != ""))
			}
			if test.meanwhile != "" {
				m.serveA(test.meanwhile)
			}
			c := m.restart()
			must(t, c.Mark(t.Context(), nodeA, model.Open))
			expectMark(t, m, c, fmt.Sprintf("mark= cordoned=%t", test.cordoned))
			if len(m.vars) > 0 {
				t.Errorf("notes are left: %v", m.vars)
			}
		})
	}
}

func TestAMarkThatIsCutShortNeverLooksLikeAnothersCordon(t *testing.T) {
	const closedNote = "var/neap/default/nodes/closed/a"
	for _, failing := range []string{closedNote, "node/a/eligibility"} {
		t.Run(failing, func(t *testing.T) {
			m := newMock(t, nil)
			m.serveA("")
			for _, mark := range []model.Mark{model.Closed, model.Open} {
				m.unwritable = failing
				if m.restart().Mark(t.Context(), nodeA, mark) == nil {
					t.Fatalf("%q was set although a request failed", mark)
				}
				m.unwritable = ""
				c := m.restart()
				if node := c.View().Nodes[0]; node.Cordoned || node.Mark == mark {
					t.Fatalf("halfway to %q, the mark is %q and cordoned is %t", mark, node.Mark, node.Cordoned)
				}
				must(t, c.Mark(t.Context(), nodeA, mark))
				expectMark(t, m, c, fmt.Sprintf("mark=%s cordoned=false", mark))
			}
		})
	}
}

func TestOnlyNeapsOwnDrainIsStopped(t *testing.T) {
	for by, want := range map[string]int{"neap": 2, "operator": 0} {
		c, m := mockCluster(t, nil)
		m.serveA(fmt.Sprintf(`%s, "DrainStrategy": {}, "LastDrain": {"Meta": {"drained_by": %q}}`, ineligibleClient, by))
		must(t, c.Undrain(t.Context(), nodeA))
		must(t, c.Mark(t.Context(), nodeA, model.Open))
		const stop = `node/a/drain {"NodeID":"a","DrainSpec":null,"MarkEligible":false`
		if got := strings.Count(strings.Join(m.writes, "\n"), stop); got != want {
			t.Errorf("a drain by %s was stopped %d times: %q", by, got, m.writes)
		}
	}
}

func TestAForgottenClientIsHiddenUntilNomadCollectsIt(t *testing.T) {
	m := newMock(t, nil)
	m.serveA("")
	c := m.restart()
	must(t, c.Forget(t.Context(), nodeA, nil))
	expectMark(t, m, c, "hidden")
	if got := slices.Collect(maps.Keys(m.vars)); !slices.Equal(got, []string{"neap/default/nodes/gone/a"}) {
		t.Errorf("the notes are %v", got)
	}

	m.answer("node/a", "")
	must(t, c.Forget(t.Context(), nodeA, nil))
	if len(m.vars) > 0 {
		t.Errorf("a note outlasts its client: %v", m.vars)
	}
}

func TestNothingIsWrittenForAClientThatIsGone(t *testing.T) {
	c, m := mockCluster(t, nil)
	_, evictErr := c.Evict(t.Context(), disrupt.Eviction{Node: nodeA, Pods: []*model.Pod{{Shape: &model.Shape{}}}})
	_, readErr := c.ReadNode(t.Context(), nodeA)
	for i, err := range []error{evictErr, readErr, c.Mark(t.Context(), nodeA, model.Closed), c.Undrain(t.Context(), nodeA)} {
		if !errors.Is(err, adapter.ErrGone) || len(m.writes) > 0 {
			t.Errorf("call %d gave %v after %q", i, err, m.writes)
		}
	}
}
