package parttest

import (
	"maps"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/cloud/fake"
	"github.com/neap/neap/internal/engine/store"
	"github.com/neap/neap/internal/market"
	"github.com/neap/neap/internal/model"
)

// Medium is the offering of every machine that a Bed makes.
var Medium = model.Key{InstanceType: "medium", Zone: "zone-a", CapacityType: model.OnDemand}

// Machine starts a machine as Neap would for pool a. It has neither a claim nor a node.
func (b *Bed) Machine(id string) cloud.Instance {
	instance := cloud.Instance{ID: id, State: cloud.Running, Choice: market.Choice(Medium), Pool: "a", Token: "token-" + id, Created: b.Turn.Now}
	b.Cloud.AddInstance(instance)
	return instance
}

// Boot adds a ready node of pool a, for the machine whose id is its name.
func (b *Bed) Boot(name string, pods ...*model.Pod) {
	medium := fake.Default()[1]
	labels := model.Labels{model.LabelPool: "a", model.LabelInstanceType: Medium.InstanceType, model.LabelZone: Medium.Zone, model.LabelHostname: name}
	maps.Copy(labels, medium.Labels)
	now := b.Turn.Now
	b.Cluster.Put(&model.Node{
		Name: name, UID: name, ProviderID: name, State: model.Ready, Created: now, Since: now, PodsChanged: now, Pods: pods,
		Machine: model.Machine{Pool: "a", Allocatable: market.Resources(medium.Allocatable), Labels: labels},
	})
	b.Observe()
}

// Change changes a node, and has that observed.
func (b *Bed) Change(name string, change func(*model.Node)) {
	b.Cluster.Change(name, change)
	b.Observe()
}

// SetPending makes these the pods that wait, and has that observed.
func (b *Bed) SetPending(pods ...*model.Pod) {
	b.Cluster.Pending = pods
	b.Observe()
}

// SetStale says why the view is stale, or that it is not, and has that observed.
func (b *Bed) SetStale(why error) {
	b.Cluster.Stale = why
	b.Observe()
}

// Requested returns a new claim of pool a, which is not stored yet.
func (b *Bed) Requested() *store.Claim {
	return b.Claims.New("a", b.Inventory.PoolHash("a"), Medium, v1alpha1.Requested)
}

// Launched returns the stored claim of a new machine that has no node yet.
func (b *Bed) Launched(id string) *store.Claim {
	c := b.Requested()
	c.Machine.Instance = b.Machine(id)
	b.Fleet.Bind(c, c.Machine.Instance)
	b.StoreClaims()
	return c
}

// Ready returns the stored claim of a new node.
func (b *Bed) Ready(name string, pods ...*model.Pod) *store.Claim {
	c := b.Launched(name)
	b.Boot(name, pods...)
	c.Status.Node = name
	c.Enter(v1alpha1.Ready)
	b.StoreClaims()
	return c
}
