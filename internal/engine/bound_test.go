package engine

import (
	"testing"
	"time"

	"github.com/neap/neap/internal/plan"
)

func TestTheStatusHasTheBoundThatAPlanProves(t *testing.T) {
	w, _ := running(t, "{}", 3)
	w.run(5 * time.Minute)
	proved := plan.Make(w.engine.planner.Snapshot()).Cost.LowerBound
	shown := w.engine.Status().LowerBound
	if proved <= 0 || shown < 0.97*proved || shown > 1.03*proved {
		t.Errorf("the status has %v, and a plan proves %v", shown, proved)
	}
}
