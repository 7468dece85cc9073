package plan

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/neap/neap/internal/model"
)

func TestWhy(t *testing.T) {
	f := newFleet()
	f.node("full", 2, "web web")
	f.node("guarded", 2, "db cache").PodsChanged = f.Now
	f.node("spare", 2, "").State = model.Unready
	f.pdb("db", 0)
	f.app("cache").Guards.LocalStorage = "scratch"
	f.app("huge").Requests[model.CPU] = 900_000
	f.Pending = []*model.Pod{f.pod("api"), f.pod("huge"), f.pod("late")}
	f.Pending[2].NotBefore = f.Now.Add(time.Hour)
	p := f.plan(t)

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
		why := WhyPod
		if kind == "node" {
			why = WhyNode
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

	if e, _ := WhyNode(f.Snapshot, p, "guarded"); e.HourlyCost != 0.2 || !e.NextCheck.Equal(f.Now.Add(time.Minute)) {
		t.Errorf("the cost is %v and the next check %v", e.HourlyCost, e.NextCheck)
	}
	if _, err := WhyNode(f.Snapshot, p, "nowhere"); !errors.Is(err, ErrUnknown) {
		t.Errorf("an unknown node gives %v", err)
	}
}
