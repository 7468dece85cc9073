package report

import (
	"cmp"
	"maps"
	"slices"

	"github.com/neap/neap/internal/lever"
	"github.com/neap/neap/internal/model"
)

// Stay is the nodes of the pools that stay for one reason. A node that has several is in several.
type Stay struct {
	Reason model.Reason
	Nodes  int
	Hourly float64
	// Example is one of the blockers, and Objects are all that are responsible.
	Example model.Blocker
	Objects []string
	// Protection says that there is a lever for the reason.
	Protection bool
}

// staysOf lists why nodes stay, with the dearest reason first. Of a node's blockers it takes the first, and each protection.
func staysOf(s *model.Snapshot, plan *model.Plan) []Stay {
	nodes := map[string]*model.Node{}
	for _, node := range s.Nodes {
		nodes[node.Name] = node
	}
	responsible := lever.Responsible(s, plan)
	stays := map[model.Reason]Stay{}
	for _, keep := range plan.Keep {
		counted := map[model.Reason]bool{}
		for i, blocker := range keep.Blockers {
			reason := blocker.Reason
			if nodes[keep.Node].Pool == "" || counted[reason] || i > 0 && !lever.Liftable(reason) {
				continue
			}
			counted[reason] = true
			stay, known := stays[reason]
			if !known {
				stay = Stay{Reason: reason, Example: blocker, Objects: responsible[reason], Protection: lever.Liftable(reason)}
			}
			stay.Nodes++
			stay.Hourly += nodes[keep.Node].Price
			stays[reason] = stay
		}
	}
	return slices.SortedFunc(maps.Values(stays), func(a, b Stay) int {
		return cmp.Or(cmp.Compare(b.Hourly, a.Hourly), cmp.Compare(a.Reason, b.Reason))
	})
}
