package sim

import (
	"context"
	"slices"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/model"
)

// joining is the taint with which a machine registers in order to be held.
var joining = model.Taint{Key: "neap.dev/joining", Effect: model.NoSchedule}

// clusterPort is a process's adapter.Cluster on Kubernetes, which can be steered and has load balancers.
type clusterPort struct{ basicPort }

func (clusterPort) JoinTaints() []model.Taint { return []model.Taint{joining} }

func (clusterPort) Record(effect.Event) {}

func (c clusterPort) Answer(context.Context, model.RequestAnswer) error { return c.p.read() }

func (c clusterPort) Report(context.Context, string, v1alpha1.NodePoolStatus) error {
	return c.p.read()
}

func (c clusterPort) Join(_ context.Context, target *model.Node, labels, _ model.Labels, mark model.Mark) error {
	return c.change("labelled", target, func(n *node) {
		n.labels = merged(n.labels, labels)
		c.setMark(n, mark)
	})
}

func (c clusterPort) Admit(_ context.Context, target *model.Pod, instance string) error {
	return c.p.write(func() error {
		p := c.cluster.pods[target.Name]
		if p == nil || p.uid != target.UID {
			return adapter.ErrGone
		}
		if p.node == nil {
			c.p.log("admit", p.name, instance)
			p.admitted = append(p.admitted, instance)
			c.cluster.schedulingDue = true
		}
		return nil
	})
}

func (c clusterPort) Withdraw(_ context.Context, target *model.Node) error {
	return c.change("withdrawn", target, func(n *node) {
		c.check.acted()
		if n.withdrawn.IsZero() {
			c.p.log("withdraw", n.name, "")
			n.withdrawn = c.p.now
			n.taints = append(slices.Clone(n.taints), draining)
			c.cluster.nodeChanged(n)
		}
	})
}
