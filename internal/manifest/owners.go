package manifest

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/internal/kube/translate"
	"github.com/neap/neap/internal/model"
)

// workloads finds the workload that a pod belongs to.
type workloads struct {
	all         []*workload
	byKey       map[string]*workload
	byNamespace map[string][]*workload
	byShape     map[lookup]owned
	// replicaSets has by key those that byKey has folded into their Deployments.
	replicaSets map[string]*workload
}

// lookup is a shape, with the kind of its owner in lower case.
type lookup struct {
	shape *model.Shape
	kind  string
}

// owned is a shape's workload, if it has one, and the shape with that workload as its owner.
type owned struct {
	workload *workload
	shape    *model.Shape
}

// indexWorkloads folds each ReplicaSet into its Deployment, if that is there.
func indexWorkloads(all []*workload) *workloads {
	// StatefulSets come first so that no other workload takes the names that are theirs by right.
	rank := map[string]int{"StatefulSet": -1, "ReplicaSet": 1}
	slices.SortFunc(all, func(a, b *workload) int {
		return cmp.Or(rank[a.kind]-rank[b.kind], strings.Compare(a.kind, b.kind),
			strings.Compare(a.GetNamespace(), b.GetNamespace()), strings.Compare(a.GetName(), b.GetName()))
	})
	x := &workloads{byKey: map[string]*workload{}, byNamespace: map[string][]*workload{}, byShape: map[lookup]owned{}}
	x.replicaSets = map[string]*workload{}
	for _, w := range all {
		if deployment := x.deploymentOf(w); deployment != nil {
			x.byKey[w.key()] = deployment
			x.replicaSets[w.key()] = w
			// The current ReplicaSet's template has the hash that the Deployment's new pods would carry.
			const revision = "deployment.kubernetes.io/revision"
			if current := deployment.GetAnnotations()[revision]; current != "" && w.GetAnnotations()[revision] == current {
				deployment.template = new(*deployment.template)
				deployment.template.Labels = w.template.Labels
			}
			continue
		}
		w.matches = translate.Selector(w.selector)
		x.byKey[w.key()] = w
		x.all = append(x.all, w)
		x.byNamespace[w.GetNamespace()] = append(x.byNamespace[w.GetNamespace()], w)
	}
	return x
}

func (x *workloads) deploymentOf(w *workload) *workload {
	if w.kind != "ReplicaSet" {
		return nil
	}
	if owner := metav1.GetControllerOfNoCopy(w); owner != nil {
		return x.byKey[ownerKey(owner.Kind, w.GetNamespace(), owner.Name)]
	}
	return x.selecting(w.GetNamespace(), w.template.Labels, "Deployment")
}

// selecting returns the first workload that selects the labels and is of the kind, if one is given.
// One of a custom kind may make its pods through ReplicaSets, as a Deployment does.
func (x *workloads) selecting(namespace string, labels model.Labels, kind string) *workload {
	for _, w := range x.byNamespace[namespace] {
		_, isCustom := w.Object.(*custom)
		if (kind == "" || w.kind == kind || isCustom && kind != "Job") && len(w.matches) > 0 && w.matches.Matches(labels) {
			return w
		}
	}
	return nil
}

var relatedKinds = map[string]string{"": "", "replicaset": "Deployment", "deployment": "ReplicaSet", "job": "Job"}

// ownerOf goes by the pod's owner or else by selector. A selector never takes a pod from an owner
// of an unrelated kind, so that a Job's pod does not stand for a Deployment that shares its labels.
// Nor does a bare pod that runs only once, such as a Helm chart's test.
func (x *workloads) ownerOf(shape *model.Shape, restart corev1.RestartPolicy) owned {
	kind, _, _ := strings.Cut(shape.Owner, "/")
	if kind == "" && (restart == corev1.RestartPolicyNever || restart == corev1.RestartPolicyOnFailure) {
		kind = "job"
	}
	key := lookup{shape, kind}
	if known, ok := x.byShape[key]; ok {
		return known
	}
	w := x.byKey[shape.Owner]
	if w == nil && !shape.Daemon {
		if related, ok := relatedKinds[kind]; ok {
			w = x.selecting(shape.Namespace, shape.Labels, related)
		}
	}
	result := owned{workload: w, shape: shape}
	if w != nil && shape.Owner != w.key() {
		result.shape = new(*shape)
		result.shape.Owner = w.key()
		result.shape.Guards.Bare = false
	}
	x.byShape[key] = result
	return result
}

// sizesFor returns those of the template from which a pod's successor would be made, or nil if the input lacks it.
func (x *workloads) sizesFor(pod *corev1.Pod) translate.Sizes {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return nil
	}
	w := cmp.Or(x.replicaSets[ownerKey("ReplicaSet", pod.Namespace, owner.Name)], x.byKey[translate.OwnerOf(pod)])
	if w == nil && owner.Kind == "ReplicaSet" {
		w = x.selecting(pod.Namespace, pod.Labels, "Deployment")
	}
	if w == nil {
		return nil
	}
	if w.sizes == nil {
		w.sizes = translate.SizesOf(w.template)
	}
	return w.sizes
}
