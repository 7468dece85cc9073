package translate

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/internal/model"
)

// Bound reports whether the pod takes room on the node that it names.
func Bound(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" && !finished(pod) }

// Waiting reports whether the pod needs a node. A daemon's pod does not: it has one in mind.
// A pod that is neither bound nor waiting, and has no AwaitedNode, is no part of the model.
func Waiting(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == "" && !finished(pod) && pod.DeletionTimestamp == nil && !isDaemon(pod)
}

// AwaitedNode returns the node to which the DaemonSet controller has tied a pod that is not on it yet, or "" for
// any other pod. One for which the scheduler is preempting others needs no help, and is left out.
func AwaitedNode(pod *corev1.Pod) string {
	if pod.Spec.NodeName != "" || finished(pod) || pod.DeletionTimestamp != nil || !isDaemon(pod) {
		return ""
	}
	affinity := pod.Spec.Affinity
	if pod.Status.NominatedNodeName != "" || len(pod.Spec.SchedulingGates) > 0 || affinity == nil || affinity.NodeAffinity == nil {
		return ""
	}
	required := affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	if required == nil || len(required.NodeSelectorTerms) != 1 {
		return ""
	}
	for _, field := range required.NodeSelectorTerms[0].MatchFields {
		if field.Key == metav1.ObjectNameField && field.Operator == corev1.NodeSelectorOpIn && len(field.Values) == 1 {
			return field.Values[0]
		}
	}
	return ""
}

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func isDaemon(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && owner.Kind == "DaemonSet" || isStatic(pod) || pod.Annotations[annotationDaemonPod] == "true"
}

// isStatic reports whether the kubelet runs the pod from a file, so that no eviction can stop it.
func isStatic(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
	return mirror || owner != nil && owner.Kind == "Node"
}

// Pod translates a pod as the API server stores it. Identical pods get the same Shape.
func (t *Translator) Pod(pod *corev1.Pod) *model.Pod { return t.PodOf(pod, nil) }

// PodOf is Pod for one whose owner has a template of those sizes.
func (t *Translator) PodOf(pod *corev1.Pod, template Sizes) *model.Pod {
	shape, refused := t.shape(pod, template)
	out := &model.Pod{
		Name:           pod.Namespace + "/" + pod.Name,
		UID:            string(pod.UID),
		Shape:          shape,
		Created:        utc(pod.CreationTimestamp),
		Ready:          ready(pod),
		Terminating:    pod.DeletionTimestamp != nil,
		NotStarted:     pod.Spec.NodeName != "" && pod.Status.Phase == corev1.PodPending,
		ProtectedUntil: protectedUntil(pod),
		HoldsDevices:   t.holdsDevices(pod),
	}
	if out.Terminating {
		out.GraceEnds = utc(*pod.DeletionTimestamp)
	}
	if text, ok := pod.Annotations[corev1.PodDeletionCost]; ok {
		// The ReplicaSet controller too reads a malformed cost as none.
		if cost, err := strconv.ParseInt(text, 10, 32); err == nil {
			out.DeletionCost = int32(cost)
		}
	}
	if pod.Spec.NodeName == "" {
		out.Refused = refusal(pod, refused)
		out.Nominated = pod.Status.NominatedNodeName
		out.Unschedulable = unschedulable(pod)
		if delay, err := time.ParseDuration(pod.Annotations[annotationScaleUpDelay]); err == nil && !out.Created.IsZero() {
			out.NotBefore = out.Created.Add(delay)
		}
	}
	return out
}

// unschedulable returns what the scheduler has said of a pod for which it found no node, cut to what an event can hold.
func unschedulable(pod *corev1.Pod) string {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse && c.Reason == corev1.PodReasonUnschedulable {
			return fmt.Sprintf("%.600s", cmp.Or(c.Message, c.Reason))
		}
	}
	return ""
}

func utc(t metav1.Time) time.Time { return t.UTC() }

func ready(pod *corev1.Pod) bool {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady {
			return condition.Status == corev1.ConditionTrue
		}
	}
	// A file may put a pod on a node and leave out its conditions.
	return pod.Spec.NodeName != "" && pod.Status.Phase != corev1.PodPending && len(pod.Status.Conditions) == 0
}

// refusal is why nothing may be bought for a waiting pod, given what its volumes and its resource claims have to say.
func refusal(pod *corev1.Pod, ofClaims *model.Blocker) *model.Blocker {
	if gates := pod.Spec.SchedulingGates; len(gates) > 0 {
		return &model.Blocker{
			Reason: model.SchedulingGated,
			Object: "schedulinggate/" + gates[0].Name,
			Detail: "waits for scheduling gate " + gates[0].Name,
			Remedy: "remove the gate from spec.schedulingGates",
		}
	}
	if request, class := consumedRequest(pod); request != "" && checkOnly(class) {
		return &model.Blocker{
			Reason: model.NoOfferingFits,
			Object: "provisioningrequest/" + pod.Namespace + "/" + request,
			Detail: "consumes a request of the check-capacity class, which buys nothing",
			Remedy: "use the class " + classAtomic,
		}
	}
	return ofClaims
}

func (t *Translator) shape(pod *corev1.Pod, template Sizes) (*model.Shape, *model.Blocker) {
	shape := &model.Shape{
		Namespace:   pod.Namespace,
		Owner:       OwnerOf(pod),
		Requests:    requests(pod),
		MemoryLimit: memoryLimit(pod),
		Daemon:      isDaemon(pod),
		Tolerations: tolerations(pod.Spec.Tolerations),
		Ports:       hostPorts(&pod.Spec),
		Unmodelled:  unmodelled(&pod.Spec),
		Guards:      guardsOf(pod),
	}
	shape.Assumed = assumed(pod, shape.Requests)
	if template != nil && pod.Spec.NodeName != "" && !shape.Daemon {
		shape.Shrunk = shrunk(pod, template, shape.Requests)
	}
	if len(pod.Labels) > 0 {
		shape.Labels = pod.Labels
	}
	if pod.Spec.Priority != nil {
		shape.Priority = *pod.Spec.Priority
	}
	if policy := pod.Spec.PreemptionPolicy; policy != nil {
		shape.NeverPreempts = *policy == corev1.PreemptNever
	}
	// A daemon's pod is tied to its node by name, which would give each a shape of its own.
	if !shape.Daemon || pod.Spec.NodeName == "" {
		addNodeRules(shape, &pod.Spec)
	}
	addPodRules(shape, pod)

	t.mu.Lock()
	defer t.mu.Unlock()
	t.addGang(shape, pod)
	refused := cmp.Or(t.addVolumes(shape, pod), t.addDeviceClaims(shape, pod))
	if refused != nil && pod.Spec.NodeName != "" && shape.Unmodelled == "" {
		// It runs, but where else it could run is not known.
		shape.Unmodelled = refused.Detail
	}
	return t.shapes.share(shape), refused
}

// OwnerOf names the workload. The pods of a Deployment belong to it, whichever ReplicaSet made them.
func OwnerOf(pod *corev1.Pod) string {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return ""
	}
	if owner.Kind == "Node" {
		return "staticpod/" + pod.Namespace + "/" + strings.TrimSuffix(pod.Name, "-"+owner.Name)
	}
	if hash := pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]; owner.Kind == "ReplicaSet" && hash != "" {
		if name, ok := strings.CutSuffix(owner.Name, "-"+hash); ok {
			return "deployment/" + pod.Namespace + "/" + name
		}
	}
	return strings.ToLower(owner.Kind) + "/" + pod.Namespace + "/" + owner.Name
}

func tolerations(in []corev1.Toleration) []model.Toleration {
	var out []model.Toleration
	for _, t := range in {
		// An admission would give the pods of each node a shape of their own.
		if !comparesNumbers(t) && t.Key != TaintEarmarked {
			out = append(out, model.Toleration{
				Key: t.Key, Value: t.Value, AnyValue: t.Operator == corev1.TolerationOpExists, Effect: model.Effect(t.Effect),
			})
		}
	}
	return out
}

func comparesNumbers(t corev1.Toleration) bool {
	return t.Operator == corev1.TolerationOpGt || t.Operator == corev1.TolerationOpLt
}

// hostPorts are those of the containers that run for the pod's whole life.
func hostPorts(spec *corev1.PodSpec) []model.Port {
	var out []model.Port
	add := func(container *corev1.Container) {
		for _, p := range container.Ports {
			if p.HostPort <= 0 {
				continue
			}
			port := model.Port{IP: p.HostIP, Protocol: string(p.Protocol), Number: p.HostPort}
			if port.IP == "0.0.0.0" {
				port.IP = ""
			}
			if port.Protocol == "" {
				port.Protocol = string(corev1.ProtocolTCP)
			}
			out = append(out, port)
		}
	}
	for i := range spec.InitContainers {
		if policy := spec.InitContainers[i].RestartPolicy; policy != nil && *policy == corev1.ContainerRestartPolicyAlways {
			add(&spec.InitContainers[i])
		}
	}
	for i := range spec.Containers {
		add(&spec.Containers[i])
	}
	return out
}

func unmodelled(spec *corev1.PodSpec) string {
	for _, t := range spec.Tolerations {
		if comparesNumbers(t) {
			return "a toleration with the operator " + string(t.Operator)
		}
	}
	return ""
}

// ByName orders pods as the model lists them.
func ByName(a, b *model.Pod) int { return strings.Compare(a.Name, b.Name) }
