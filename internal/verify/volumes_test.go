package verify

import (
	"errors"
	"testing"

	"github.com/neap/neap/internal/model"
)

func TestContestedVolumesAndRoom(t *testing.T) {
	onePod := []model.VolumeClaim{{Name: "ns/data", OnePod: true}}
	volume := func(name string, zones ...string) model.FreeVolume {
		return model.FreeVolume{Name: name, Terms: on(model.LabelZone, model.In, zones...)[0].Terms}
	}
	claim := func(name string, volumes ...model.FreeVolume) []model.VolumeClaim {
		return []model.VolumeClaim{{Name: name, Candidates: volumes}}
	}
	fill := func(w *world) {
		w.db.Priority = -100
		w.db.Requests[model.CPU] = 4000
	}
	for _, test := range []struct {
		name   string
		want   Kind
		change func(*world)
	}{
		{"a pod takes its claim along", "", func(w *world) { w.api.VolumeClaims = onePod }},
		{"two new pods on a claim for one", Volume, func(w *world) { w.web.VolumeClaims = onePod }},
		{"a claim for one that is in use", Volume, func(w *world) {
			w.api.VolumeClaims = onePod
			w.db.VolumeClaims = onePod
		}},
		{"its user is ending", "", func(w *world) {
			w.api.VolumeClaims = onePod
			w.db.VolumeClaims = onePod
			w.stays.Pods[0].Terminating = true
		}},
		{"one volume for two claims", Volume, func(w *world) { w.web.VolumeClaims = claim("", volume("x", "b")) }},
		{"one volume for a shared claim", "", func(w *world) { w.web.VolumeClaims = claim("ns/data", volume("x", "b")) }},
		{"the second volume is elsewhere", Volume, func(w *world) { w.web.VolumeClaims = claim("", volume("x", "b"), volume("y", "a")) }},
		{"a claim makes way for another", "", func(w *world) {
			w.api.VolumeClaims = claim("", volume("x", "a", "b"), volume("z", "a"))
			w.web.VolumeClaims = claim("", volume("x", "a", "b"), volume("y", "b"))
		}},
		{"a pod preempts", "", fill},
		{"one that never does", Resources, func(w *world) {
			fill(w)
			w.api.NeverPreempts = true
		}},
	} {
		w := newWorld()
		test.change(w)
		var got Kind
		err := Plan(w.Snapshot, w.Plan)
		if fault, ok := errors.AsType[*Fault](err); ok {
			got = fault.Kind
		}
		if got != test.want {
			t.Errorf("%s: got %v, want a fault of the kind %q", test.name, err, test.want)
		}
	}
}
