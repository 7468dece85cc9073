package verify

import "github.com/neap/neap/internal/model"

// index is a snapshot with its parts by name. It never changes.
type index struct {
	s      *model.Snapshot
	pools  map[string]*model.Pool
	groups map[string]*model.Group
	nodes  map[string]*model.Node
}

func newIndex(s *model.Snapshot) *index {
	x := &index{
		s:      s,
		pools:  make(map[string]*model.Pool, len(s.Pools)),
		groups: make(map[string]*model.Group, len(s.Groups)),
		nodes:  make(map[string]*model.Node, len(s.Nodes)),
	}
	for _, pool := range s.Pools {
		x.pools[pool.Name] = pool
	}
	for _, group := range s.Groups {
		x.groups[group.Name] = group
	}
	for _, node := range s.Nodes {
		x.nodes[node.Name] = node
	}
	return x
}

func going(node *model.Node) bool { return node.State == model.Closing || node.State == model.Leaving }

func (x *index) expendable(shape *model.Shape) bool {
	return !shape.Daemon && shape.Priority < x.s.Settings.ExpendableBelow
}

func (x *index) selects(selector model.PodSelector, shape *model.Shape) bool {
	return selector.Matches(shape, x.s.Namespaces[shape.Namespace])
}

// matters reports whether a running pod has any say in the fate of its node.
func (x *index) matters(pod *model.Pod) bool {
	return !pod.Terminating && !pod.Shape.Daemon && !x.expendable(pod.Shape)
}

// needsHome reports whether a running pod comes back as demand when its node goes.
func (x *index) needsHome(pod *model.Pod) bool {
	return x.matters(pod) && !pod.Shape.Guards.Bare && !pod.Shape.Guards.OwnerGone
}

// overdue reports whether the grace is over for which protections keep a node that has to go.
func (x *index) overdue(rm removal) bool {
	since := rm.node.DueSince
	return rm.escalates() && (x.s.Destination || !since.IsZero() && !since.Add(*rm.pool.Disruption.TerminationGracePeriod).After(x.s.Now))
}
