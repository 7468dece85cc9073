package verify

import (
	"errors"
	"testing"

	"github.com/neap/neap/internal/model"
)

func daemon(millicores int64) *model.Shape {
	return &model.Shape{Namespace: "ns", Owner: "daemonset/ns/agent", Daemon: true, Requests: model.Resources{model.CPU: millicores}}
}

// firstFault returns the kind of a plan's first fault, or "" if it has none.
func firstFault(w *world) Kind {
	if fault, rejected := errors.AsType[*Fault](Plan(w.Snapshot, w.Plan)); rejected {
		return fault.Kind
	}
	return ""
}

func TestADaemonThatAMachineCannotHoldCountsOnlyIfItsPoolCanDoBetter(t *testing.T) {
	for millicores, want := range map[int64]Kind{500: Resources, 3000: Resources, 5000: ""} {
		w := newWorld()
		w.Daemons = []*model.Shape{daemon(millicores)}
		if got := firstFault(w); got != want {
			t.Errorf("with %d millicores: got %q, want %q", millicores, got, want)
		}
	}
}

func TestAMachineMayBeTooSmallForADaemonOnlyForWantOfABetter(t *testing.T) {
	for name, test := range map[string]struct {
		want   Kind
		change func(w *world)
	}{
		"a better one is on sale":    {Resources, func(*world) {}},
		"it is sold out":             {"", func(w *world) { w.large.Available = new(0) }},
		"it would hold no pod":       {"", func(w *world) { w.Daemons[0] = daemon(3500) }},
		"the daemons are too many":   {"", func(w *world) { w.Daemons = append(w.Daemons, daemon(3000), daemon(3000)) }},
		"the work preempts a daemon": {"", func(w *world) { w.Daemons[0].Priority = -100 }},
		"the daemon is critical": {Resources, func(w *world) {
			w.large.Available = new(0)
			w.Daemons[0].Priority = 2_000_000_000
		}},
	} {
		w := newWorld()
		w.Daemons = []*model.Shape{daemon(3000)}
		w.Launch[0].Alternatives = nil
		test.change(w)
		if got := firstFault(w); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestANodeGoesForADaemonOnlyOnceAndIfThatLacksRoom(t *testing.T) {
	for name, test := range map[string]struct {
		want   Kind
		change func(w *world)
	}{
		"it lacks room":              {"", func(*world) {}},
		"it has room":                {Policy, func(w *world) { w.goes.WaitingDaemons[0].Shape = daemon(100) }},
		"the node was bought for it": {Policy, func(w *world) { w.goes.MadeRoom = true }},
		"it could not run":           {Policy, func(w *world) { w.goes.WaitingDaemons[0].Refused = &model.Blocker{Reason: model.VolumeUnavailable} }},
		"it is expendable":           {Policy, func(w *world) { w.goes.WaitingDaemons[0].Shape.Priority = -100 }},
		"a job would be lost":        {Protection, func(w *world) { w.api.Guards.Job = true }},
	} {
		w := newWorld()
		w.goes.WaitingDaemons = []*model.Pod{{Name: "ns/agent", Shape: daemon(3500)}}
		w.Remove[0].Reason = model.DaemonWithoutRoom
		test.change(w)
		if got := firstFault(w); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
