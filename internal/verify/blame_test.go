package verify

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/neap/neap/internal/model"
)

// culpritsOf spells all that a rejection names.
func culpritsOf(t *testing.T, w *world) []string {
	t.Helper()
	rejection, rejected := errors.AsType[Rejection](Plan(w.Snapshot, w.Plan))
	if !rejected {
		t.Fatal("the plan is accepted")
	}
	var objects []string
	for _, fault := range rejection {
		for _, culprit := range fault.Culprits {
			objects = append(objects, culprit.Object())
		}
	}
	slices.Sort(objects)
	return slices.Compact(objects)
}

func TestAFaultNamesItsCulprits(t *testing.T) {
	for name, test := range map[string]struct {
		want  string
		plant func(w *world)
	}{
		"a waiting pod names its workload": {"web", func(w *world) { w.web.AntiAffinity = podRule("web", model.LabelHostname) }},
		"or itself, if it has none": {"pod/ns/web-1", func(w *world) {
			w.web.Owner = ""
			w.Launch[0].Pods = w.Launch[0].Pods[:1]
		}},
		"a pod that moves by choice names the removal": {"node/goes", func(w *world) { w.api.AntiAffinity = podRule("db", model.LabelHostname) }},
		"a pod that must move names its workload": {"api", func(w *world) {
			w.goes.Due = model.Interrupted
			w.Remove[0].Reason = model.Interrupted
			w.api.AntiAffinity = podRule("db", model.LabelHostname)
		}},
		"a launch names its pods and its pool": {"nodepool/general web", func(w *world) { w.web.Requests[model.CPU] = 1500 }},
		"a limit does too":                     {"nodepool/general web", func(w *world) { w.pool.Limits.Nodes = new(1) }},
		"a protection names the removal":       {"node/goes", func(w *world) { w.guardAPI(0) }},
		"a floor does too":                     {"node/goes", func(w *world) { w.pool.MinNodes = 3 }},
		"a wrong total names nobody":           {"", func(w *world) { w.Cost.Before++ }},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld()
			w.web.Owner = "web"
			w.api.Owner = "api"
			test.plant(w)
			if got := strings.Join(culpritsOf(t, w), " "); got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

func TestALongRejectionNamesEveryCulpritAndPrintsOnlyTheFirst(t *testing.T) {
	w := newWorld()
	for i := range 3 * maxFaults {
		w.Pending = append(w.Pending, &model.Pod{Name: fmt.Sprint("ns/forgotten-", i), Shape: w.web})
	}
	if got := culpritsOf(t, w); len(got) != 3*maxFaults {
		t.Errorf("it names %v", got)
	}
	if lines := strings.Split(Plan(w.Snapshot, w.Plan).Error(), "\n"); len(lines) != maxFaults {
		t.Errorf("it has %d lines", len(lines))
	}
}
