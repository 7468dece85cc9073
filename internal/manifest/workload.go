package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/internal/kube/translate"
	"github.com/neap/neap/internal/model"
)

// workload is a controller that keeps a number of like pods.
type workload struct {
	metav1.Object
	kind     string
	replicas int
	selector *metav1.LabelSelector
	template *corev1.PodTemplateSpec

	matches model.Selector
	// sizes are those of the template, once a pod has asked.
	sizes translate.Sizes
	// present and succeeded count the workload's pods in the input.
	present, succeeded int
}

// workloadOf returns nil for an object that is no workload.
func workloadOf(object metav1.Object) *workload {
	count := func(n *int32) int { return int(*cmp.Or(n, new(int32(1)))) }
	w := workload{Object: object}
	switch o := object.(type) {
	case *appsv1.Deployment:
		w.kind = "Deployment"
		w.replicas = count(o.Spec.Replicas)
		w.selector = o.Spec.Selector
		w.template = &o.Spec.Template
	case *appsv1.ReplicaSet:
		w.kind = "ReplicaSet"
		w.replicas = count(o.Spec.Replicas)
		w.selector = o.Spec.Selector
		w.template = &o.Spec.Template
	case *appsv1.StatefulSet:
		w.kind = "StatefulSet"
		w.replicas = count(o.Spec.Replicas)
		w.selector = o.Spec.Selector
		w.template = &o.Spec.Template
	case *batchv1.Job:
		w.kind = "Job"
		w.replicas = count(o.Spec.Parallelism)
		w.template = &o.Spec.Template
		w.selector = cmp.Or(o.Spec.Selector, &metav1.LabelSelector{MatchLabels: map[string]string{"job-name": o.Name}})
	case *corev1.ReplicationController:
		w.kind = "ReplicationController"
		w.replicas = count(o.Spec.Replicas)
		w.template = cmp.Or(o.Spec.Template, &corev1.PodTemplateSpec{})
		if len(o.Spec.Selector) > 0 {
			w.selector = &metav1.LabelSelector{MatchLabels: o.Spec.Selector}
		}
	case *custom:
		if o.template == nil {
			return nil
		}
		w.kind = o.kind
		w.replicas = count(o.replicas)
		w.selector = o.selector
		w.template = o.template
	default:
		return nil
	}
	if w.selector == nil && len(w.template.Labels) > 0 {
		w.selector = &metav1.LabelSelector{MatchLabels: w.template.Labels}
	}
	return new(w)
}

func (w *workload) replicasField() string {
	if w.kind == "Job" {
		return "parallelism"
	}
	return "replicas"
}

// key is the workload as Shape.Owner names it.
func (w *workload) key() string { return ownerKey(w.kind, w.GetNamespace(), w.GetName()) }

// wanted is how many pods the workload would run now.
func (w *workload) wanted() int {
	job, isJob := w.Object.(*batchv1.Job)
	switch {
	case w.GetDeletionTimestamp() != nil:
		return 0
	case !isJob:
		return w.replicas
	}
	ended := slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
		return c.Status == corev1.ConditionTrue && c.Type != batchv1.JobSuspended
	})
	succeeded := max(int(job.Status.Succeeded), w.succeeded)
	switch {
	case ended || job.Spec.Suspend != nil && *job.Spec.Suspend:
		return 0
	case job.Spec.Completions != nil:
		return max(0, min(w.replicas, int(*job.Spec.Completions)-succeeded))
	case succeeded > 0:
		// One success tells a work queue's Job to start no more.
		return 0
	}
	return w.replicas
}

// pod returns the pod that the workload would make. A StatefulSet's has the claims that
// the input holds for that ordinal, and new ones from its templates for the rest.
func (w *workload) pod(claimed func(template string) (claim string, found bool)) *corev1.Pod {
	pod := translate.FromTemplate(w.kind, w, w.template)
	var claims []corev1.PersistentVolumeClaim
	switch o := w.Object.(type) {
	case *batchv1.Job:
		pod.Labels = map[string]string{"job-name": o.Name, batchv1.JobNameLabel: o.Name}
		maps.Copy(pod.Labels, w.template.Labels)
	case *appsv1.StatefulSet:
		claims = o.Spec.VolumeClaimTemplates
	case *custom:
		claims = o.claims
	}
	for _, template := range claims {
		volume := corev1.Volume{Name: template.Name}
		if claim, found := claimed(template.Name); found {
			volume.PersistentVolumeClaim = &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}
		} else {
			volume.Ephemeral = &corev1.EphemeralVolumeSource{
				VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{ObjectMeta: template.ObjectMeta, Spec: template.Spec},
			}
		}
		others := slices.DeleteFunc(slices.Clone(pod.Spec.Volumes), func(v corev1.Volume) bool { return v.Name == volume.Name })
		pod.Spec.Volumes = append(others, volume)
	}
	return pod
}

func noClaims(string) (string, bool) { return "", false }

// expand adds the replicas that no pod in the input represents.
func (b *builder) expand(w *workload) ([]*model.Pod, error) {
	missing := w.wanted() - w.present
	if missing <= 0 {
		return nil, nil
	}
	b.pods += missing
	if b.pods > MaxPods {
		return nil, b.in.blame(w.kind, w, fmt.Errorf("spec.%s: %d takes the input past the limit of %d pods", w.replicasField(), w.replicas, MaxPods))
	}
	admitted := b.translator.Admit(w.pod(noClaims))
	b.quotas.Take(admitted, missing)
	like := b.translator.Pod(admitted)
	set, isSet := w.Object.(*appsv1.StatefulSet)
	ordinal := 0
	prefix := w.GetNamespace() + "/" + w.GetName() + "-"
	if isSet && set.Spec.Ordinals != nil {
		ordinal = int(set.Spec.Ordinals.Start)
	}
	pods := make([]model.Pod, missing)
	waiting := make([]*model.Pod, missing)
	for i := range pods {
		name := prefix + strconv.Itoa(ordinal)
		for ordinal++; b.taken[name] || !isSet && b.finished[name]; ordinal++ {
			name = prefix + strconv.Itoa(ordinal)
		}
		b.taken[name] = true
		pods[i] = *like
		if isSet && len(b.claims) > 0 {
			claimed := func(template string) (string, bool) {
				claim := template + "-" + strings.TrimPrefix(name, set.Namespace+"/")
				return claim, b.claims[set.Namespace+"/"+claim]
			}
			if slices.ContainsFunc(set.Spec.VolumeClaimTemplates, func(t corev1.PersistentVolumeClaim) bool {
				_, found := claimed(t.Name)
				return found
			}) {
				pods[i] = *b.translator.Pod(b.translator.Admit(w.pod(claimed)))
			}
		}
		pods[i].Name = name
		waiting[i] = &pods[i]
	}
	return waiting, nil
}

// Workload is a Deployment, ReplicaSet, StatefulSet, ReplicationController or Job, or an object of a custom kind that is like one.
type Workload struct {
	Kind, Namespace, Name string
	// Replicas is how many pods it would run now, whatever pods the input holds.
	Replicas int
	Shape    *model.Shape
}

// Template returns the shape of the pods of a PodTemplate, or nil if the input lacks it.
func (in *Input) Template(namespace, name string) *model.Shape {
	for _, t := range each[*corev1.PodTemplate](in) {
		if t.Namespace == namespace && t.Name == name {
			translator := in.newBuilder().translator
			return translator.Pod(translator.Admit(translate.FromTemplate("PodTemplate", t, &t.Template))).Shape
		}
	}
	return nil
}

// Workloads lists the input's workloads, for a caller that scales them itself. What it cannot count is added to Warnings.
func (in *Input) Workloads() []Workload {
	b := in.newBuilder()
	for _, w := range b.cluster.LeftOut {
		in.warn("%s: %s", w.Object, w.Detail)
	}
	var out []Workload
	for _, w := range b.workloads.all {
		out = append(out, Workload{
			Kind: w.kind, Namespace: w.GetNamespace(), Name: w.GetName(), Replicas: w.wanted(),
			Shape: b.translator.Pod(b.translator.Admit(w.pod(noClaims))).Shape,
		})
	}
	return out
}
