package contain

import (
	"cmp"
	"slices"
	"strings"

	"github.com/neap/neap/internal/model"
)

// complete makes the plan of a reduced snapshot one for the whole, and has it say what it does without.
func complete(s *model.Snapshot, p *model.Plan, aside []model.Aside) {
	if len(aside) == 0 {
		return
	}
	for _, a := range aside {
		blocker := blockerOf(a)
		p.Warnings = append(p.Warnings, model.Warning{Reason: a.Reason, Object: blocker.Object, Detail: blocker.Detail})
		if a.Kind == model.SearchCulprit && !s.GrowOnly {
			keepAll(s, p, *blocker)
		}
	}
	slices.SortStableFunc(p.Warnings, func(a, b model.Warning) int {
		return cmp.Or(cmp.Compare(a.Reason, b.Reason), strings.Compare(a.Object, b.Object))
	})
}

// keepAll gives each node its fate in a plan that was made for growth alone.
func keepAll(s *model.Snapshot, p *model.Plan, blocker model.Blocker) {
	for _, node := range s.Nodes {
		if !going(node) || slices.Contains(p.Reopen, node.Name) {
			p.Keep = append(p.Keep, model.Keep{Node: node.Name, Reason: blocker.Reason, Blockers: []model.Blocker{blocker}})
			continue
		}
		p.Remove = append(p.Remove, model.Removal{Node: node.Name, Reason: cmp.Or(node.Going, model.CurrentlyBeingDeleted)})
		if node.Pool != "" {
			p.Cost.After -= node.Price
		}
	}
}
