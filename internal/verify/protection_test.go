package verify

import (
	"errors"
	"testing"
	"time"

	"github.com/neap/neap/internal/model"
)

func TestEachProtectionCatchesAPlanThatIgnoresIt(t *testing.T) {
	// beside puts another pod on the node that goes, for which the plan needs no home.
	beside := func(w *world, change func(*model.Pod)) {
		pod := &model.Pod{Name: "ns/other", Shape: shape("other"), Ready: true}
		change(pod)
		w.goes.Pods = append(w.goes.Pods, pod)
	}
	expire := func(w *world) {
		w.goes.Due = model.Expired
		w.Remove[0].Reason = model.Expired
		w.goes.DueSince = now.Add(-time.Hour)
		w.pool.Disruption.TerminationGracePeriod = new(time.Hour)
	}
	for name, plant := range map[string]func(*world){
		"a daemon's annotation": func(w *world) {
			beside(w, func(p *model.Pod) {
				p.Shape.Daemon = true
				p.Shape.Guards.Pinned = "an annotation"
			})
		},
		"a daemon's budget": func(w *world) {
			beside(w, func(p *model.Pod) { p.Shape.Daemon = true })
			w.Budgets = []model.DisruptionBudget{{Selector: selecting("other")}}
		},
		"a terminating pod's annotation": func(w *world) {
			beside(w, func(p *model.Pod) {
				p.Terminating = true
				p.Shape.Guards.Pinned = "an annotation"
			})
		},
		"the same on a node that is not ready": func(w *world) {
			beside(w, func(p *model.Pod) {
				p.Terminating = true
				p.Shape.Guards.Pinned = "an annotation"
			})
			w.goes.State = model.Unready
		},
		"a terminating pod's data": func(w *world) {
			beside(w, func(p *model.Pod) {
				p.Terminating = true
				p.Shape.Guards.LocalStorage = "data"
			})
		},
		"a running job": func(w *world) { w.api.Guards.Job = true },
		"a rollout":     func(w *world) { w.goes.Pods[0].Pinned = &model.Blocker{Reason: model.RolloutInProgress} },
		"the last ready replica": func(w *world) {
			w.api.Owner = "deployment/ns/api"
			w.stays.Pods = append(w.stays.Pods, &model.Pod{Name: "ns/api-starting", Shape: w.api})
		},
		"a pod that would come back": func(w *world) {
			w.api.Owner = "deployment/ns/api"
			w.api.Tolerations = []model.Toleration{{AnyValue: true}}
		},
		"a surge that the pool does not make": func(w *world) {
			w.api.Owner = "deployment/ns/api"
			w.Budgets = []model.DisruptionBudget{{Selector: selecting("api"), AllowsSurge: true}}
		},
		"a surge that shared devices rule out": func(w *world) {
			w.pool.Disruption.Surge = true
			w.api.Owner = "deployment/ns/api"
			w.api.DeviceClaims = []model.DeviceClaim{{Name: "gpu", Shared: "ns/gpu"}}
			w.stays.Devices = &model.Devices{}
			w.Budgets = []model.DisruptionBudget{{Selector: selecting("api"), AllowsSurge: true}}
		},
		"an override that is not recorded": func(w *world) {
			expire(w)
			w.api.Guards.Pinned = "an annotation"
		},
		"an override before the grace is over": func(w *world) {
			expire(w)
			w.goes.DueSince = now.Add(-time.Minute)
			w.api.Guards.Pinned = "an annotation"
			w.Remove[0].Overrides = []model.Blocker{{Reason: model.NotSafeToEvictAnnotation}}
		},
		"a host volume under a hard lifetime": func(w *world) {
			expire(w)
			w.goes.Pinned = &model.Blocker{Reason: model.HoldsHostVolume}
			w.Remove[0].Overrides = []model.Blocker{*w.goes.Pinned}
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld()
			plant(w)
			if fault, ok := errors.AsType[*Fault](Plan(w.Snapshot, w.Plan)); !ok || fault.Kind != Protection {
				t.Errorf("got %v, want a fault of kind %s", fault, Protection)
			}
		})
	}
}

func TestAPlanMustKeepWithinRationsAndMakeRoomForTheWholeSuccessor(t *testing.T) {
	for want, plant := range map[Kind]func(*world){
		"": func(*world) {},
		Budget: func(w *world) {
			w.History.Spending.Workloads = map[model.WorkloadID]model.Spent{model.IDOf(w.api.Owner): {Evictions: 1}}
		},
		Resources: func(w *world) { w.api.Shrunk = model.Resources{model.CPU: 1_000_000} },
	} {
		w := newWorld()
		w.api.Owner = "deployment/ns/api"
		w.pool.Disruption.Ration = &model.Ration{PerReplica: 2, LoneReplica: 1}
		plant(w)
		var got Kind
		if fault, ok := errors.AsType[*Fault](Plan(w.Snapshot, w.Plan)); ok {
			got = fault.Kind
		}
		if got != want {
			t.Errorf("got the fault %q, want %q", got, want)
		}
	}
}
