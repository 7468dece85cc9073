package nomad

import (
	"maps"
	"slices"

	"github.com/hashicorp/nomad/api"
)

// differingClients returns the ids of the listed clients that are not known, and of those that have changed or are gone.
func (m *mirror) differingClients(listed map[string]*listedClient, withAllocs bool) (unknown, differing []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for id := range listed {
		if m.clients[id] == nil {
			unknown = append(unknown, id)
		}
	}
	for id, known := range m.clients {
		if now := listed[id]; now == nil || now.modified != known.stub.ModifyIndex || withAllocs && now.digest != known.digest() {
			differing = append(differing, id)
		}
	}
	return unknown, differing
}

// putClient takes a whole read of a client, and returns the client as that read has it. What was known before the read
// began gives way to it, even if a snapshot has been restored and indexes have gone back. Of what came in since, the newer stays.
func (m *mirror) putClient(node *api.Node, allocs []*api.Allocation, read uint64) (fresh *client) {
	m.change(func() {
		fresh = newClient(node).withAllocations(allocs, m.shapes)
		fresh.read = read
		kept := fresh
		known := m.clients[node.ID]
		if known != nil && known.read > read {
			kept = newerOf(known, fresh).reshaped(m.shapes)
		}
		if known != nil {
			kept.purged = withoutOld(known.purged)
			kept.notePurges(known, allocs)
		}
		m.replaceClient(kept)
	})
	return fresh
}

// newerOf chooses the record of the node and the allocations each for itself. On a tie it keeps what is known.
func newerOf(known, fresh *client) *client {
	node := known
	if fresh.stub.ModifyIndex > known.stub.ModifyIndex {
		node = fresh
	}
	allocs := known
	if fresh.asOf > known.asOf {
		allocs = fresh
	}
	newer := node.withAllocationsOf(allocs)
	newer.read = known.read
	return newer
}

// replaceClient needs the lock held.
func (m *mirror) replaceClient(fresh *client) {
	known := m.clients[fresh.stub.ID]
	m.clients[fresh.stub.ID] = fresh
	if known == nil || known.stub.ModifyIndex != fresh.stub.ModifyIndex {
		m.outdated.templates = true
		m.outdated.region = true
	}
	var had map[string]string
	if known != nil {
		fresh.inherit(known)
		had = known.dynamicVolumes
	}
	m.outdated.volumes = m.outdated.volumes || !maps.Equal(had, fresh.dynamicVolumes)
}

// dropClient forgets a client that a read did not find, unless it has been heard of since that began.
func (m *mirror) dropClient(id string, read uint64) {
	m.change(func() {
		if known := m.clients[id]; known != nil && known.read < read {
			delete(m.clients, id)
			delete(m.names, id)
			delete(m.contested, id)
			m.outdated.region = true
		}
	})
}

// clientsToRead returns those of which news cannot tell all: they are not known yet, may be gone, or ran a job that is.
func (m *mirror) clientsToRead(n news) []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	ids := map[string]bool{}
	for id, node := range n.nodes {
		if node == nil || m.clients[id] == nil {
			ids[id] = true
		}
	}
	for _, a := range n.allocs {
		if m.clients[a.NodeID] == nil && !ended(a.ClientStatus) {
			ids[a.NodeID] = true
		}
	}
	if len(n.purged) > 0 {
		for id, client := range m.clients {
			if slices.ContainsFunc(client.allocs, func(a *allocation) bool { return n.purged[a.job] }) {
				ids[id] = true
			}
		}
	}
	return slices.Collect(maps.Keys(ids))
}

// explain gives the allocations of events the jobs that they are known to run. Those that the scheduler has
// placed or updated are unexplained, as nothing tells their job's version. What is no news is left out.
func (m *mirror) explain(allocs map[string]*api.Allocation) (explained, unexplained []*api.Allocation) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, a := range allocs {
		client := m.clients[a.NodeID]
		if client == nil || !client.isNews(a) {
			continue
		}
		known := client.allocation(a.ID)
		if !ended(a.ClientStatus) && (known == nil || known.planned != a.AllocModifyIndex && a.DesiredStatus == api.AllocDesiredStatusRun) {
			unexplained = append(unexplained, a)
			continue
		}
		if known != nil {
			a.Job = known.spec
		}
		explained = append(explained, a)
	}
	return explained, unexplained
}

// isNews reports whether an event's record of an allocation changes the client. One plan gives several the same index.
func (c *client) isNews(a *api.Allocation) bool {
	if known := c.allocation(a.ID); known != nil {
		return a.ModifyIndex > known.modified
	}
	return a.ModifyIndex >= c.asOf
}

// putNews applies the records of events to the clients that are known, unless a read has come first.
func (m *mirror) putNews(nodes map[string]*api.Node, allocs []*api.Allocation, read uint64) {
	if len(nodes)+len(allocs) == 0 {
		return
	}
	m.change(func() {
		put := func(next *client) {
			next.read = read
			m.replaceClient(next)
		}
		for id, node := range nodes {
			if known := m.clients[id]; known != nil && node != nil && node.ModifyIndex > known.stub.ModifyIndex {
				put(newClient(node).withAllocationsOf(known).reshaped(m.shapes))
			}
		}
		byClient := map[*client][]*api.Allocation{}
		for _, a := range allocs {
			if known := m.clients[a.NodeID]; known != nil && known.isNews(a) {
				byClient[known] = append(byClient[known], a)
			}
		}
		for known, records := range byClient {
			put(known.withAllocations(records, m.shapes))
		}
	})
}
