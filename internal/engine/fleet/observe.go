package fleet

import (
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/model"
)

// Observe takes in a view, and reports whether it differs from the one before.
func (f *Fleet) Observe(view adapter.View) bool {
	trustChanged := (view.Stale == nil) != (f.view.Stale == nil)
	changed := !f.Observed() || view.Revision != f.view.Revision || trustChanged
	f.view = view
	f.Inventory.FollowDialect(view.DialectRevision)
	if trustChanged {
		f.reshowAll()
	}
	if !changed {
		return false
	}
	if !f.Observed() {
		f.byName = map[string]*Member{}
		f.byInstance = map[model.InstanceKey]*model.Node{}
	}
	fresh := f.matchMembers()
	for _, n := range fresh {
		// A machine that joins anew under another name leaves a dead node behind.
		other := f.byInstance[model.KeyOf(n.ProviderID)]
		if n.ProviderID != "" && (other == nil || other.Name == n.Name || n.State == model.Ready || other.State != model.Ready) {
			f.attach(n)
		}
	}
	if len(fresh) > 0 {
		f.outdate()
	}
	return true
}

// matchMembers walks the members and the view's nodes side by side, both being sorted by name.
// It returns the nodes that are new or have changed.
func (f *Fleet) matchMembers() (fresh []*model.Node) {
	old := f.members
	f.members = make([]*Member, 0, len(f.view.Nodes))
	for _, n := range f.view.Nodes {
		for len(old) > 0 && old[0].Node != n && old[0].Node.Name < n.Name {
			f.depart(old[0].Node)
			old = old[1:]
		}
		var m *Member
		if len(old) > 0 && (old[0].Node == n || old[0].Node.Name == n.Name) {
			m = old[0]
			old = old[1:]
		}
		if m == nil || m.Node != n {
			m = f.update(m, n)
			fresh = append(fresh, n)
		}
		f.members = append(f.members, m)
	}
	for _, m := range old {
		f.depart(m.Node)
	}
	return fresh
}

// update returns the member for a node that has changed, or that is new if m is nil.
func (f *Fleet) update(m *Member, n *model.Node) *Member {
	f.pods += len(n.Pods)
	if m != nil && m.Node.UID == n.UID && m.Node.ProviderID == n.ProviderID {
		if callsForScan(m.Node, n) {
			f.Scan.Wake()
		}
		f.pods -= len(m.Node.Pods)
		m.Node = n
		m.shown = nil
		return m
	}
	if m != nil {
		f.depart(m.Node)
	}
	f.Scan.Wake()
	m = &Member{Node: n}
	f.byName[n.Name] = m
	return m
}

// callsForScan reports whether a change of a node is more than pods coming and going.
func callsForScan(before, after *model.Node) bool {
	return before.State != after.State || before.Retiring != after.Retiring || before.Cordoned != after.Cordoned ||
		(before.Pinned == nil) != (after.Pinned == nil) || before.HasWork() && !after.HasWork()
}

func (f *Fleet) depart(n *model.Node) {
	f.Scan.Wake()
	delete(f.byName, n.Name)
	f.pods -= len(n.Pods)
	if f.byInstance[model.KeyOf(n.ProviderID)] == n {
		delete(f.byInstance, model.KeyOf(n.ProviderID))
		f.setNode(n.ProviderID, nil)
	}
	f.outdate()
}

// attach makes a node the one of its machine.
func (f *Fleet) attach(n *model.Node) {
	f.byInstance[model.KeyOf(n.ProviderID)] = n
	f.setNode(n.ProviderID, n)
}

func (f *Fleet) setNode(instance string, n *model.Node) {
	if c := f.Claims.OfInstance(instance); c != nil {
		c.Node = n
		delete(f.shown, c)
		c.Wake()
	}
}
