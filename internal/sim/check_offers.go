package sim

import (
	"fmt"
	"slices"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/sim/scenario"
)

// offers says, for the checks, what could be bought for a pod.
type offers struct {
	*env
	pools   *poolSet
	fleet   *fleet
	cluster *cluster
	store   *store
	// nodes remembers what nodeOf has made.
	nodes map[offeringWith]*node
	// tainted are the groups whose latest node joined with a taint that their template lacks.
	tainted map[string]bool
}

func (f *offers) all() []*model.Offering { return f.pools.market.Supply(f.now).Offerings }

// bareNodeOf returns the node that an offering would become, before its daemons.
func (f *offers) bareNodeOf(o *model.Offering) *node {
	n := &node{labels: merged(o.Labels, model.Labels{model.LabelHostname: "a new node"}), taints: o.Taints, allocatable: o.Allocatable, ready: true}
	f.cluster.describe(n)
	return n
}

// nodeOf returns the node that an offering would become, with the daemons that the scheduler would start on it.
// Those that work can preempt take no room.
func (f *offers) nodeOf(o *model.Offering) *node {
	key := offeringWith{o, len(f.cluster.daemons)}
	if f.nodes[key] != nil {
		return f.nodes[key]
	}
	n := f.bareNodeOf(o)
	for _, daemon := range f.cluster.daemons {
		if n.takes(daemon) && !expendable(daemon) {
			(&pod{workload: daemon, node: n}).occupy(1)
		}
	}
	f.nodes[key] = n
	return n
}

// offeringWith is an offering, while the cluster has so many daemons. Their number only grows.
type offeringWith struct {
	offering *model.Offering
	daemons  int
}

// ofClaim returns the offering that a claim was planned as, or nil.
func (f *offers) ofClaim(claim *v1alpha1.NodeClaim) *model.Offering {
	return f.pools.market.Offering(claim.Spec.Pool, keyOf(claim))
}

func keyOf(claim *v1alpha1.NodeClaim) model.Key {
	spec := &claim.Spec
	return model.Key{InstanceType: spec.InstanceType, Zone: spec.Zone, CapacityType: model.CapacityType(spec.CapacityType), Group: spec.Group}
}

// coming returns the nodes that the machines on their way will become, in no order.
func (f *offers) coming() []*node {
	var nodes []*node
	for _, claim := range f.store.claims {
		if o := f.ofClaim(claim); o != nil && claim.Status.Phase != v1alpha1.Ready && claim.Status.Removal == nil {
			nodes = append(nodes, f.nodeOf(o))
		}
	}
	return nodes
}

// needs reports whether nothing short of an offering's resort, of what the one who decided had seen, can hold a pod of the workload. To lack
// consent for the plain machines is no need for an accelerator.
func (f *offers) needs(load *workload, o *model.Offering, d decision) bool {
	if o.Burstable && !load.has(func(wish model.Wish) bool { return picksType(wish) || wish.Lists() && wish.Key == model.LabelCategory }) {
		return false
	}
	// A pool may let its accelerators compete on price. That makes them no plainer for a pod that asks for one.
	if o.Resort == model.Accelerated && load.Shape.Requests[model.GPU] > 0 {
		return true
	}
	return o.Resort == model.Ordinary || !slices.ContainsFunc(f.all(), func(plainer *model.Offering) bool {
		spoiled := f.tainted[plainer.Group] && !tolerates(load.Shape, foreignTaint)
		if plainer.Resort >= o.Resort || plainer.Burstable || spoiled || f.pools.unseen(plainer, d) {
			return false
		}
		spareAccelerator := o.Resort >= model.Accelerated && plainer.Resort < model.Accelerated
		return f.nodeOf(plainer).takes(load) && (spareAccelerator || f.pools.agrees(load, plainer))
	})
}

// offerFor names an offering that passes a test, is within every limit, may be bought for a pod of the
// workload, and on which the scheduler would put it. It returns "" if there is none.
func (f *offers) offerFor(load *workload, test func(*model.Offering) bool) string {
	if expendable(load) || load.Shape.Unmodelled != "" || load.Filter == scenario.NoNode {
		return ""
	}
	// A gang needs every member placed. One machine each is more than enough.
	count := 1
	if gang := load.Shape.Gang; gang != "" {
		count = len(slices.DeleteFunc(slices.Clone(f.cluster.pending), func(p *pod) bool { return p.workload.Shape.Gang != gang }))
	}
	if size := load.Shape.GangSize; size > 0 && count+f.cluster.running(load.Shape.Gang) < size {
		return ""
	}
	nodes := slices.Clip(slices.Concat(f.cluster.nodes, f.coming()))
	for _, o := range f.all() {
		if len(o.Uncertain) > 0 && (len(load.Shape.NodeRules) > 0 || load.rules.anyHard()) {
			continue
		}
		n := f.nodeOf(o)
		if n.takes(load) && test(o) && f.buyable(o, count) && podRulesTest(load, append(nodes, n))(n) &&
			f.pools.agrees(load, o) && f.needs(load, o, decision{at: f.elapsed}) {
			return fmt.Sprintf("%s %s %s of pool %s", o.CapacityType, o.InstanceType, o.Zone, o.Pool)
		}
	}
	return ""
}

// running counts the members of a gang that have a node, and are not on their way out.
func (c *cluster) running(gang string) (members int) {
	for _, load := range c.workloads {
		if load.Shape.Gang == gang {
			for _, bound := range load.zones {
				members += bound
			}
		}
	}
	return members
}

// buyable reports whether limits and stock allow that many more machines of an offering, beside those that are
// claimed and not yet ordered, or are gone and not yet known to be.
func (f *offers) buyable(o *model.Offering, count int) bool {
	pool := f.pools.pool(o.Pool)
	used := f.fleet.usage(pool)
	used.add(count, o.Price, o.Allocatable)
	for _, claim := range f.store.claims {
		unanswered := claim.Status.Phase == v1alpha1.Terminating && f.fleet.byID[claim.Status.ProviderID] == nil && f.faults.find(scenario.CallTimeout) != nil
		if planned := f.ofClaim(claim); planned != nil && planned.Pool == o.Pool && (claim.Status.Phase == v1alpha1.Requested || unanswered) {
			used.add(1, planned.Price, planned.Allocatable)
		}
	}
	if used.excess(pool.Spec.Limits) != "" || pool.Spec.Replicas != nil {
		return false
	}
	if g, ok := f.pools.group(o.Group); ok {
		if g.Target+count > g.Max || g.Options.ZeroOrMax && pool.Spec.Limits.Nodes != nil {
			return false
		}
	} else if o.Group != "" && f.pools.createdGroups(o.Pool) >= maxGroups(pool) {
		return false
	}
	return f.stock(o.Key()) >= count
}

// soldOut reports whether the cloud has no more of a group's machines.
func (f *offers) soldOut(g cloud.Group) bool {
	pool := f.pools.owner(g)
	if pool == nil {
		return false
	}
	o := f.pools.market.Offering(pool.Name, model.Key{Group: g.Name})
	return o != nil && f.stock(o.Key()) <= 0
}

// stock is how many more such machines the cloud has, over all zones if the key names none.
func (f *offers) stock(key model.Key) (left int) {
	covers := func(machineType, zone, capacityType string) bool {
		return machineType == key.InstanceType && (key.Zone == "" || zone == key.Zone) && capacityType == string(key.CapacityType)
	}
	for _, t := range f.scenario.Catalog {
		for _, sold := range t.Offerings {
			switch {
			case !covers(t.Name, sold.Zone, string(sold.CapacityType)):
			case sold.Available == nil:
				return scenario.MaxPods
			default:
				left += *sold.Available
			}
		}
	}
	for _, m := range f.fleet.machines {
		if covers(m.MachineType, m.Zone, string(m.CapacityType)) {
			left--
		}
	}
	return left
}
