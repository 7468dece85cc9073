package nomad

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/nodepool"
)

var errUnheard = errors.New("no listing has come from Nomad for " + staleAfter.String())

// View returns the cluster as last seen.
func (c *Cluster) View() adapter.View {
	config := c.pools.Config()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.build(config)
	return c.view
}

// build brings the view up to date with what has been read, and with the pools.
func (c *Cluster) build(config adapter.Config) {
	if c.failure == nil && c.api != nil && time.Since(c.listed) > staleAfter {
		c.failure = errUnheard
		c.outdated = true
	}
	repooled := config.Revision != c.poolsRevision
	if !c.outdated && !repooled {
		return
	}
	c.nameClients()
	c.reviewPins()
	owners := ownersOf(config.Pools)
	view := adapter.View{Revision: c.view.Revision + 1, Stale: c.failure}
	view.Packs = true
	for _, client := range c.clients {
		if client.node == nil || repooled {
			client.node = c.nodeOf(client, owners, c.standing)
			c.reportContest(client.node)
		}
		if !c.hidden(client, owners) {
			view.Nodes = append(view.Nodes, client.node)
		}
	}
	slices.SortFunc(view.Nodes, func(a, b *model.Node) int { return cmp.Compare(a.Name, b.Name) })
	if c.relearn || repooled {
		c.learn()
	}
	view.Pending, view.Daemons = c.work(config.Pools)
	c.view = view
	c.poolsRevision = config.Revision
	c.outdated = false
	c.relearn = false
}

// reportContest warns once of each client that two pools claim.
func (c *Cluster) reportContest(node *model.Node) {
	if node.Pinned == nil || node.Pinned.Reason != model.ClaimedByTwoPools {
		delete(c.contested, node.UID)
	} else if !c.contested[node.UID] {
		c.contested[node.UID] = true
		c.log.Warn("a client will not be removed: "+node.Pinned.Detail, "node", node.Name, "remedy", node.Pinned.Remedy)
	}
}

// hidden leaves out the clients that Nomad lists for a day after their machines have gone. They
// would otherwise count as unready nodes, and stop every removal.
func (c *Cluster) hidden(client *client, owners []owner) bool {
	switch node := client.node; {
	case c.notes[note{gone, node.UID}]:
		return node.State != model.Ready || !client.eligible()
	case client.stub.Status != api.NodeStatusDown || node.Pool != "":
		return false
	default:
		// A pool that picks no clients may own this one through a group, and the engine gives
		// back a machine whose node it cannot see, however many others are down.
		return node.ProviderID == "" || node.Cordoned || !slices.ContainsFunc(owners, func(o owner) bool { return o.by.Value() == "" })
	}
}

func (c *Cluster) oldestFirst() []*client {
	return slices.SortedFunc(maps.Values(c.clients), func(a, b *client) int { return cmp.Compare(a.stub.CreateIndex, b.stub.CreateIndex) })
}

// nameClients gives each new client its Nomad name or, if an older one has that, its name and id.
func (c *Cluster) nameClients() {
	if len(c.names) == len(c.clients) {
		return
	}
	taken := make(map[string]bool, len(c.clients))
	for _, name := range c.names {
		taken[name] = true
	}
	for _, client := range c.oldestFirst() {
		if name, id := client.stub.Name, client.stub.ID; c.names[id] == "" {
			if name == "" || taken[name] {
				name += "-" + shortID(id)
			}
			c.names[id] = name
			taken[name] = true
		}
	}
}

// owner is a pool, with what tells its clients.
type owner struct {
	name string
	by   nodepool.Identifier
}

func ownersOf(pools []*v1alpha1.NodePool) []owner {
	owners := make([]owner, len(pools))
	for i, pool := range pools {
		spec := orElse(pool.Spec.Nomad, v1alpha1.NomadPool{})
		parts := slices.DeleteFunc([]nodepool.Identifier{
			nodepool.ByClass(spec.Class), nodepool.ByDatacenter(spec.Datacenter), nodepool.ByNodePool(spec.NodePool),
		}, func(part nodepool.Identifier) bool { return part.Value() == "" })
		owners[i] = owner{pool.Name, nodepool.And(parts...)}
		if spec.Match == "Any" {
			owners[i].by = nodepool.Or(parts...)
		}
	}
	return owners
}

func (c *Cluster) nodeOf(client *client, owners []owner, jobs standing) *model.Node {
	node := client.base
	node.Name = cmp.Or(c.names[node.UID], client.stub.Name)
	node.Pods = jobs.pods(client)
	node.Retiring = node.Labels[metaPrefix+metaRetire] == "true" || c.notes[note{retired, node.UID}]

	closedByNeap := c.notes[note{closed, node.UID}]
	node.Cordoned = !client.eligible() && !closedByNeap
	if closedByNeap || c.notes[note{closedTwice, node.UID}] {
		node.Mark = model.Closed
		// A change of mark was cut short. Neither open nor closed, it is made again whichever is wanted.
		if client.eligible() {
			node.Mark = model.Held
		}
	}

	var claimants []string
	for _, owner := range owners {
		launchedFor := node.Labels[model.LabelPool] == owner.name
		if launchedFor || owner.by.IsPoolMember(&client.stub) {
			claimants = append(claimants, owner.name)
			if launchedFor || node.Pool == "" {
				node.Pool = owner.name
			}
		}
	}
	node.Pinned = c.pinOf(client, &node, claimants)
	return &node
}

// work returns the pods that wait, and the system jobs.
func (c *Cluster) work(pools []*v1alpha1.NodePool) (pending []*model.Pod, daemons []*model.Shape) {
	var placed map[groupKey][]int
	dynamic := c.dynamicVolumes()
	for _, key := range slices.SortedFunc(maps.Keys(c.jobs), func(a, b jobKey) int { return cmp.Compare(a.String(), b.String()) }) {
		job := c.jobs[key]
		for _, group := range present(job.spec.TaskGroups) {
			shape := c.shapes.of(job.spec, group, 0, dynamic)
			if shape.Requests[model.Cores] > 0 {
				shape = c.shapes.of(job.spec, group, c.dearestCore(shape, pools), dynamic)
			}
			if shape.Daemon {
				if countOf(group) > 0 {
					daemons = append(daemons, shape)
				}
				continue
			}
			if placed == nil {
				placed = c.placed()
			}
			pending = append(pending, job.waiting(group, shape, placed[groupKeyOf(job.spec, orElse(group.Name, ""))])...)
		}
	}
	slices.SortFunc(pending, func(a, b *model.Pod) int { return cmp.Compare(a.Name, b.Name) })
	return pending, daemons
}

// dynamicVolumes returns the sorted names of the dynamic host volumes of all clients.
func (c *Cluster) dynamicVolumes() []string {
	var names []string
	for _, client := range c.clients {
		names = append(names, client.dynamicVolumes...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// placed returns the indexes of the allocations that each group of a waiting job has already.
func (c *Cluster) placed() map[groupKey][]int {
	placed := map[groupKey][]int{}
	for _, client := range c.clients {
		for _, a := range client.allocs {
			if !a.pod.Terminating && client.base.State == model.Ready && c.jobs[a.job] != nil {
				placed[a.groupKey] = append(placed[a.groupKey], a.index)
			}
		}
	}
	return placed
}

// dearestCore returns the most MHz that a reserved core of the shape could be charged. The charge
// depends on the client, which is not known yet.
func (c *Cluster) dearestCore(shape *model.Shape, pools []*v1alpha1.NodePool) (mhz int64) {
	for _, client := range c.clients {
		if client.coreMHz > mhz && client.base.State == model.Ready && admits(shape, client) {
			mhz = client.coreMHz
		}
	}
	if mhz > 0 {
		return mhz
	}
	for _, pool := range pools {
		mhz = max(mhz, c.coreMHz(pool))
	}
	return cmp.Or(mhz, new(v1alpha1.NomadPool).CoreMHz())
}

func admits(shape *model.Shape, client *client) bool {
	return !slices.ContainsFunc(shape.NodeRules, func(r model.NodeRule) bool { return !r.Terms[0].Matches(client.base.Labels) })
}
