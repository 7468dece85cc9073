package scenario

import (
	"fmt"
	"maps"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/neap/neap/internal/model"
)

// tenant is the namespace whose workloads are valid, and as awkward for an autoscaler as can be.
const tenant = "tenant"

// hostileTenant adds one or two of the tenant's tricks.
func (d generator) hostileTenant() {
	namespaces := map[string]model.Labels{tenant: {"kubernetes.io/metadata.name": tenant}}
	maps.Copy(namespaces, d.s.Namespaces)
	d.s.Namespaces = namespaces
	tricks := []func(){d.largeDaemons, d.spreadOverDaemons, d.giantPods, d.refusedPods, d.frozenPods}
	for _, i := range d.Perm(len(tricks))[:d.between(1, 2)] {
		tricks[i]()
	}
}

// tenantWorkload adds a small workload, and returns it to be changed before the next is added.
func (d generator) tenantWorkload(app string, kind Kind) *Workload {
	shape := &model.Shape{
		Namespace: tenant, Labels: model.Labels{"app": app}, Owner: "deployment/" + tenant + "/" + app,
		Requests: model.Resources{model.CPU: 100, model.Memory: 128 << 20},
	}
	load := Workload{Name: tenant + "/" + app, Kind: kind, Shape: shape}
	if kind == DaemonSet {
		shape.Daemon = true
		shape.Owner = "daemonset/" + load.Name
		shape.Tolerations = tolerateAll
	} else {
		load.Demand = d.steps(3)
	}
	d.s.Workloads = append(d.s.Workloads, load)
	return &d.s.Workloads[len(d.s.Workloads)-1]
}

// giantCPU is more than any machine has.
const giantCPU = 10_000_000

// largeDaemons adds a DaemonSet that fits no machine, or some that fit and leave little or nothing for the work.
func (d generator) largeDaemons() {
	millicores := pick[int64](d, giantCPU, 1200, 3000, 7000)
	for i := range pick(d, 1, 1, 2, 12) {
		d.tenantWorkload(fmt.Sprint("large-daemon-", i), DaemonSet).Shape.Requests[model.CPU] = millicores
	}
}

// spreadOverDaemons is one release whose Deployment spreads by a label that its DaemonSet has too.
func (d generator) spreadOverDaemons() {
	d.tenantWorkload("agent", DaemonSet).Shape.Labels["release"] = "otel"
	shape := d.tenantWorkload("gateway", Deployment).Shape
	shape.Labels["release"] = "otel"
	shape.Spreads = []model.Spread{{Selector: labelled(tenant, "release", "otel"), TopologyKey: pick(d, model.LabelZone, model.LabelHostname), MaxSkew: 1}}
}

func (d generator) giantPods() {
	shape := d.tenantWorkload("giant", Deployment).Shape
	if d.chance(0.5) {
		shape.Requests[model.CPU] = giantCPU
	} else {
		shape.NodeRules = inZone("nowhere")
	}
}

func (d generator) refusedPods() {
	load := d.tenantWorkload("refused", Deployment)
	load.Filter = pick(d, NoNode, NewNodes)
	// The storage that the filter asks for is the node's own.
	load.Shape.Guards.LocalStorage = "data"
}

func (d generator) frozenPods() {
	load := d.tenantWorkload("frozen", Deployment)
	d.s.Budgets = append(d.s.Budgets, Budget{Name: load.Name, Selector: labelled(tenant, "app", "frozen"), MaxUnavailable: new(intstr.FromInt32(0))})
}
