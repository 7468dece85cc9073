package migrate

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/manifest"
	"github.com/neap/neap/internal/market"
	"github.com/neap/neap/internal/model"
)

// capacityBuffer is the spec of one of autoscaling.x-k8s.io.
type capacityBuffer struct {
	ProvisioningStrategy string `json:"provisioningStrategy"`
	PodTemplateRef       struct {
		Name string `json:"name"`
	} `json:"podTemplateRef"`
	ScalableRef struct {
		APIGroup string `json:"apiGroup"`
		Kind     string `json:"kind"`
		Name     string `json:"name"`
	} `json:"scalableRef"`
	Replicas   *int64              `json:"replicas"`
	Percentage *int64              `json:"percentage"`
	Limits     corev1.ResourceList `json:"limits"`
}

const activeCapacity = "buffer.x-k8s.io/active-capacity"

// Buffers adds the input's CapacityBuffers to the pools that have been imported, as headroom.
func (r *Result) Buffers(in *manifest.Input) error {
	for _, doc := range in.Peers {
		if doc.Kind != "CapacityBuffer" {
			continue
		}
		namespace := cmp.Or(doc.Namespace, metav1.NamespaceDefault)
		n := notebook{r, doc.Kind + " " + namespace + "/" + doc.Name}
		if r.ignoresBuffers {
			n.drop("all of it", "its feature gate is off, so it has no effect now")
			continue
		}
		spec, err := decodeSpec[capacityBuffer](n, doc.JSON)
		if err == nil {
			err = n.buffer(spec, namespace, in)
		}
		if err != nil {
			return fmt.Errorf("%s: %s: %w", doc.File, n.object, err)
		}
	}
	return nil
}

func (n notebook) buffer(from *capacityBuffer, namespace string, in *manifest.Input) error {
	pools := slices.SortedStableFunc(slices.Values(n.Pools), func(a, b *v1alpha1.NodePool) int { return cmp.Compare(b.Spec.Weight, a.Spec.Weight) })
	refuse := func(setting, remedy string) error {
		n.refuse(setting, remedy)
		if len(pools) > 0 {
			n.contributeTo(pools[0])
		}
		return nil
	}
	shape, replicas, source := from.chunk(namespace, in)
	switch {
	case len(pools) == 0:
		return refuse("all of it", "it becomes the headroom of a pool; import it together with the autoscaler's configuration")
	case cmp.Or(from.ProvisioningStrategy, activeCapacity) != activeCapacity:
		return refuse("spec.provisioningStrategy", "Neap keeps room only on nodes that run; set the pool's headroom by hand")
	case shape == nil:
		return refuse("spec", "the input lacks "+source+", which gives the size of its pods; import the two together")
	}
	fitting := slices.DeleteFunc(slices.Clone(pools), func(pool *v1alpha1.NodePool) bool { return pool.Spec.Replicas != nil || !runsAnywhereIn(shape, pool) })
	if len(fitting) == 0 {
		return refuse("spec", "headroom may lie on any node of a pool, and the pods of "+source+" could not run on every node of any; give them a pool of their own")
	}
	// With no catalog at hand, nothing tells which pool's machines have a device.
	for _, name := range slices.Sorted(maps.Keys(shape.Requests)) {
		if len(fitting) > 1 && name != model.CPU && name != model.Memory && name != model.EphemeralStorage {
			return refuse("spec", fmt.Sprintf("several pools could hold the pods of %s, and not all may have %s; select one by karpenter.sh/nodepool", source, name))
		}
	}
	pool := fitting[0]
	n.contributeTo(pool)
	count, sized := from.count(shape, replicas)
	if !sized {
		n.refuse("spec", "it says neither by replicas, percentage nor limits how many pods it is for; set the pool's headroom by hand")
	}
	if from.Percentage != nil {
		n.change("spec.percentage", fmt.Sprintf("becomes room for %s, which does not follow the replicas of %s", model.Counted(int(count), "pod"), source))
	}
	if count > 0 {
		n.change("all of it", "becomes headroom of NodePool "+pool.Name)
		pool.Spec.Headroom.Pods = append(pool.Spec.Headroom.Pods, v1alpha1.HeadroomPods{
			Count: int32(min(count, math.MaxInt32)), Requests: market.ResourceList(shape.Requests),
		})
	}
	return market.Validate(pool)
}

// chunk finds the pod that a buffer keeps room for, and the replicas of its workload if it has one. The shape is nil if the input lacks it.
func (b *capacityBuffer) chunk(namespace string, in *manifest.Input) (shape *model.Shape, replicas int, source string) {
	if name := b.PodTemplateRef.Name; name != "" {
		return in.Template(namespace, name), 0, "PodTemplate " + namespace + "/" + name
	}
	ref := b.ScalableRef
	source = ref.Kind + " " + namespace + "/" + ref.Name
	for _, w := range in.Workloads() {
		if w.Kind == ref.Kind && w.Namespace == namespace && w.Name == ref.Name {
			return w.Shape, w.Replicas, source
		}
	}
	return nil, 0, source
}

// count is the larger of replicas and percentage, within the limits. With neither, it is as many as the limits hold.
func (b *capacityBuffer) count(shape *model.Shape, replicas int) (count int64, sized bool) {
	var asked []int64
	if b.Replicas != nil {
		asked = append(asked, *b.Replicas)
	}
	if b.Percentage != nil {
		asked = append(asked, (int64(replicas)**b.Percentage+99)/100)
	}
	var bounds []int64
	if len(asked) > 0 {
		bounds = append(bounds, slices.Max(asked))
	}
	for name, limit := range market.Resources(b.Limits) {
		if request := shape.Requests[name]; request > 0 {
			bounds = append(bounds, limit/request)
		}
	}
	if len(bounds) == 0 {
		return 0, false
	}
	return slices.Min(bounds), true
}

// runsAnywhereIn reports whether nothing but their size decides where in a pool some pods can run.
func runsAnywhereIn(shape *model.Shape, pool *v1alpha1.NodePool) bool {
	hard := func(rule model.PodRule) bool { return !rule.Soft }
	hardSpread := func(spread model.Spread) bool { return !spread.Soft }
	if len(shape.Ports) > 0 || slices.ContainsFunc(slices.Concat(shape.Affinity, shape.AntiAffinity), hard) || slices.ContainsFunc(shape.Spreads, hardSpread) {
		return false
	}
	repels := func(taint model.Taint) bool {
		return taint.Effect != model.PreferNoSchedule && !slices.ContainsFunc(shape.Tolerations, func(t model.Toleration) bool { return t.Tolerates(taint) })
	}
	holds := func(term model.Selector) bool {
		return !slices.ContainsFunc(term, func(r model.Requirement) bool { return !holdsThroughout(r, pool) })
	}
	return !slices.ContainsFunc(market.ModelTaints(market.CloudTaints(pool.Spec.Taints)), repels) &&
		!slices.ContainsFunc(shape.NodeRules, func(rule model.NodeRule) bool { return !slices.ContainsFunc(rule.Terms, holds) })
}

// holdsThroughout reports whether every node of a pool is sure to meet a requirement.
func holdsThroughout(r model.Requirement, pool *v1alpha1.NodePool) bool {
	if value, fixed := pool.Spec.Labels[r.Key]; fixed {
		return r.Matches(model.Labels{r.Key: value})
	}
	if r.Key == model.LabelOS {
		return r.Matches(model.Labels{r.Key: "linux"})
	}
	fails := func(value string) bool { return !r.Matches(model.Labels{r.Key: value}) }
	return slices.ContainsFunc(market.Selector(pool), func(own model.Requirement) bool {
		return own.Key == r.Key && own.Operator == model.In && !slices.ContainsFunc(own.Values, fails)
	})
}
