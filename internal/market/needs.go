package market

import (
	"maps"
	"slices"
	"time"

	"github.com/neap/neap/internal/model"
)

// Needs is what a market must know of a cluster in order to describe the machines that would join it.
type Needs struct {
	// Wanted is by pool, for those that choose the values of labels.
	Wanted map[string]Wanted
	// Shared are labels for the implied pool's machines.
	Shared  model.Labels
	Devices DeviceNeeds
	Volumes VolumeNeeds
}

// Equal reports whether two markets made with these would offer the same.
func (n Needs) Equal(other Needs) bool {
	return maps.EqualFunc(n.Wanted, other.Wanted, Wanted.equal) && n.Shared.Spelled() == other.Shared.Spelled() &&
		n.Devices.equal(other.Devices) && maps.Equal(n.Volumes, other.Volumes)
}

// NeedsOf works out those of a cluster.
func (m *Market) NeedsOf(c *model.Cluster, now time.Time) (needs Needs) {
	for _, p := range m.pools {
		if wanted := p.wanted(c, now); len(wanted.Choices) > 0 {
			needs.Wanted = merged(needs.Wanted, map[string]Wanted{p.Name: wanted})
		}
	}
	if m.in.Implied && m.in.Describe == nil {
		needs.Shared = sharedLabels(c)
	}
	needs.Devices = m.deviceNeedsOf(c)
	needs.Volumes = volumeNeedsOf(c)
	return needs
}

// For returns the market as it is for a cluster, and as its nodes correct it.
func (m *Market) For(c *model.Cluster, now time.Time) *Market {
	in := m.in
	in.Needs = m.NeedsOf(c, now)
	var owned []*model.Node
	for _, node := range c.Nodes {
		// One that was written down with no size has nothing to teach.
		if node.Allocatable[model.CPU] > 0 {
			owned = append(owned, m.Own(node))
		}
	}
	in.Observed = in.Observed.Learn(owned)
	if in.Needs.Equal(m.in.Needs) && in.Observed == m.in.Observed {
		return m
	}
	return New(in)
}

// sharedLabels are those by which daemons choose their nodes, and that every worker has. A cloud puts them on its nodes,
// and no catalog lists them. Without them, new machines would seem to have the room that those daemons take.
func sharedLabels(c *model.Cluster) model.Labels {
	workers := slices.DeleteFunc(slices.Clone(c.Nodes), func(n *model.Node) bool { return n.ControlPlane })
	if len(workers) == 0 {
		return nil
	}
	shared := model.Labels{}
	for _, daemon := range c.Daemons {
		for _, rule := range daemon.NodeRules {
			for _, r := range slices.Concat(rule.Terms...) {
				value, has := workers[0].Labels[r.Key]
				differs := func(n *model.Node) bool { return !n.Labels.Include(model.Labels{r.Key: value}) }
				perNode := r.Key == model.LabelHostname || r.Key == model.LabelNodeName
				if has && !perNode && !DescribesMachine(r.Key) && !slices.ContainsFunc(workers, differs) {
					shared[r.Key] = value
				}
			}
		}
	}
	return shared
}
