package engine

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/cloud/fake"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/model"
)

// The fixture is what a controller of the first release left behind. It must never be edited:
// a later format gets a file of its own.
func TestStateInFormat1IsResumed(t *testing.T) {
	data, err := os.ReadFile("testdata/format-1.json")
	expect(t, "error", err, nil)
	var stored struct {
		Ledger json.RawMessage       `json:"ledger"`
		Claims []*v1alpha1.NodeClaim `json:"claims"`
	}
	expect(t, "fields that are no longer known", yaml.UnmarshalStrict(data, &stored), nil)

	w := newWorld(t, "{disruption: {consolidation: Never}}", "{disruption: {consolidation: Never}}")
	w.addGroup("workers", 1)
	_ = w.cloud.UpdateGroup("workers", func(g *cloud.Group) {
		g.Pool = "b"
		g.Target = 1
	})
	w.cloud.AddInstance(cloud.Instance{ID: "old", State: cloud.Running, Group: "workers", Choice: cloud.Choice{MachineType: "c4"}, Created: w.now.Add(-time.Hour)})
	w.Document.Data = stored.Ledger
	for _, c := range stored.Claims {
		_, _ = w.PutClaim(t.Context(), c)
	}
	w.run(2 * time.Minute)

	w.expectFleet(2)
	launches := w.cloud.Calls(fake.OpLaunch)
	expect(t, "launch calls", len(launches), 1)
	expect(t, "request", launches[0].Request.Token+" "+string(launches[0].Request.Prepared), "neap-armedarmedarmedarmed image-1")
	expect(t, "targets", w.targets(), "[1]")
	expect(t, "the drain was finished", w.said(effect.Terminated, model.Drifted), true)
	expect(t, "drifted by its hash", w.count(effect.ScaleDown), 0)
	history := w.engine.Snapshot().History
	expect(t, "history", fmt.Sprint(len(history.Removals), len(history.Spending.Workloads)), "2 1")
}

func TestALaterFormatIsLeftAlone(t *testing.T) {
	w := newWorld(t, "{}")
	later := &v1alpha1.NodeClaim{Spec: v1alpha1.NodeClaimSpec{Format: v1alpha1.ClaimFormat + 1}}
	w.Kept["later"] = later
	w.submit(1, shape("web", 1))
	w.run(time.Minute)
	expect(t, "the claim", w.Kept["later"], later)
	expect(t, "instances", len(w.instances()), 0)
	expect(t, "said so", strings.Contains(w.engine.Status().Stale, "a later release"), true)
}
