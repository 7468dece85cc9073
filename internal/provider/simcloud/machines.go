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

// tokenLife is how long a launch token is remembered once its machines are gone.
const tokenLife = 6 * time.Hour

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

// launch is the answer given for a token, which is given again for as long as it is remembered.
type launch struct {
	At      time.Time    `json:"at"`
	Started []started    `json:"started,omitempty"`
	Refusal *cloud.Error `json:"refusal,omitempty"`
}

type started struct {
	ID string `json:"id"`
	cloud.Choice
}

// Machines returns every machine that is not gone, oldest first. One that is Stopping runs no kubelet.
func (c *Cloud) Machines() []Machine { return c.MachinesInto(nil) }

// MachinesInto is Machines for a caller that asks often, and so lends the slice that it got last.
func (c *Cloud) MachinesInto(machines []Machine) []Machine {
	defer c.enter()()
	machines = slices.Grow(machines[:0], len(c.state.Machines))[:len(c.state.Machines)]
	for i, m := range c.state.Machines {
		machines[i] = *m
		machines[i].Instance = c.instance(m)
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
	if o, ok := c.offers[m.Choice]; ok {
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

func (c *Cloud) instance(m *Machine) cloud.Instance {
	instance := m.Instance
	if instance.State == cloud.Starting && !c.config.Now().Before(m.Created.Add(c.config.Boot/3)) {
		instance.State = cloud.Running
	}
	return instance
}

// Instances implements cloud.Provider.
func (c *Cloud) Instances(ctx context.Context) ([]cloud.Instance, error) {
	defer c.enter()()
	instances := make([]cloud.Instance, len(c.state.Machines))
	for i, m := range c.state.Machines {
		instances[i] = c.instance(m)
	}
	return instances, ctx.Err()
}

// Instance implements cloud.Provider.
func (c *Cloud) Instance(ctx context.Context, id string) (cloud.Instance, error) {
	if err := ctx.Err(); err != nil {
		return cloud.Instance{}, err
	}
	defer c.enter()()
	m, ok := c.byID[id]
	if !ok {
		return cloud.Instance{}, fmt.Errorf("instance %s: %w", id, cloud.ErrNotFound)
	}
	return c.instance(m), nil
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
	answer, repeated := c.state.Launches[req.Token]
	if !repeated {
		answer = c.launch(req)
	}
	var instances []cloud.Instance
	for _, s := range answer.Started {
		instance := cloud.Instance{ID: s.ID, State: cloud.Stopping, Choice: s.Choice, Pool: req.Pool.Name, Token: req.Token, Created: answer.At}
		if m, ok := c.byID[s.ID]; ok {
			instance = c.instance(m)
		}
		instances = append(instances, instance)
	}
	if answer.Refusal != nil {
		return instances, answer.Refusal
	}
	return instances, nil
}

func (c *Cloud) launch(req cloud.LaunchRequest) *launch {
	now := c.config.Now()
	maps.DeleteFunc(c.state.Launches, func(_ string, l *launch) bool {
		return now.Sub(l.At) > tokenLife && !slices.ContainsFunc(l.Started, func(s started) bool { return c.byID[s.ID] != nil })
	})
	answer := &launch{At: now}
	for range req.Count {
		choice, refusal := c.choose(req.Choices, now)
		if refusal != nil {
			answer.Refusal = refusal
			break
		}
		m := c.start(Machine{
			Instance: cloud.Instance{Choice: choice, Pool: req.Pool.Name, Token: req.Token, Revision: c.revision(req.Pool.Class)},
			Labels:   maps.Clone(req.Labels), Taints: slices.Clone(req.Taints),
		}, now)
		answer.Started = append(answer.Started, started{m.ID, choice})
	}
	c.state.Launches[req.Token] = answer
	c.state.Revision++
	return answer
}

// choose returns the first of the choices that can be had.
func (c *Cloud) choose(choices []cloud.Choice, now time.Time) (cloud.Choice, *cloud.Error) {
	refusal := &cloud.Error{Kind: cloud.Invalid, Choices: choices, Message: "the catalog has no such offering"}
	for _, choice := range choices {
		o, ok := c.offers[choice]
		if !ok {
			continue
		}
		kind := c.shortage(choice, now)
		if kind == "" && (o.Available == nil || c.inUse[choice] < *o.Available) {
			return choice, nil
		}
		refusal.Kind = cmp.Or(kind, cloud.NoCapacity)
		refusal.Message = fmt.Sprintf("no more %s %s in %s", choice.CapacityType, choice.MachineType, choice.Zone)
	}
	return cloud.Choice{}, refusal
}

func (c *Cloud) start(m Machine, now time.Time) *Machine {
	c.state.Serial++
	c.state.Revision++
	m.Host = fmt.Sprintf("%s-%05d", cmp.Or(c.config.Prefix, "sim"), c.state.Serial)
	m.ID = fmt.Sprintf("sim:///%s/%s", m.Zone, m.Host)
	m.State = cloud.Starting
	m.Created = now
	c.state.Machines = append(c.state.Machines, &m)
	c.byID[m.ID] = &m
	c.inUse[m.Choice]++
	return &m
}

// Terminate implements cloud.Provider. A group at its minimum replaces the machine.
func (c *Cloud) Terminate(ctx context.Context, id string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	defer c.enter()()
	m, ok := c.byID[id]
	if !ok {
		return fmt.Errorf("instance %s: %w", id, cloud.ErrNotFound)
	}
	if m.State == cloud.Stopping {
		return nil
	}
	if g := c.group(m.Group); g != nil {
		g.Target = max(g.Min, g.Target-1)
	}
	c.stop(m)
	return nil
}

func (c *Cloud) stop(m *Machine) {
	now := c.config.Now()
	m.State = cloud.Stopping
	m.Ends = now.Add(c.config.Shutdown)
	c.state.Revision++
	c.wakeAt(now)
}

// reap removes the machines whose time is up.
func (c *Cloud) reap(now time.Time) {
	c.state.Machines = slices.DeleteFunc(c.state.Machines, func(m *Machine) bool {
		if m.Ends.IsZero() {
			return false
		}
		if now.Before(m.Ends) {
			c.wakeAt(m.Ends)
			return false
		}
		delete(c.byID, m.ID)
		c.inUse[m.Choice]--
		c.state.Revision++
		return true
	})
}
