package simcloud

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/model"
)

// GPULabel is on every node that has GPUs, from before it advertises them.
const GPULabel = "sim.neap.dev/gpu"

// Machine is an instance, with what it was told when it started.
type Machine struct {
	cloud.Instance
	// Host is the name of its node.
	Host   string              `json:"host"`
	Labels map[string]string   `json:"labels,omitempty"`
	Taints []corev1.Taint      `json:"taints,omitempty"`
	Extra  corev1.ResourceList `json:"extra,omitempty"`
	// Ends is when the machine goes, if that is settled.
	Ends time.Time `json:"ends,omitzero"`
}

// Node is what a machine registers as. Its maps and slices are the caller's own.
type Node struct {
	Name, ProviderID string
	Labels           map[string]string
	Taints           []corev1.Taint
	// Allocatable is as in the catalog, GPUs included.
	Allocatable corev1.ResourceList
	// ReadyAt is when the node registers and is ready, and GPUsAt when it advertises its GPUs.
	ReadyAt, GPUsAt time.Time
	// Price is the machine's list price per hour.
	Price float64
}

// Machines returns every machine that is not gone, oldest first. One that is Stopping runs no kubelet.
func (c *Cloud) Machines() []Machine { return c.MachinesInto(nil) }

// MachinesInto is Machines for a caller that asks often, and so lends the slice that it got last.
func (c *Cloud) MachinesInto(machines []Machine) []Machine {
	defer c.enter()()
	machines = slices.Grow(machines[:0], len(c.fleet.machines))[:len(c.fleet.machines)]
	for i, m := range c.fleet.machines {
		machines[i] = *m
		machines[i].Instance = c.fleet.instance(m)
	}
	return machines
}

// Node says what node a machine becomes.
func (c *Cloud) Node(m Machine) Node {
	node := Node{
		Name: m.Host, ProviderID: m.ID, Taints: slices.Clone(m.Taints),
		Labels:      map[string]string{model.LabelOS: "linux"},
		Allocatable: corev1.ResourceList{},
		ReadyAt:     m.Created.Add(c.config.Boot),
	}
	// A restored machine may be of a type that has left the catalog.
	if o, ok := c.stock.offers[m.Choice]; ok {
		maps.Copy(node.Labels, o.machine.Labels)
		maps.Copy(node.Labels, o.Labels)
		maps.Copy(node.Allocatable, o.machine.Allocatable)
		node.Price = o.Price
	}
	maps.Copy(node.Labels, m.Labels)
	maps.Copy(node.Allocatable, m.Extra)
	node.Labels[model.LabelHostname] = m.Host
	node.Labels[model.LabelInstanceType] = m.MachineType
	node.Labels[model.LabelZone] = m.Zone
	node.Labels[model.LabelCapacityType] = string(m.CapacityType)
	node.Labels[model.LabelKarpenterCapacityType] = string(m.CapacityType)
	if m.Group != "" {
		node.Labels[model.LabelGroup] = m.Group
	}
	node.GPUsAt = node.ReadyAt
	if gpus := node.Allocatable[corev1.ResourceName(model.GPU)]; !gpus.IsZero() {
		node.Labels[GPULabel] = "true"
		node.GPUsAt = node.ReadyAt.Add(c.config.GPUDelay)
	}
	return node
}

// GPUs implements cloud.GPULabeler.
func (c *Cloud) GPUs(ctx context.Context) (cloud.GPUs, error) {
	return cloud.GPUs{Label: GPULabel}, ctx.Err()
}

// Instances implements cloud.Provider.
func (c *Cloud) Instances(ctx context.Context) ([]cloud.Instance, error) {
	defer c.enter()()
	instances := make([]cloud.Instance, len(c.fleet.machines))
	for i, m := range c.fleet.machines {
		instances[i] = c.fleet.instance(m)
	}
	return instances, ctx.Err()
}

// Instance implements cloud.Provider.
func (c *Cloud) Instance(ctx context.Context, id string) (cloud.Instance, error) {
	if err := ctx.Err(); err != nil {
		return cloud.Instance{}, err
	}
	defer c.enter()()
	m, ok := c.fleet.byID[id]
	if !ok {
		return cloud.Instance{}, fmt.Errorf("instance %s: %w", id, cloud.ErrNotFound)
	}
	return c.fleet.instance(m), nil
}

// Launch implements cloud.Launcher.
func (c *Cloud) Launch(ctx context.Context, req cloud.LaunchRequest) ([]cloud.Instance, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if req.Token == "" || req.Count < 1 || len(req.Choices) == 0 {
		return nil, &cloud.Error{Kind: cloud.Invalid, Message: "a launch needs a token, a count and a choice"}
	}
	defer c.enter()()
	answer, repeated := c.fleet.launches[req.Token]
	if !repeated {
		answer = c.fleet.launch(req)
	}
	var instances []cloud.Instance
	for _, s := range answer.Started {
		instance := cloud.Instance{ID: s.ID, State: cloud.Stopping, Choice: s.Choice, Pool: req.Pool.Name, Token: req.Token, Created: answer.At}
		if m, ok := c.fleet.byID[s.ID]; ok {
			instance = c.fleet.instance(m)
		}
		instances = append(instances, instance)
	}
	if answer.Refusal != nil {
		return instances, answer.Refusal
	}
	return instances, nil
}

// Terminate implements cloud.Provider. A group at its minimum replaces the machine.
func (c *Cloud) Terminate(ctx context.Context, id string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	defer c.enter()()
	m, ok := c.fleet.byID[id]
	if !ok {
		return fmt.Errorf("instance %s: %w", id, cloud.ErrNotFound)
	}
	if m.State == cloud.Stopping {
		return nil
	}
	if g := c.groups.find(m.Group); g != nil {
		g.Target = max(g.Min, g.Target-1)
	}
	c.fleet.stop(m)
	return nil
}

// Drift implements cloud.Drifter.
func (c *Cloud) Drift(ctx context.Context, pool cloud.Pool, instance cloud.Instance) (string, error) {
	defer c.enter()()
	m, ok := c.fleet.byID[instance.ID]
	if !ok {
		return "", ctx.Err()
	}
	if m.Group != "" {
		pool.Class = cloud.NodeClass{}
	}
	if want := c.fleet.revision(pool.Class); m.Revision != want {
		return fmt.Sprintf("it started from %s, and new machines start from %s", m.Revision, want), ctx.Err()
	}
	return "", ctx.Err()
}

// RepairPolicies implements cloud.Repairer.
func (c *Cloud) RepairPolicies() []cloud.RepairPolicy {
	after := cmp.Or(c.config.RepairAfter, 10*time.Minute)
	return []cloud.RepairPolicy{
		{Condition: corev1.NodeReady, Status: corev1.ConditionFalse, Toleration: after},
		{Condition: corev1.NodeReady, Status: corev1.ConditionUnknown, Toleration: after},
	}
}
