package parttest

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/disrupt"
	"github.com/neap/neap/internal/model"
)

// Cluster is an orchestrator with no scheduler: an evicted pod is gone, and a pending one stays so.
// It is an adapter.Cluster, an adapter.Steerer and an adapter.Pools.
type Cluster struct {
	// Cluster has its nodes sorted by name. A node is replaced and never changed, as in a real view.
	model.Cluster
	Stale error
	// Refusal, if set, turns down every eviction that is not forced.
	Refusal *model.Blocker
	// Evictions counts the calls of Evict, refused ones too.
	Evictions int

	seen   adapter.View
	config adapter.Config
}

// Pod returns a ready pod of a workload of the same name.
func Pod(name string, cpus int64) *model.Pod {
	shape := &model.Shape{Namespace: "default", Owner: "deployment/default/" + name, Requests: model.Resources{model.CPU: 1000 * cpus}}
	return &model.Pod{Name: "default/" + name, UID: name, Shape: shape, Ready: true}
}

// SetPools takes specs as YAML. The pools are named a, b, and so on.
func (c *Cluster) SetPools(t testing.TB, specs ...string) {
	t.Helper()
	c.config = adapter.Config{Revision: c.config.Revision + 1}
	for i, spec := range specs {
		pool := &v1alpha1.NodePool{}
		pool.Name = string(rune('a' + i))
		if err := yaml.UnmarshalStrict([]byte(spec), &pool.Spec); err != nil {
			t.Fatal(err)
		}
		c.config.Pools = append(c.config.Pools, pool)
	}
}

// Node returns the node of that name, or nil.
func (c *Cluster) Node(name string) *model.Node {
	if i := slices.IndexFunc(c.Nodes, func(n *model.Node) bool { return n.Name == name }); i >= 0 {
		return c.Nodes[i]
	}
	return nil
}

// Put adds a node, in the place of any of the same name.
func (c *Cluster) Put(n *model.Node) {
	c.Remove(n.Name)
	c.Nodes = append(c.Nodes, n)
	slices.SortFunc(c.Nodes, func(a, b *model.Node) int { return cmp.Compare(a.Name, b.Name) })
}

// Remove takes a node out.
func (c *Cluster) Remove(name string) {
	c.Nodes = slices.DeleteFunc(slices.Clone(c.Nodes), func(n *model.Node) bool { return n.Name == name })
}

// Change replaces a node, if it is there, by a changed copy.
func (c *Cluster) Change(name string, change func(*model.Node)) {
	if c.Node(name) == nil {
		return
	}
	n := *c.Node(name)
	n.Labels = maps.Clone(n.Labels)
	n.Pods = slices.Clone(n.Pods)
	change(&n)
	c.Put(&n)
}

// Config implements adapter.Pools.
func (c *Cluster) Config() adapter.Config { return c.config }

// View implements adapter.Cluster.
func (c *Cluster) View() adapter.View {
	if !reflect.DeepEqual(c.Cluster, c.seen.Cluster) {
		c.seen.Revision++
	}
	c.seen.Cluster = c.Cluster
	c.seen.Stale = c.Stale
	return c.seen
}

// Changed implements adapter.Cluster.
func (c *Cluster) Changed() <-chan struct{} { return nil }

// Mark implements adapter.Cluster.
func (c *Cluster) Mark(ctx context.Context, n *model.Node, m model.Mark) error {
	return c.Join(ctx, n, nil, nil, m)
}

// Forget implements adapter.Cluster.
func (c *Cluster) Forget(_ context.Context, n *model.Node, _ *v1alpha1.NodePool) error {
	c.Remove(n.Name)
	return nil
}

// ReadNode implements disrupt.Cluster.
func (c *Cluster) ReadNode(_ context.Context, n *model.Node) (*model.Node, error) {
	if c.Node(n.Name) == nil {
		return nil, adapter.ErrGone
	}
	return c.Node(n.Name), nil
}

// Evict implements disrupt.Cluster.
func (c *Cluster) Evict(_ context.Context, eviction disrupt.Eviction) (disrupt.Outcome, error) {
	c.Evictions++
	if c.Refusal != nil && !eviction.Force {
		return disrupt.Outcome{Blockers: []model.Blocker{*c.Refusal}}, nil
	}
	c.Change(eviction.Node.Name, func(n *model.Node) {
		n.Pods = slices.DeleteFunc(n.Pods, func(pod *model.Pod) bool { return slices.Contains(eviction.Pods, pod) })
	})
	return disrupt.Outcome{Evicted: eviction.Pods}, nil
}

// Serves implements disrupt.Cluster.
func (c *Cluster) Serves(context.Context, *model.Pod) (bool, error) { return true, nil }

// Replicas implements disrupt.Cluster.
func (c *Cluster) Replicas(context.Context, string) (int, error) { return 0, errors.ErrUnsupported }

// Lingering implements disrupt.Cluster.
func (c *Cluster) Lingering(context.Context, *model.Node) ([]model.Blocker, error) { return nil, nil }

// Undrain implements disrupt.Cluster.
func (c *Cluster) Undrain(context.Context, *model.Node) error { return nil }

// Join implements adapter.Labeler.
func (c *Cluster) Join(_ context.Context, n *model.Node, labels, _ model.Labels, m model.Mark) error {
	c.Change(n.Name, func(n *model.Node) {
		maps.Copy(n.Labels, labels)
		n.Mark = m
	})
	return nil
}

// JoinTaints implements adapter.Steerer.
func (c *Cluster) JoinTaints() []model.Taint { return nil }

// Admit implements adapter.Steerer.
func (c *Cluster) Admit(context.Context, *model.Pod, string) error { return nil }
