package plan_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan"
	"github.com/neap/neap/internal/plan/plantest"
)

func TestWhy(t *testing.T) {
	f := plantest.NewFleet()
	f.Node("full", 2, "web web")
	f.Node("guarded", 2, "db cache").PodsChanged = f.Now
	f.Node("spare", 2, "").State = model.Unready
	f.PDB("db", 0)
	f.App("cache").Guards.LocalStorage = "scratch"
	f.App("huge").Requests[model.CPU] = 900_000
	f.Pending = []*model.Pod{f.Pod("api"), f.Pod("huge"), f.Pod("late")}
	f.Pending[2].NotBefore = f.Now.Add(time.Hour)
	p := f.Plan(t)

	for _, test := range []struct {
		subject string
		reason  model.Reason
		// mentions are looked for in the summary and the blockers.
		mentions []string
	}{
		{"node/full", model.NoPlaceToMovePods, []string{"pod/ns/web-", "has too little cpu: 1 node"}},
		{"node/guarded", model.BlockedByPod, []string{"volume scratch", "poddisruptionbudget/ns/db", "less than 1m0s", "safe-to-evict"}},
		{"node/spare", model.Empty, []string{"to be removed"}},
		{"pod/ns/api-5", model.NodeComing, []string{"m4-2", "pool general"}},
		{"pod/ns/huge-6", model.NoOfferingFits, []string{"nodepool/general", "900 CPUs"}},
		{"pod/ns/late-7", model.ScaleUpDelayed, []string{"13:00"}},
		{"pod/ns/cache-4", model.Running, []string{"keeps that node", "volume scratch"}},
	} {
		kind, name, _ := strings.Cut(test.subject, "/")
		why := plan.WhyPod
		if kind == "node" {
			why = plan.WhyNode
		}
		e, err := why(f.Snapshot, p, name)
		if err != nil || e.Reason != test.reason || e.Subject != test.subject {
			t.Errorf("%s: got %+v, %v; want %s", test.subject, e, err, test.reason)
		}
		text := e.Summary
		for _, b := range e.Blockers {
			text += " " + b.Object + " " + b.Detail + " " + b.Remedy
		}
		for _, mention := range test.mentions {
			if !strings.Contains(text, mention) {
				t.Errorf("%s: %q does not mention %q", test.subject, text, mention)
			}
		}
	}

	if e, _ := plan.WhyNode(f.Snapshot, p, "guarded"); e.HourlyCost != 0.2 || !e.NextCheck.Equal(f.Now.Add(time.Minute)) {
		t.Errorf("the cost is %v and the next check %v", e.HourlyCost, e.NextCheck)
	}
	if _, err := plan.WhyNode(f.Snapshot, p, "nowhere"); !errors.Is(err, plan.ErrUnknown) {
		t.Errorf("an unknown node gives %v", err)
	}
}
