package verify

import (
	"slices"

	"github.com/neap/neap/internal/model"
)

// accountant builds the end state, and checks that the plan gives each node and each pod one fate.
type accountant struct {
	*endState
	*report
}

func account(s *model.Snapshot, p *model.Plan, faults *report) *endState {
	end := &endState{
		index: newIndex(s), p: p,
		staying: make(map[string]*host, len(s.Nodes)),
		removed: make(map[string]*model.Removal, len(p.Remove)),
	}
	if len(p.Launch) > 0 {
		end.offerings = make(map[offeringID]*model.Offering, len(s.Offerings))
		for _, o := range s.Offerings {
			end.offerings[offeringID{o.Pool, o.Key(), o.Chosen.Spelled()}] = o
		}
	}
	c := &accountant{end, faults}
	c.accountNodes()
	c.accountLaunches()
	c.accountPods()
	return end
}

// accountNodes finds the nodes that stay, and checks that each node has exactly one fate.
func (c *accountant) accountNodes() {
	for i := range c.p.Remove {
		r := &c.p.Remove[i]
		if c.nodes[r.Node] == nil || c.removed[r.Node] != nil {
			c.fail(Accounting, blameRemoval(r.Node), "removed node %s is unknown or listed twice", r.Node)
		}
		c.removed[r.Node] = r
	}
	kept := make(map[string]bool, len(c.p.Keep))
	for _, k := range c.p.Keep {
		if c.nodes[k.Node] == nil || kept[k.Node] || c.removed[k.Node] != nil || k.Reason == "" {
			c.fail(Accounting, nil, "kept node %s is unknown, listed twice or has no reason", k.Node)
		}
		kept[k.Node] = true
	}
	if c.s.GrowOnly && len(c.p.Remove) > 0 {
		c.fail(Accounting, nil, "a plan for growth alone removes %s", c.p.Remove[0].Node)
	}
	reopened := map[string]bool{}
	for _, name := range c.p.Reopen {
		if node := c.nodes[name]; node == nil || node.State != model.Closing && (node.State != model.Ready || node.Mark != model.Closed) || c.removed[name] != nil {
			c.fail(Accounting, nil, "reopened node %s is not closed, or is removed too", name)
		}
		reopened[name] = true
	}
	for _, name := range slices.Concat(c.p.Close, c.p.Discourage) {
		if !kept[name] {
			c.fail(Accounting, nil, "closed or discouraged node %s is not kept", name)
		}
	}

	hosts := make([]host, 0, len(c.s.Nodes))
	for _, node := range c.s.Nodes {
		removed := c.removed[node.Name] != nil
		if !c.s.GrowOnly && !removed && !kept[node.Name] {
			c.fail(Accounting, nil, "node %s is neither removed nor kept", node.Name)
		}
		if !removed && (!going(node) || reopened[node.Name]) {
			hosts = append(hosts, host{Machine: &node.Machine, name: node.Name, node: node})
			c.staying[node.Name] = &hosts[len(hosts)-1]
			c.hosts = append(c.hosts, &hosts[len(hosts)-1])
		}
	}
}

func (c *accountant) accountLaunches() {
	names := make(map[string]bool, len(c.p.Launch))
	hosts := make([]host, len(c.p.Launch))
	for i := range c.p.Launch {
		l := &c.p.Launch[i]
		if l.Name == "" || names[l.Name] || c.nodes[l.Name] != nil {
			c.fail(Accounting, blamePool(l.Pool), "the launch name %q is empty or taken", l.Name)
		}
		names[l.Name] = true
		hosts[i] = host{name: l.Name, launch: l}
		c.hosts = append(c.hosts, &hosts[i])
		if o := c.offerings[offeringID{l.Pool, l.Key, l.Labels.Spelled()}]; o != nil && c.pools[l.Pool] != nil {
			hosts[i].Machine = &o.Machine
			hosts[i].offering = o
		} else {
			c.fail(Purchase, blamePool(l.Pool), "launch %s: pool %s has no offering %v", l.Name, l.Pool, l.Key)
		}
	}
}

// demand is a pod that a plan may mention.
type demand struct {
	pod *model.Pod
	// from is the node that a running pod leaves.
	from           *model.Node
	required       bool
	listed, placed bool
}

func (c *accountant) demands() []demand {
	all := make([]demand, 0, len(c.s.Pending))
	for _, pod := range c.s.Pending {
		early := !c.s.Destination && pod.NotBefore.After(c.s.Now)
		all = append(all, demand{pod: pod, required: !early && !pod.Terminating && !pod.Shape.Daemon})
	}
	for _, request := range c.s.Requests {
		for _, pod := range request.Pods {
			all = append(all, demand{pod: pod})
		}
	}
	for _, node := range c.s.Nodes {
		for _, pod := range node.WaitingDaemons {
			all = append(all, demand{pod: pod})
		}
		if c.staying[node.Name] != nil {
			continue
		}
		for _, pod := range node.Pods {
			if !pod.Shape.Daemon {
				all = append(all, demand{pod: pod, from: node, required: c.needsHome(pod)})
			}
		}
	}
	return all
}

// accountPods hands each host its new work, and checks that each pod has exactly one fate.
func (c *accountant) accountPods() {
	all := c.demands()
	byName := make(map[string]*demand, len(all))
	for i := range all {
		byName[all[i].pod.Name] = &all[i]
	}
	list := func(name string, on *host) {
		d := byName[name]
		if d == nil || d.listed || d.pod.Shape.Daemon && on != nil {
			c.fail(Accounting, c.blameNamed(d), "pod %s is listed twice, or neither waits nor has to move", name)
			return
		}
		d.listed = true
		d.placed = on != nil
		if on == nil {
			return
		}
		on.receive(d.pod)
		on.placements = append(on.placements, placement{pod: d.pod, from: d.from, removal: c.removalByChoice(d.from)})
	}
	for _, h := range c.launches() {
		h.placements = make([]placement, 0, len(h.launch.Pods))
		for _, name := range h.launch.Pods {
			list(name, h)
		}
	}
	for _, place := range c.p.Place {
		h := c.staying[place.Node]
		if h == nil || h.node.State == model.Unready {
			c.fail(Target, c.blameNamed(byName[place.Pod]), "pod %s is placed on %s, which is unknown, unready or goes", place.Pod, place.Node)
		}
		list(place.Pod, h)
	}
	for _, u := range c.p.Unschedulable {
		if u.Reason == "" {
			c.fail(Accounting, c.blameNamed(byName[u.Pod]), "pod %s cannot run, for no reason", u.Pod)
		}
		list(u.Pod, nil)
	}

	for _, d := range all {
		switch {
		case d.required && !d.listed:
			c.fail(Accounting, c.blamePod(d.pod), "pod %s is not accounted for", d.pod.Name)
		case d.required && !d.placed && c.removalByChoice(d.from) != nil:
			c.fail(Protection, blameRemoval(d.from.Name), "node %s is removed by choice, but pod %s has nowhere to go", d.from.Name, d.pod.Name)
		}
	}
	c.checkGangs(all)
}

// blameNamed is blamePod for a pod that the plan names, which is nil if the snapshot has no such pod.
func (c *accountant) blameNamed(d *demand) blame {
	if d == nil {
		return nil
	}
	return c.blamePod(d.pod)
}
