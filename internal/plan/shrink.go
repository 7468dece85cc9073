package plan

import "github.com/neap/neap/internal/model"

// UNBUILT: consolidation. Until then every node that is not on its way out stays.
func (p *planner) shrink() {
	for _, n := range p.state.Nodes()[:len(p.snap.Nodes)] {
		if n.Removed {
			p.plan.Remove = append(p.plan.Remove, model.Removal{Node: n.Name, Reason: n.Source.Going})
		} else {
			p.plan.Keep = append(p.plan.Keep, model.Keep{Node: n.Name, Reason: model.Paused, Blockers: []model.Blocker{}})
		}
	}
}
