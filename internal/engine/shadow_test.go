package engine

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/neap/neap/internal/engine/effect"
)

func TestShadowModeWritesNothingAndShowsTheSaving(t *testing.T) {
	w := newWorld(t, "{}")
	web := shape("web", 4)
	w.submit(2, web)
	w.run(time.Minute)
	w.finish(web)
	w.submit(1, shape("huge", 64))
	w.setPools()
	w.opts.Store = nil
	w.effects = nil
	w.events = nil
	w.shadow = NewShadow(w.opts)
	writes := w.Writes
	w.run(5 * time.Minute)

	expect(t, "writes", w.Writes-writes, 0)
	for _, name := range w.effects {
		expect(t, name+" only reads", slices.Contains([]string{"cloud.Instances", "cloud.Limits", "cloud.MachineTypes", "plan.full", "plan.bound", "plan.lever"}, name), true)
	}
	cost := w.shadow.Status().Plan.Cost
	expect(t, "cost", fmt.Sprintf("%.2f to %.2f", cost.Before, cost.After), "0.84 to 0.00")
	expect(t, "removals reported", w.count(effect.ScaleDown), 2)
}
