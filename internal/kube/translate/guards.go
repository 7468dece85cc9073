package translate

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/internal/model"
)

// The annotations of Cluster Autoscaler and Karpenter, which workloads already carry.
const (
	annotationSafeToEvict       = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	annotationSafeVolumes       = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
	annotationScaleUpDelay      = "cluster-autoscaler.kubernetes.io/pod-scale-up-delay"
	annotationDaemonPod         = "cluster-autoscaler.kubernetes.io/daemonset-pod"
	annotationEvictDaemon       = "cluster-autoscaler.kubernetes.io/enable-ds-eviction"
	annotationScaleDownDisabled = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
	annotationDoNotDisrupt      = "karpenter.sh/do-not-disrupt"
)

// guardsOf reads both vocabularies. A waiver in one never lifts a refusal in the other.
func guardsOf(pod *corev1.Pod) model.Guards {
	var guards model.Guards
	if pinned, _ := doNotDisrupt(pod); pinned {
		guards.Pinned = annotationDoNotDisrupt
	}
	switch strings.ToLower(pod.Annotations[annotationSafeToEvict]) {
	case "false":
		guards.Pinned = annotationSafeToEvict
	case "on-completion":
		guards.RunToCompletion = true
	}
	if isDaemon(pod) {
		// What a daemon keeps on its node is about that node, and is meant to go with it.
		guards.Spared = isStatic(pod) || strings.EqualFold(pod.Annotations[annotationEvictDaemon], "false")
		return guards
	}
	if safeToEvict(pod) {
		return guards
	}
	owner := metav1.GetControllerOfNoCopy(pod)
	guards.Bare = owner == nil
	guards.Job = !guards.RunToCompletion && owner != nil && (owner.Kind == "Job" || runsOnce(pod))
	guards.LocalStorage = localStorage(pod)
	guards.System = pod.Namespace == metav1.NamespaceSystem
	return guards
}

func safeToEvict(pod *corev1.Pod) bool {
	return strings.EqualFold(pod.Annotations[annotationSafeToEvict], "true")
}

// runsOnce reports whether a pod is meant to end, as are those of Argo Workflows, Tekton and Spark.
func runsOnce(pod *corev1.Pod) bool {
	return pod.Spec.RestartPolicy == corev1.RestartPolicyNever || pod.Spec.RestartPolicy == corev1.RestartPolicyOnFailure
}

// doNotDisrupt reads Karpenter's annotation, which pins a pod for good or for a time. A value that
// is neither "false" nor a duration pins it: whoever wrote it meant to protect the pod.
func doNotDisrupt(pod *corev1.Pod) (forGood bool, forTime time.Duration) {
	value := pod.Annotations[annotationDoNotDisrupt]
	if value == "" || strings.EqualFold(value, "false") {
		return false, 0
	}
	duration, err := time.ParseDuration(value)
	// The time runs from the pod's start, so it has not begun for a pod that has none.
	if err != nil || pod.Status.StartTime == nil {
		return true, 0
	}
	return false, duration
}

func protectedUntil(pod *corev1.Pod) time.Time {
	if _, duration := doNotDisrupt(pod); duration > 0 {
		return utc(*pod.Status.StartTime).Add(duration)
	}
	return time.Time{}
}

// sidecarVolumes are the emptyDirs that Istio, Linkerd and Kuma inject for sockets, certificates and locks. The sidecar of
// a pod's successor fills them again.
var sidecarVolumes = []string{
	"workload-socket", "credential-socket", "workload-certs", "istio-data", "istio-envoy", "istio-certs",
	"linkerd-proxy-init-xtables-lock", "kuma-init-tmp", "kuma-sidecar-tmp",
}

// agentVolumes start the names of the emptyDirs into which an init container copies a tracing library.
var agentVolumes = []string{"opentelemetry-auto-instrumentation", "datadog-auto-instrumentation"}

// localStorage names a volume whose data would go with the pod.
func localStorage(pod *corev1.Pod) string {
	for i := range pod.Spec.Volumes {
		v := &pod.Spec.Volumes[i]
		if holdsData(v) && !slices.ContainsFunc(strings.Split(pod.Annotations[annotationSafeVolumes], ","), func(name string) bool {
			return strings.TrimSpace(name) == v.Name
		}) {
			return v.Name
		}
	}
	return ""
}

func holdsData(v *corev1.Volume) bool {
	// An API server makes an emptyDir of a volume that names no source.
	onDisk := v.EmptyDir != nil && v.EmptyDir.Medium != corev1.StorageMediumMemory || v.VolumeSource == corev1.VolumeSource{}
	if !onDisk {
		return v.HostPath != nil
	}
	ofAgent := slices.ContainsFunc(agentVolumes, func(prefix string) bool { return strings.HasPrefix(v.Name, prefix) })
	return !ofAgent && !slices.Contains(sidecarVolumes, v.Name)
}
