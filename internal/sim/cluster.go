package sim

import (
	"maps"
	"slices"
	"time"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/sim/scenario"
)

// cluster is the true state of the simulated orchestrator.
type cluster struct {
	*env
	meter *meter
	// resources are those that some workload asks for, and index every amounts.
	resources []model.Resource
	workloads []*workload
	daemons   []*workload
	budgets   []*budget
	// spreads counts the spread rules of all workloads.
	spreads int
	// nodes are sorted by name, and pending by age.
	nodes   []*node
	pending []*pod
	pods    map[string]*pod
	// ranOn has the labels of each pod's node, also once the pod is gone, as a stale view may still show it.
	ranOn map[string]model.Labels

	// schedulingDue says that a pending pod may have a chance that it did not have before.
	schedulingDue bool
	// revision grows with every change.
	revision uint64
	// serial numbers the UIDs of nodes and pods.
	serial int
	// disturbed is when pods last came, went or lost a node for some cause other than Neap.
	disturbed time.Duration
}

// amounts has one number for each of the cluster's resources. The first two are compute and memory.
type amounts []int64

func (a amounts) add(other amounts, sign int64) {
	for i, amount := range other {
		a[i] += sign * amount
	}
}

func newCluster(e *env, m *meter) *cluster {
	c := &cluster{env: e, meter: m, pods: map[string]*pod{}, ranOn: map[string]model.Labels{}, resources: []model.Resource{model.CPU, model.Memory}}
	if e.nomad() {
		c.resources[0] = model.MHz
	}
	requests := make([]model.Resources, len(e.scenario.Workloads))
	for i, spec := range e.scenario.Workloads {
		requests[i] = model.Resources{model.Pods: 1}
		requests[i].Add(spec.Shape.Requests, 1)
		for _, volume := range spec.Shape.Volumes {
			if volume.ID == "" {
				requests[i][model.VolumeSlots(volume.Driver)]++
			}
		}
		for _, name := range slices.Sorted(maps.Keys(requests[i])) {
			if !slices.Contains(c.resources, name) {
				c.resources = append(c.resources, name)
			}
		}
	}
	for i, spec := range e.scenario.Workloads {
		load := &workload{Workload: spec, index: i, requests: make(amounts, len(c.resources)), zones: map[string]int{}}
		for j, name := range c.resources {
			load.requests[j] = requests[i][name]
		}
		if e.nomad() {
			load.pin = (*pod).nomadPin
		}
		c.workloads = append(c.workloads, load)
		if spec.Kind == scenario.DaemonSet && len(spec.Rollouts) == 0 {
			c.daemons = append(c.daemons, load)
		}
	}
	for _, load := range c.workloads {
		c.resolveRules(load)
	}
	for _, spec := range e.scenario.Budgets {
		c.budgets = append(c.budgets, &budget{Budget: spec, covers: c.selected(spec.Selector)})
	}
	return c
}

func (c *cluster) touch(n *node) {
	c.revision++
	if n != nil {
		n.seen = nil
	}
}

func (c *cluster) disturb() { c.disturbed = c.elapsed }

func without[T comparable](list []T, item T) []T {
	if i := slices.Index(list, item); i >= 0 {
		return slices.Delete(list, i, i+1)
	}
	return list
}
