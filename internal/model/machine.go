package model

import (
	"slices"
	"time"
)

// CapacityType is the way in which a machine is paid for.
type CapacityType string

// The capacity types.
const (
	OnDemand CapacityType = "on-demand"
	Spot     CapacityType = "spot"
	Reserved CapacityType = "reserved"
)

// Machine is what a node has in common with an offering: all that decides what fits on it, and its price.
type Machine struct {
	// Pool owns the machine. A node with none is not Neap's to change.
	Pool         string       `json:"pool,omitempty"`
	Group        string       `json:"group,omitempty"`
	InstanceType string       `json:"instanceType,omitempty"`
	Zone         string       `json:"zone,omitempty"`
	CapacityType CapacityType `json:"capacityType,omitempty"`
	// Price is the hourly bill, after the pool's fee and discount.
	Price float64 `json:"price,omitempty"`
	// Unpriced marks a machine whose price nobody knows. Its Price is then an estimate.
	Unpriced bool `json:"unpriced,omitempty"`

	// Labels and Taints are final: start-up taints and Neap's own marks are left out.
	// A machine that has not joined lacks LabelHostname and LabelNodeName; their values will
	// differ from every other.
	Labels      Labels    `json:"labels,omitempty"`
	Taints      []Taint   `json:"taints,omitempty"`
	Allocatable Resources `json:"allocatable,omitempty"`
	// CoreMHz is what Nomad charges here for a reserved core, or is expected to.
	CoreMHz int64 `json:"coreMHz,omitempty"`
	// Devices are those that pods get by claims. It is nil on a machine with none.
	Devices *Devices `json:"devices,omitempty"`
	// Uncertain lists label keys that the machine will have, with values unknown until it boots.
	// It satisfies no rule that depends on such a value.
	Uncertain []string `json:"uncertain,omitempty"`
}

// Offering is a machine that can be bought: by a launch or, if Group is set, by growing that group.
type Offering struct {
	Machine
	// Available is how many more the cloud can deliver; nil means no limit. Offerings with the
	// same Key draw on one stock, whichever pool buys them.
	Available *int `json:"available,omitempty"`
	// Avoid, if set, is why the offering is not to be bought for now.
	Avoid *Blocker `json:"avoid,omitempty"`
	// Resort is set on bare metal and on machines with accelerators.
	Resort Resort `json:"resort,omitempty"`
	// Burstable is set on a burstable type that the pool does not name. It is bought only for a pod that does.
	Burstable bool `json:"burstable,omitempty"`
	// Inflexible is set if too few others are as large for the pool's MinValues. It is bought only for a pod that nothing else holds.
	Inflexible bool `json:"inflexible,omitempty"`
	// Chosen are those of its Labels for which the pool allows several values. Offerings that differ in them alone share a Key.
	Chosen Labels `json:"chosen,omitempty"`
}

// Key identifies what the cloud sells, apart from the pool that buys it.
type Key struct {
	InstanceType string       `json:"instanceType"`
	Zone         string       `json:"zone"`
	CapacityType CapacityType `json:"capacityType"`
	Group        string       `json:"group,omitempty"`
}

// Key returns what the cloud sells as this machine.
func (m *Machine) Key() Key {
	return Key{InstanceType: m.InstanceType, Zone: m.Zone, CapacityType: m.CapacityType, Group: m.Group}
}

// NodeState is where a node is in its life.
type NodeState string

// The states of a node.
const (
	// Ready nodes take work.
	Ready NodeState = "Ready"
	// Upcoming nodes are paid for and on their way. They count as capacity, less the daemons
	// that are not on them yet. One that has not joined is named after its claim.
	Upcoming NodeState = "Upcoming"
	// Unready nodes were ready once, or should be by now. They take no work.
	Unready NodeState = "Unready"
	// Closing nodes are to be removed by choice, but nothing has been evicted: a plan may reopen one.
	Closing NodeState = "Closing"
	// Leaving nodes are being drained or terminated for good.
	Leaving NodeState = "Leaving"
)

// Node is a machine that exists or is on its way, with the work on it.
type Node struct {
	Machine
	Name       string `json:"name"`
	UID        string `json:"uid,omitempty"`
	ProviderID string `json:"providerID,omitempty"`
	// Claim is the name of the machine's claim, if a controller has one. No decision rests on it.
	Claim string    `json:"claim,omitempty"`
	State NodeState `json:"state"`
	// Since is when the node last became ready or unready.
	Since   time.Time `json:"since,omitzero"`
	Created time.Time `json:"created,omitzero"`
	// Pods are sorted by name. Finished pods are not among them.
	Pods []*Pod `json:"pods,omitempty"`
	// WaitingDaemons are the pods of daemons that are meant for the node, and that the scheduler has not put on it. They are sorted by name.
	WaitingDaemons []*Pod `json:"waitingDaemons,omitempty"`
	// PodsChanged is when work other than daemons last came or went.
	PodsChanged time.Time `json:"podsChanged,omitzero"`
	// Conditions are those that the node reports about its health.
	Conditions []Condition `json:"conditions,omitempty"`

	// Cordoned nodes were closed to new work by someone other than Neap.
	Cordoned bool `json:"cordoned,omitempty"`
	// Mark is what Neap itself has recorded on the node.
	Mark Mark `json:"mark,omitempty"`
	// Pinned, if set, is why the node may not be removed by choice: an annotation, another
	// autoscaler's ownership, two pools that claim it, or Neap running on it.
	Pinned *Blocker `json:"pinned,omitempty"`
	// Retiring nodes are those that an operator has asked Neap to replace.
	Retiring bool `json:"retiring,omitempty"`
	// MadeRoom says that the node was bought to make room for a daemon. It is never replaced for that
	// reason itself, so no daemon can have the fleet replaced again and again.
	MadeRoom bool `json:"madeRoom,omitempty"`
	// Finalizer says that a deletion of the node waits for Neap.
	Finalizer bool `json:"finalizer,omitempty"`
	// ControlPlane nodes are never owned by the implied pool.
	ControlPlane bool `json:"controlPlane,omitempty"`

	// Due, if set, is why the node must be replaced: Drifted, Expired, Retired, Unhealthy or Interrupted.
	Due Reason `json:"due,omitempty"`
	// DueSince is when the node was first found to be due, if its pool has a TerminationGracePeriod.
	DueSince time.Time `json:"dueSince,omitzero"`
	// Going is why a Closing or Leaving node is being removed. It counts against budgets for that reason.
	Going Reason `json:"going,omitempty"`
	// NeedsFreeRoom is that of the Removal which chose such a node.
	NeedsFreeRoom bool `json:"needsFreeRoom,omitempty"`
}

// AdoptedBy returns a copy of the node as it would be once a pool had taken it over from whichever autoscaler has it.
func (n *Node) AdoptedBy(pool string) *Node {
	adopted := *n
	adopted.Pool = pool
	if n.Pinned != nil && n.Pinned.Reason == OwnedByAnotherAutoscaler {
		adopted.Pinned = nil
	}
	return &adopted
}

// HasWork reports whether any pod would have to move if the node went.
func (n *Node) HasWork() bool { return slices.ContainsFunc(n.Pods, (*Pod).IsWork) }

// CountWork counts the pods that would have to move if the node went.
func (n *Node) CountWork() (count int) {
	for _, pod := range n.Pods {
		if pod.IsWork() {
			count++
		}
	}
	return count
}

// Mark is a reason for which Neap keeps new work off a node, or would rather have it elsewhere.
type Mark string

// The marks. Each is stored on the node itself, so that a restarted controller can lift it.
const (
	Open Mark = ""
	// Held nodes are new, and wait a moment for their planned pods to be steered to them.
	Held Mark = "held"
	// Earmarked nodes are new, have their daemons, and for a moment take only the pods planned for them.
	Earmarked Mark = "earmarked"
	// Discouraged nodes take any pod, but the scheduler prefers others: they are to empty, or pods on the move are meant for another.
	Discouraged Mark = "discouraged"
	// Closed nodes are on their way out.
	Closed Mark = "closed"
)

// Condition is one aspect of a node's health.
type Condition struct {
	Type   string    `json:"type"`
	Status string    `json:"status"`
	Since  time.Time `json:"since,omitzero"`
}
