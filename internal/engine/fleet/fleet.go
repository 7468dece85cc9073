// Package fleet joins the orchestrator's nodes with the claims, and shows the two together as plans see them.
package fleet

import (
	"cmp"
	"iter"
	"time"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/backoff"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/engine/inventory"
	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/engine/store"
	"github.com/neap/neap/internal/model"
)

// Parts are what a Fleet works with.
type Parts struct {
	Turn      *effect.Turn
	Claims    *store.Claims
	Inventory *inventory.Inventory
	Backoffs  *backoff.Backoffs
	Growth    *pace.Growth
	Scan      *pace.Scan
}

// Fleet is every node, and every machine that is to become one.
//
// It is kept up to date by changes: a node or a claim that has not changed costs one comparison, and
// keeps the copy that was made of it for plans.
type Fleet struct {
	Parts
	// Startup says how far a new machine has come.
	Startup *Startup
	// Terminated has the machines that are known to be gone.
	Terminated *Tombstones

	view adapter.View
	// members are the view's nodes, in its order. byName is nil until a view has been seen.
	members []*Member
	byName  map[string]*Member
	// byInstance has one node for each machine. It is the Node of that machine's claim.
	byInstance map[model.InstanceKey]*model.Node
	// pods counts those on members.
	pods int

	// nodes is the result of Nodes, or nil if that must be worked out again. revision grows each time it becomes nil.
	nodes    []*model.Node
	revision uint64
	// shown has the results of Show that still hold.
	shown map[*store.Claim]*model.Node

	// groupOf gives the group of each listed machine, where no claims do.
	groupOf map[model.InstanceKey]string
	// unlearned is set while there are ready nodes that the market has not learned from.
	unlearned bool
}

// Member is a node of the view. It lasts for as long as the node keeps its name, its UID and its machine.
type Member struct {
	// Node is replaced whenever the view's is.
	Node *model.Node

	// due is why the node must be replaced, as of the latest scan.
	due model.Reason
	// shown is the node as plans see it, or nil if that must be worked out again.
	shown *model.Node
	// claim is the one that the node last had, which spares looking for it.
	claim *store.Claim
}

// Due is why the node must be replaced, or "".
func (m *Member) Due() model.Reason { return m.due }

// New returns a fleet that has seen no view.
func New(parts Parts) *Fleet {
	f := &Fleet{
		Parts: parts, Startup: newStartup(parts), Terminated: &Tombstones{turn: parts.Turn, since: map[model.InstanceKey]time.Time{}},
		shown: map[*store.Claim]*model.Node{},
	}
	parts.Claims.OnChange(f.Reshow)
	return f
}

// View returns the latest view.
func (f *Fleet) View() *adapter.View { return &f.view }

// Observed reports whether there has been a view.
func (f *Fleet) Observed() bool { return f.byName != nil }

// Stale says why nothing may be removed now, or returns nil: some read of the cluster, the cloud or the store has failed.
func (f *Fleet) Stale() error { return cmp.Or(f.view.Stale, f.Inventory.Err(), f.Claims.Err()) }

// NodesRevision grows with every change of what Nodes returns.
func (f *Fleet) NodesRevision() uint64 { return f.revision }

// Revision grows with every change of the cluster, the claims or the market.
func (f *Fleet) Revision() uint64 { return f.revision + f.view.Revision }

// Pods counts those on nodes.
func (f *Fleet) Pods() int { return f.pods }

// Members returns the view's nodes, sorted by name.
func (f *Fleet) Members() []*Member { return f.members }

// Member returns the view's node of that name, or nil.
func (f *Fleet) Member(name string) *Member { return f.byName[name] }

// NodeOfInstance returns a machine's node, or nil.
func (f *Fleet) NodeOfInstance(id string) *model.Node { return f.byInstance[model.KeyOf(id)] }

// ClaimOf returns the claim of a node of the view, or nil.
func (f *Fleet) ClaimOf(n *model.Node) *store.Claim {
	if c := f.Claims.OfInstance(n.ProviderID); c != nil && c.Node == n {
		return c
	}
	return nil
}

// ClaimNamed returns the live claim that a plan knows by that name, or nil. A plan knows it by its node's once it has one.
func (f *Fleet) ClaimNamed(name string) *store.Claim {
	if m := f.byName[name]; m != nil {
		return f.ClaimOf(m.Node)
	}
	if c := f.Claims.Named(name); c != nil && !c.Dropped() {
		return c
	}
	return nil
}

// Unclaimed yields the members that have no claim. On the way, a machine whose other node has gone is given the one that is left.
func (f *Fleet) Unclaimed() iter.Seq[*Member] {
	return func(yield func(*Member) bool) {
		for _, m := range f.members {
			n := m.Node
			if m.claim != nil && !m.claim.Dropped() && m.claim.Node == n {
				continue
			}
			if n.ProviderID != "" && f.byInstance[model.KeyOf(n.ProviderID)] == nil {
				f.attach(n)
				m.shown = nil
				f.outdate()
			}
			m.claim = f.ClaimOf(n)
			if m.claim == nil && !yield(m) {
				return
			}
		}
	}
}

// Bind gives a claim its machine, and that machine's node and price.
func (f *Fleet) Bind(c *store.Claim, instance cloud.Instance) {
	c.Node = f.byInstance[model.KeyOf(instance.ID)]
	c.Bind(instance)
	c.Spec.Price = knownPrice(f.Show(c))
	if !c.Spec.Found {
		c.Tell(effect.MachineLaunched, "", "launched %s as %s", c.Describe(), instance.ID)
	}
}

// RefreshMarket has a new market made if one is called for. Every node's owner and price may have changed then, and what is best to buy.
func (f *Fleet) RefreshMarket() {
	if f.Inventory.Rebuild() {
		f.reshowAll()
		f.Growth.PlanSoon()
	}
}

// Learn corrects the market by what real nodes turn out to have.
func (f *Fleet) Learn() {
	f.Inventory.Learn(f.Nodes())
	f.RefreshMarket()
}

// FitMarket has the market describe the labels, the devices and the limits on volumes that the cluster's pods and nodes call for.
func (f *Fleet) FitMarket() {
	f.Inventory.FitTo(&model.Cluster{Pending: f.view.Pending, Requests: f.view.Requests, Daemons: f.view.Daemons, Nodes: f.Nodes(), DeviceMatcher: f.view.DeviceMatcher})
	f.RefreshMarket()
}

// NodeOpened notes that there is a new ready node to learn from.
func (f *Fleet) NodeOpened() { f.unlearned = true }

// LearnFromNew is Learn, if a node has been opened since it was last called.
func (f *Fleet) LearnFromNew() {
	if f.unlearned {
		f.unlearned = false
		f.Learn()
	}
}

// Foreign reports whether a node belongs to another autoscaler.
func Foreign(n *model.Node) bool {
	return n.Pinned != nil && n.Pinned.Reason == model.OwnedByAnotherAutoscaler
}
