package engine

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/market"
	"github.com/neap/neap/internal/model"
)

// fleet is the orchestrator's nodes, joined with what claims say of them.
type fleet struct {
	view View
	// byInstance and byName index the view's nodes.
	byInstance map[string]*model.Node
	byName     map[string]*member
	members    []*member
	// pods counts those on nodes.
	pods int

	// nodes is every node as plans see it, or nil if that must be worked out again.
	nodes []*model.Node
	// revision grows whenever nodes is out of date.
	revision uint64
	// groupOf gives the group of each listed instance, for a dry run, which has no claims.
	groupOf map[string]string
}

// member is a node of the view.
type member struct {
	node *model.Node
	// claim is the one that the node last had, which spares looking for it.
	claim *claim
	// shown is the node as plans see it.
	shown *model.Node
	// due is why the node must be replaced, as of the latest scan.
	due model.Reason
	// mark and finalizer pace the lifting of either from a node that has no claim.
	mark, finalizer gate
	// kept is the latest cause, told in an event, for which the node stays.
	kept model.Reason
}

func (e *Engine) reshow(c *claim) {
	c.shown = nil
	e.claims.wake(c)
	if c.node != nil && e.fleet.byName[c.node.Name] != nil {
		e.fleet.byName[c.node.Name].shown = nil
	}
	e.fleet.outdate()
}

func (e *Engine) reshowAll() {
	for _, c := range e.claims.all {
		c.shown = nil
	}
	for _, m := range e.fleet.members {
		m.shown = nil
	}
	e.fleet.outdate()
}

func (f *fleet) outdate() {
	f.nodes = nil
	f.revision++
}

// observe takes in what has changed in the cluster and in the cloud.
func (e *Engine) observe() {
	view := e.opts.Cluster.View()
	f := &e.fleet
	changed := f.byName == nil || view.Revision != f.view.Revision || (view.Stale == nil) != (f.view.Stale == nil)
	f.view = view
	if changed {
		e.observeNodes()
		e.observeDemand()
	}
	if l := e.inventory.listing; !l.handled {
		// A market from before the listing would know no owner of a group that has come back.
		e.openMarket()
		l.handled = true
		e.observeListing(l)
	}
}

// observeNodes walks the old and the new nodes side by side, both being sorted by name, so that a
// node that has not changed costs one comparison.
func (e *Engine) observeNodes() {
	f := &e.fleet
	if f.byName == nil {
		f.byName = map[string]*member{}
		f.byInstance = map[string]*model.Node{}
	}
	old := f.members
	members := make([]*member, 0, len(f.view.Nodes))
	var arrived []*model.Node
	for _, n := range f.view.Nodes {
		for len(old) > 0 && old[0].node != n && old[0].node.Name < n.Name {
			e.depart(old[0].node)
			old = old[1:]
		}
		var m *member
		if len(old) > 0 && (old[0].node == n || old[0].node.Name == n.Name) {
			m = old[0]
			old = old[1:]
			if m.node != n && (m.node.UID != n.UID || m.node.ProviderID != n.ProviderID) {
				e.depart(m.node)
				m = nil
			}
		}
		if m == nil {
			m = &member{}
			f.byName[n.Name] = m
		}
		if m.node != n {
			e.scan.stirred = e.scan.stirred || stirs(m.node, n)
			if m.node != nil {
				f.pods -= len(m.node.Pods)
			}
			m.node = n
			m.shown = nil
			f.pods += len(n.Pods)
			arrived = append(arrived, n)
		}
		members = append(members, m)
	}
	for _, m := range old {
		e.depart(m.node)
	}
	for _, n := range arrived {
		// A machine that joins anew under another name leaves a dead node behind.
		rival := f.byInstance[n.ProviderID]
		if n.ProviderID != "" && (rival == nil || rival.Name == n.Name || n.State == model.Ready || rival.State != model.Ready) {
			f.byInstance[n.ProviderID] = n
			e.attach(n.ProviderID, n)
		}
	}
	f.members = members
	if len(arrived) > 0 {
		f.outdate()
	}
}

func (e *Engine) depart(n *model.Node) {
	f := &e.fleet
	e.scan.stirred = true
	delete(f.byName, n.Name)
	f.pods -= len(n.Pods)
	if f.byInstance[n.ProviderID] == n {
		delete(f.byInstance, n.ProviderID)
		e.attach(n.ProviderID, nil)
	}
	f.outdate()
}

func (e *Engine) attach(instance string, n *model.Node) {
	if c := e.claims.byInstance[instance]; c != nil {
		c.node = n
		c.shown = nil
		c.missingSince = time.Time{}
		e.claims.wake(c)
	}
}

// claimOf returns the claim of a node of the view, or nil.
func (e *Engine) claimOf(n *model.Node) *claim {
	if c := e.claims.byInstance[n.ProviderID]; c != nil && c.node == n {
		return c
	}
	return nil
}

// claimNamed returns the live claim that a plan knows by that name, or nil.
func (e *Engine) claimNamed(name string) *claim {
	if m := e.fleet.byName[name]; m != nil {
		return e.claimOf(m.node)
	}
	if c := e.claims.byName[name]; c != nil && !c.dropped {
		return c
	}
	return nil
}

// nodes returns every node and every machine on its way, sorted by name. The slice is immutable.
func (e *Engine) nodes() []*model.Node {
	f := &e.fleet
	if f.nodes != nil {
		return f.nodes
	}
	var absent []*model.Node
	for _, c := range e.claims.awake {
		if c.node == nil && !c.dropped {
			absent = append(absent, e.show(c))
		}
	}
	slices.SortFunc(absent, func(a, b *model.Node) int { return cmp.Compare(a.Name, b.Name) })
	f.nodes = make([]*model.Node, 0, len(f.members)+len(absent))
	for _, m := range f.members {
		for len(absent) > 0 && absent[0].Name < m.node.Name {
			f.nodes = append(f.nodes, absent[0])
			absent = absent[1:]
		}
		if m.shown == nil {
			m.shown = e.showMember(m)
		}
		f.nodes = append(f.nodes, m.shown)
	}
	f.nodes = append(f.nodes, absent...)
	return f.nodes
}

func (e *Engine) showMember(m *member) *model.Node {
	if c := e.claimOf(m.node); c != nil {
		return e.show(c)
	}
	bare := *m.node
	bare.Group = cmp.Or(e.fleet.groupOf[bare.ProviderID], bare.Group)
	n := e.inventory.market.Own(&bare)
	_, buried := e.strays.buried[n.ProviderID]
	switch {
	case e.opts.DryRun:
		// A dry run shows what Neap would do in the place of the present autoscaler.
		n.Due = m.due
		if n.Pool != "" && foreign(n) {
			n.Pinned = nil
		}
	case buried:
		n.State = model.Leaving
		n.Pool = ""
		n.Group = ""
		n.Price = 0
	case foreign(n):
		n.Pool = ""
		n.Group = ""
		n.Price = 0
	case n.Pool != "" && n.Pinned == nil:
		n.Pinned = &model.Blocker{
			Reason: model.NotAutoscaled, Object: "node/" + n.Name,
			Detail: "names a pool, but the cloud has not confirmed its machine as one that Neap may manage",
		}
	}
	return n
}

func foreign(n *model.Node) bool {
	return n.Pinned != nil && n.Pinned.Reason == model.OwnedByAnotherAutoscaler
}

// show returns the claim as plans see it.
func (e *Engine) show(c *claim) *model.Node {
	if c.shown != nil {
		return c.shown
	}
	if c.node == nil || c.coming() {
		o := e.inventory.market.Offering(c.Spec.Pool, c.key())
		if o == nil && c.offered.Allocatable == nil {
			o = e.inventory.market.Withdrawn(c.Spec.Pool, c.key())
		}
		if o != nil {
			c.offered = o.Machine
		}
	}
	n := model.Node{Machine: c.offered, Name: c.Name, ProviderID: c.Status.ProviderID, State: model.Upcoming, Created: c.Status.Since.Time}
	if c.node != nil {
		n = *c.node
		n.Due = e.fleet.byName[n.Name].due
		n.DueSince = c.Status.DueSince.Time
	}
	n.Pool = c.Spec.Pool
	n.Group = c.Spec.Group
	if c.node == nil && c.Spec.Group != "" && c.Status.ProviderID != "" {
		n.Zone = cmp.Or(n.Zone, c.Spec.Zone)
	} else if c.Spec.Group == "" || c.node == nil {
		n.InstanceType = cmp.Or(c.Spec.InstanceType, n.InstanceType)
		n.Zone = cmp.Or(c.Spec.Zone, n.Zone)
	}
	n.CapacityType = cmp.Or(model.CapacityType(c.Spec.CapacityType), n.CapacityType)
	e.showPhase(c, &n)

	c.shown = e.inventory.market.Own(&n)
	if c.shown.Price == 0 && c.Spec.Price > 0 {
		c.shown.Price = c.Spec.Price
		c.shown.Unpriced = false
	}
	c.shown.Pinned = cmp.Or(n.Pinned, e.pin(c))
	return c.shown
}

func (e *Engine) showPhase(c *claim, n *model.Node) {
	removal := c.Status.Removal
	switch {
	case c.coming() && c.node == nil:
		if e.overdue(c) {
			n.State = model.Unready
		}
	case c.coming():
		if !c.Spec.Found || e.starting(c) && !e.overdue(c) {
			e.showStarting(c, n)
		}
	case c.is(v1alpha1.Ready) && c.node != nil:
		switch {
		case c.Status.WindingDown:
			n.Mark = model.Closed
		case c.spare:
			n.Mark = model.Discouraged
		default:
			n.Mark = model.Open
		}
		// A node that has only just been opened has had no chance to be needed.
		if !c.Spec.Found && n.PodsChanged.Before(c.Status.Since.Time) {
			n.PodsChanged = c.Status.Since.Time
		}
	case c.closing() && c.node != nil && !model.Reason(removal.Reason).Forced():
		n.State = model.Closing
		n.Mark = model.Closed
	default:
		n.State = model.Leaving
	}
	if removal != nil && model.Reason(removal.Reason).Planned() {
		n.Going = model.Reason(removal.Reason)
		n.NeedsFreeRoom = removal.NeedsFreeRoom
	}
}

// showStarting makes a node that has joined look as it will once it has started.
func (e *Engine) showStarting(c *claim, n *model.Node) {
	n.State = model.Upcoming
	n.Taints = slices.DeleteFunc(slices.Clone(n.Taints), func(t model.Taint) bool { return e.startupTaint(c, t) })
	if c.is(v1alpha1.Launched) {
		n.Labels = e.joinLabels(c)
		maps.Copy(n.Labels, c.node.Labels)
	}
	n.Allocatable = model.Resources{}
	maps.Copy(n.Allocatable, c.offered.Allocatable)
	for name, amount := range c.node.Allocatable {
		if amount > 0 {
			n.Allocatable[name] = amount
		}
	}
}

// pin says why the engine keeps a node from being removed by choice, or returns nil.
func (e *Engine) pin(c *claim) *model.Blocker {
	switch {
	case c.Status.Replaces != "":
		return &model.Blocker{Reason: model.ReplacesOtherNodes, Object: "nodeclaim/" + c.Name, Detail: "was bought to replace nodes that have not drained yet"}
	case c.Spec.Group != "" && e.inventory.market.Group(c.Spec.Group) == nil:
		return &model.Blocker{Reason: model.StateUnknown, Object: "group/" + c.Spec.Group, Detail: "is not listed by the cloud"}
	case c.coming():
		return &model.Blocker{Reason: model.NotReadyYet, Object: "nodeclaim/" + c.Name, Detail: "is still starting"}
	}
	if pod := c.returned(); pod != nil {
		return &model.Blocker{
			Reason: model.ToleratesCordon, Object: "pod/" + pod.Name, Detail: "came back to the node when its predecessor was evicted from it",
			Remedy: "keep its scheduler from placing it on cordoned nodes, and delete it",
		}
	}
	return e.backoffs.removals.active(c.Name, e.now)
}

// returned is the pod that came back to the node during a drain, while that runs there.
func (c *claim) returned() *model.Pod {
	if c.Status.Returned == "" || c.node == nil {
		return nil
	}
	if i := slices.IndexFunc(c.node.Pods, func(pod *model.Pod) bool { return pod.UID == c.Status.Returned }); i >= 0 {
		return c.node.Pods[i]
	}
	return nil
}

// snapshot is the present state, for a plan. It shares nothing that the loop will change.
func (e *Engine) snapshot() *model.Snapshot {
	s := &model.Snapshot{Now: e.now, Seed: e.opts.Seed, Cluster: e.fleet.view.Cluster, Supply: e.supply()}
	s.SteersMoves = e.steers()
	s.Settings = market.Tighten(*e.opts.Settings, e.inventory.limits)
	s.Nodes, s.Pending = e.withHomes(e.nodes()), e.withIntent(s.Pending)
	s.Requests = slices.Clone(s.Requests)
	for i := range s.Requests {
		s.Requests[i].Pods = e.withIntent(s.Requests[i].Pods)
	}
	return s
}

// learn corrects the catalog by what real nodes turn out to have.
func (e *Engine) learn() {
	inv := &e.inventory
	if observed := inv.observed.Learn(e.nodes()); observed != inv.observed {
		inv.observed = observed
		inv.outdated = true
	}
	// A dialect learns from the nodes too, and does not say when.
	if _, ok := e.opts.Cluster.(Dialect); ok && inv.describedAt != len(e.fleet.members) {
		inv.describedAt = len(e.fleet.members)
		inv.outdated = true
	}
	e.openMarket()
}

// hasWork reports whether anything on the node would have to move.
func hasWork(n *model.Node) bool {
	return slices.ContainsFunc(n.Pods, (*model.Pod).IsWork)
}

func (e *Engine) past(t time.Time, d time.Duration) bool { return e.now.Sub(t) >= d }
