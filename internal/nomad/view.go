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
)

var errUnheard = errors.New("no listing has come from Nomad for " + staleAfter.String())

// View returns the cluster as last seen.
func (m *mirror) View() adapter.View {
	config := m.pools.Config()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.build(config)
	return m.view
}

// build brings the view up to date with what has been read, and with the pools.
func (m *mirror) build(config adapter.Config) {
	if m.failure == nil && m.live && time.Since(m.listed) > staleAfter {
		m.failure = errUnheard
		m.outdated.any = true
	}
	repooled := config.Revision != m.poolsRevision
	if !m.outdated.any && !repooled {
		return
	}
	m.nameClients()
	m.reviewRegion()
	m.reviewPins()
	owners := ownersOf(config.Pools)
	view := adapter.View{Revision: m.view.Revision + 1, Stale: m.failure}
	view.Packs = true
	view.LeftOut = m.scheduler.warnings()
	for _, client := range m.clients {
		if client.node == nil || repooled {
			client.node = m.nodeOf(client, owners, m.rollouts)
			m.reportContest(client.node)
		}
		if !m.hidden(client, owners) {
			view.Nodes = append(view.Nodes, client.node)
		}
	}
	slices.SortFunc(view.Nodes, func(a, b *model.Node) int { return cmp.Compare(a.Name, b.Name) })
	if (m.outdated.templates || repooled) && m.templates.learn(m.oldestFirst()) {
		m.dialectRevision++
	}
	view.DialectRevision = m.dialectRevision
	view.Pending = m.pending()
	view.Daemons = m.daemons()
	m.view = view
	m.poolsRevision = config.Revision
	m.outdated.any = false
	m.outdated.templates = false
}

// reviewPins marks as changed the clients that run a job whose rollout has changed.
func (m *mirror) reviewPins() {
	if len(m.outdated.pins) == 0 {
		return
	}
	for _, client := range m.clients {
		if slices.ContainsFunc(client.allocs, func(a *allocation) bool { return m.outdated.pins[a.job] }) {
			client.node = nil
		}
	}
	clear(m.outdated.pins)
}

// reportContest warns once of each client that two pools claim.
func (m *mirror) reportContest(node *model.Node) {
	if node.Pinned == nil || node.Pinned.Reason != model.ClaimedByTwoPools {
		delete(m.contested, node.UID)
	} else if !m.contested[node.UID] {
		m.contested[node.UID] = true
		m.log.Warn("a client will not be removed, as it "+node.Pinned.Detail, "node", node.Name, "remedy", node.Pinned.Remedy)
	}
}

// hidden leaves out the clients that Nomad lists for a day after their machines have gone. They
// would otherwise count as unready nodes, and stop every removal.
func (m *mirror) hidden(client *client, owners []owner) bool {
	switch node := client.node; {
	case m.notes[note{gone, node.UID}]:
		return node.State != model.Ready || !client.eligible()
	case client.stub.Status != api.NodeStatusDown || node.Pool != "":
		return false
	default:
		// A pool that picks no clients may own this one through a group, and the engine gives
		// back a machine whose node it cannot see, however many others are down.
		return node.ProviderID == "" || node.Cordoned || !slices.ContainsFunc(owners, func(o owner) bool { return o.by.Value() == "" })
	}
}

func (m *mirror) oldestFirst() []*client {
	return slices.SortedFunc(maps.Values(m.clients), func(a, b *client) int { return cmp.Compare(a.stub.CreateIndex, b.stub.CreateIndex) })
}

// nameClients gives each new client its Nomad name or, if an older one has that, its name and id.
func (m *mirror) nameClients() {
	if len(m.names) == len(m.clients) {
		return
	}
	taken := make(map[string]bool, len(m.clients))
	for _, name := range m.names {
		taken[name] = true
	}
	for _, client := range m.oldestFirst() {
		id := client.stub.ID
		if m.names[id] != "" {
			continue
		}
		name := client.stub.Name
		if name == "" || taken[name] {
			name += "-" + shortID(id)
		}
		m.names[id] = name
		taken[name] = true
	}
}

// freshNode translates a client that has just been read, with the rollouts that were read beside it.
func (m *mirror) freshNode(client *client, jobs rollouts) *model.Node {
	owners := ownersOf(m.pools.Config().Pools)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.reviewRegion()
	return m.nodeOf(client.reshaped(m.shapes), owners, jobs)
}

// expectation is what is known of the next client of a pool.
type expectation struct {
	// image has no labels if the pool has had no client.
	image template
	// hardware is that of its instance type.
	hardware model.Labels
	// coreMHz is the rate of its cores, and charge what Nomad takes of that for a reserved one.
	coreMHz, charge int64
	plugins         map[string]plugin
}

// expect takes "" if the instance type is not known.
func (m *mirror) expect(pool *v1alpha1.NodePool, instanceType string) expectation {
	config := m.pools.Config()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.build(config)
	next := expectation{image: m.templates.of(pool, ""), coreMHz: m.templates.coreMHz(pool), plugins: m.shapes.region.csi.plugins}
	next.charge = m.templates.charge(pool, instanceType)
	if instanceType != "" {
		next.hardware = m.templates.of(pool, instanceType).labels
	}
	return next
}

func (m *mirror) nodeOf(client *client, owners []owner, jobs rollouts) *model.Node {
	node := client.base
	node.Name = cmp.Or(m.names[node.UID], client.stub.Name)
	node.Pods = jobs.pods(client)
	node.Retiring = node.Labels[metaPrefix+metaRetire] == "true" || m.notes[note{retired, node.UID}]

	closedByNeap := m.notes[note{closed, node.UID}]
	node.Cordoned = !client.eligible() && !closedByNeap
	if closedByNeap || m.notes[note{closedTwice, node.UID}] {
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
	node.Pinned = pinOf(client, &node, claimants, m.self)
	return &node
}
