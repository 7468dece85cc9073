package nomad

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/internal/model"
)

// client is what is kept of a Nomad client and its allocations. Once the mirror has it, only node changes.
type client struct {
	// stub has only the fields that identify the client and its state.
	stub api.NodeListStub
	// base lacks what depends on other things: its unique name, its pods, its pool and its mark.
	base model.Node
	processor
	// dynamicVolumes has the ids of its dynamic host volumes, by name.
	dynamicVolumes map[string]string
	// plugins has the topology of each CSI plugin that is healthy on it.
	plugins map[string]topology

	// allocs are sorted by name. They have every change up to the index asOf.
	allocs []*allocation
	asOf   uint64
	purged []purged
	// read orders reads and news, so that a slow read cannot replace what came later.
	read uint64
	// node is the client as the last view had it, or nil if it has changed since.
	node *model.Node
}

func (c *client) eligible() bool { return c.stub.SchedulingEligibility == api.NodeSchedulingEligible }

func newClient(node *api.Node) *client {
	c := &client{
		stub: api.NodeListStub{
			ID: node.ID, Name: node.Name, NodeClass: node.NodeClass, Datacenter: node.Datacenter,
			NodePool: cmp.Or(node.NodePool, api.NodePoolDefault), Status: node.Status,
			SchedulingEligibility: node.SchedulingEligibility, CreateIndex: node.CreateIndex, ModifyIndex: node.ModifyIndex,
		},
		base: model.Node{
			Machine:    model.Machine{Labels: clientLabels(node), Allocatable: model.Resources{}},
			UID:        node.ID,
			ProviderID: providerID(node),
			State:      model.Unready,
			Since:      time.Unix(node.StatusUpdatedAt, 0).UTC(),
		},
	}
	ready := "Unknown"
	if node.Status == api.NodeStatusReady {
		c.base.State = model.Ready
		ready = "True"
	}
	c.base.Conditions = []model.Condition{{Type: "Ready", Status: ready, Since: c.base.Since}}
	c.base.Created = c.base.Since
	// Nomad keeps no time of registration, but it does keep the first event.
	if len(node.Events) > 0 {
		c.base.Created = node.Events[0].Timestamp.UTC()
	}
	c.base.PodsChanged = c.base.Created
	c.dynamicVolumes = dynamicVolumesOf(node)
	if node.NodeResources != nil {
		c.measure(node)
	}
	c.addPlugins(node)
	return c
}

// successor returns a copy of the client that may be changed.
func (c *client) successor() *client { return c.withAllocationsOf(c) }

func (c *client) withAllocationsOf(other *client) *client {
	next := *c
	next.node = nil
	next.allocs = slices.Clone(other.allocs)
	next.asOf = other.asOf
	next.purged = other.purged
	next.base.PodsChanged = other.base.PodsChanged
	return &next
}

// inherit keeps from an earlier read of the client what Nomad does not.
func (c *client) inherit(known *client) {
	// Nomad stamps a client's status anew when it is drained, and forgets allocations that ended.
	if known.base.State == c.base.State {
		c.base.Since = known.base.Since
		c.base.Conditions = known.base.Conditions
	}
	if known.base.PodsChanged.After(c.base.PodsChanged) {
		c.base.PodsChanged = known.base.PodsChanged
	}
	// An update in place can change where work may go, so what was decided about it no longer holds.
	for _, a := range c.allocs {
		if old := known.allocation(a.pod.UID); old != nil && !inBackground(a.spec) && !reflect.DeepEqual(old.pod.Shape, a.pod.Shape) {
			c.base.PodsChanged = time.Now().UTC()
		}
	}
}

func (c *client) measure(node *api.Node) {
	has := node.NodeResources
	reserved := orElse(node.ReservedResources, api.NodeReservedResources{})
	c.processor = processorOf(node)
	c.base.CoreMHz = c.coreMHz
	c.base.Allocatable = model.Resources{
		model.CPU:              c.millicores,
		model.MHz:              max(0, has.Cpu.CpuShares-int64(reserved.Cpu.CpuShares)),
		model.Cores:            c.reservable,
		model.Memory:           max(0, has.Memory.MemoryMB-int64(reserved.Memory.MemoryMB)) * mebibyte,
		model.EphemeralStorage: max(0, has.Disk.DiskMB-int64(reserved.Disk.DiskMB)) * mebibyte,
	}
	if node.NodeMaxAllocs > 0 {
		c.base.Allocatable[model.Pods] = int64(node.NodeMaxAllocs)
	}
	if ports := reserved.Networks.ReservedHostPorts; ports != "" {
		c.base.Labels[labelReservedPorts] = ports
	}
	// The modes that a group's network may ask for, bridge and cni/NAME, go by the labels of host networks.
	for _, network := range present(has.Networks) {
		if needsPlugin(network.Mode) {
			fill(c.base.Labels, model.Labels{networkPrefix + network.Mode: ""})
		}
	}
	addDevices(&c.base.Machine, has.Devices)
}
