package disrupt

import (
	"slices"

	"github.com/neap/neap/internal/contain"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/place"
)

// One survey serves all drains. A drain on which it panics is rolled back, and the others go on.

func attempt(step func()) (fault error) {
	defer contain.Recover(&fault)
	step()
	return nil
}

// isolate runs a step that concerns one drain, and reports whether it came through.
func (v *Survey) isolate(d *surveyed, step func()) bool {
	fault := attempt(step)
	if fault != nil {
		v.Faults = append(v.Faults, fault)
		d.pods = nil
		d.blockers = []model.Blocker{plannerFailed(d.node.Seen.Name)}
		d.objection = objection{why: Describe(d.blockers)}
	}
	return fault == nil
}

// nextSteering has search look for room for all drains. If that panics, it takes them in one by one, and leaves out each with which it does.
func (v *Survey) nextSteering(
	drains place.Drains, search func(*model.Snapshot, place.Drains) (place.Steering, []place.Homeless),
) (steering place.Steering, homeless []place.Homeless) {
	fault := attempt(func() { steering, homeless = search(v.snap, drains) })
	if fault == nil {
		return steering, homeless
	}
	var sound []string
	for _, name := range drains.Nodes {
		more := drains
		more.Nodes = append(slices.Clone(sound), name)
		passed := v.isolate(v.byNode[name], func() { steering, homeless = search(v.snap, more) })
		if passed {
			sound = more.Nodes
		}
	}
	return steering, homeless
}
