package kube

import (
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/neap/neap/internal/kube/translate"
	"github.com/neap/neap/internal/model"
)

type podRecord struct {
	pod  *model.Pod
	node string
	// awaits says that the pod is a daemon's, and is not on its node yet.
	awaits bool
}

func (m *mirror) setPod(key types.NamespacedName, pod *corev1.Pod) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.mounting, key)
	m.claimants.remove(key)
	m.members.remove(key)
	delete(m.resized, key)
	if pod == nil || !translate.Bound(pod) && !demands(pod) {
		m.replacePod(key, podRecord{})
		return
	}
	if translate.Resized(pod) {
		translate.TrimPod(pod)
		m.resized[key] = pod
	}
	if len(translate.Claims(pod)) > 0 {
		translate.TrimPod(pod)
		m.mounting[key] = pod
	}
	if translate.MayUseDevices(pod) {
		translate.TrimPod(pod)
		m.claimants.add(key, pod)
	}
	if _, named := translate.GroupOf(pod); named {
		translate.TrimPod(pod)
		m.members.add(key, pod)
	}
	m.replacePod(key, m.recordOf(pod))
}

// demands reports whether a pod calls for room. A daemon's pod, or one of another scheduler, does so only once its
// scheduler has found none. Most of the first are bound at once, and the second may be queued on purpose, or have no scheduler at all.
func demands(pod *corev1.Pod) bool {
	// Volcano gives other reasons to the members of a gang that would have room if the rest had.
	_, member := translate.GroupOf(pod)
	refused := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodScheduled && (c.Reason == corev1.PodReasonUnschedulable || member && c.Status == corev1.ConditionFalse)
	})
	return translate.Waiting(pod) && (pod.Spec.SchedulerName == corev1.DefaultSchedulerName || refused) || refused && translate.AwaitedNode(pod) != ""
}

func (m *mirror) recordOf(pod *corev1.Pod) podRecord {
	record := podRecord{pod: m.translator.PodOf(pod, m.sizesFor(pod)), node: pod.Spec.NodeName}
	if node := translate.AwaitedNode(pod); node != "" {
		record.node = node
		record.awaits = true
	}
	return record
}

func (m *mirror) replacePod(key types.NamespacedName, next podRecord) {
	last := m.pods[key]
	if last.node == next.node && last.awaits == next.awaits && reflect.DeepEqual(last.pod, next.pod) {
		return
	}
	stays := last.pod != nil && next.pod != nil && last.node == next.node && last.pod.UID == next.pod.UID
	touch := func(record podRecord) *nodeRecord {
		at := m.touchNode(record.node)
		if !stays && !record.pod.Shape.Daemon {
			at.podsChanged = time.Now()
		}
		return at
	}
	if last.pod != nil {
		delete(touch(last).pods, last.pod)
		delete(m.pods, key)
	}
	if next.pod != nil {
		touch(next).pods[next.pod] = next.awaits
		m.pods[key] = next
	}
}

// translatePod translates a pod as the view would, and leaves the view as it is.
func (m *mirror) translatePod(pod *corev1.Pod) *model.Pod {
	m.mu.Lock()
	sizes := m.sizesFor(pod)
	// The typed client has dropped any spec.schedulingGroup.
	if known := m.members.pods[keyOf(pod)]; known != nil && known.UID == pod.UID {
		pod.Spec.WorkloadRef = known.Spec.WorkloadRef
	}
	m.mu.Unlock()
	return m.translator.PodOf(pod, sizes)
}
