package engine

import (
	"testing"
	"time"

	"github.com/neap/neap/internal/model"
)

func TestConsolidationPausesWhileItGetsNowhere(t *testing.T) {
	w, web := running(t, "{}", 1)
	e := w.engine
	s := e.snapshot()
	e.watchWork(s)
	arriveAt := func(bill float64) { e.noteConsolidation(&model.Plan{Cost: model.Cost{After: bill}}) }
	sitOut := func() (pause time.Duration) {
		for ; len(e.watchWork(s)) > 0; pause += time.Second {
			expect(t, "reason", e.watchWork(s)[0].Cause.Reason, model.NoProgress)
			e.now = e.now.Add(time.Second)
		}
		return pause
	}
	for _, step := range []struct {
		bill  float64
		pause time.Duration
	}{{10, 0}, {9, 0}, {9, 30 * time.Second}, {11, time.Minute}, {8, 0}} {
		arriveAt(step.bill)
		expect(t, "pause", sitOut(), step.pause)
	}

	arriveAt(8)
	s.Pending = append(s.Pending, w.pod(web))
	expect(t, "pause once the work has changed", sitOut(), 0)
}
