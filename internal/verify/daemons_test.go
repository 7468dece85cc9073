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

func TestANodeGoesForADaemonOnlyOnceAndIfThatLacksRoom(t *testing.T) {
	for name, test := range map[string]struct {
		want   Kind
		change func(w *world)
	}{
		"it lacks room":              {"", func(*world) {}},
		"it has room":                {Policy, func(w *world) { w.goes.WaitingDaemons[0].Shape = daemon(100) }},
		"the node was bought for it": {Policy, func(w *world) { w.goes.MadeRoom = true }},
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
