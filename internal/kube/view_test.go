package kube

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/neap/neap/internal/model"
)

func named(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID("uid-" + name), ResourceVersion: "1"}
}

func testPod(name, node string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: named("default", name), Spec: corev1.PodSpec{
		NodeName: node, SchedulerName: corev1.DefaultSchedulerName,
		Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse("1")}}}},
	}}
}

func testNode(name string) *corev1.Node {
	return &corev1.Node{ObjectMeta: named("", name), Status: corev1.NodeStatus{
		Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
	}}
}

// randomChange returns the name of an object, and a change that sets or deletes it.
func randomChange(r *rand.Rand) (string, func(*mirror)) {
	n := r.IntN(4)
	variant := r.IntN(4)
	deleted := r.IntN(4) == 0
	switch r.IntN(6) {
	case 0:
		node := testNode(fmt.Sprint("node-", n))
		node.Spec.Unschedulable = variant == 0
		return node.Name, setting(node, deleted, func(m *mirror) func(types.NamespacedName, *corev1.Node) { return m.setNode })
	case 1:
		csi := &storagev1.CSINode{ObjectMeta: named("", fmt.Sprint("node-", n))}
		csi.Spec.Drivers = []storagev1.CSINodeDriver{{Name: "disk", Allocatable: &storagev1.VolumeNodeResources{Count: new(int32(variant))}}}
		return "csi-" + csi.Name, setting(csi, deleted, referent[storagev1.CSINode])
	case 2:
		claim := &corev1.PersistentVolumeClaim{ObjectMeta: named("default", fmt.Sprint("claim-", n))}
		claim.Spec.VolumeName = fmt.Sprint("volume-", n)
		return claim.Name, setting(claim, deleted, referent[corev1.PersistentVolumeClaim])
	case 3:
		volume := &corev1.PersistentVolume{ObjectMeta: named("", fmt.Sprint("volume-", n))}
		volume.Labels = map[string]string{model.LabelZone: fmt.Sprint("zone-", variant)}
		volume.Spec.ClaimRef = &corev1.ObjectReference{Namespace: "default", Name: fmt.Sprint("claim-", n)}
		return volume.Name, setting(volume, deleted, referent[corev1.PersistentVolume])
	}
	pod := testPod(fmt.Sprint("pod-", r.IntN(12)), []string{"", "node-0", "node-1", "node-2"}[variant])
	if r.IntN(2) == 0 {
		source := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: fmt.Sprint("claim-", n)}
		pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: source}}}
	}
	return pod.Name, setting(pod, deleted, func(m *mirror) func(types.NamespacedName, *corev1.Pod) { return m.setPod })
}

func setting[P metav1.Object](object P, deleted bool, setter func(*mirror) func(types.NamespacedName, P)) func(*mirror) {
	key := keyOf(object)
	if deleted {
		var none P
		object = none
	}
	return func(m *mirror) { setter(m)(key, object) }
}

func TestViewKeptUpByChangesEqualsOneBuiltAfresh(t *testing.T) {
	same := cmp.Options{cmpopts.EquateEmpty(), cmpopts.IgnoreFields(model.Node{}, "PodsChanged")}
	for seed := range uint64(10) {
		r := rand.New(rand.NewPCG(seed, 0))
		kept := newMirror()
		latest := map[string]func(*mirror){}
		for step := range 150 {
			name, change := randomChange(r)
			change(kept)
			latest[name] = change
			if r.IntN(3) > 0 {
				continue
			}
			fresh := newMirror()
			for _, change := range latest {
				change(fresh)
			}
			if diff := cmp.Diff(fresh.View().Cluster, kept.View().Cluster, same); diff != "" {
				t.Fatalf("seed %d, step %d (-afresh +kept):\n%s", seed, step, diff)
			}
		}
	}
}

func TestViewSharesWhatDidNotChange(t *testing.T) {
	m := newMirror()
	for _, node := range []*corev1.Node{testNode("a"), testNode("b")} {
		m.setNode(keyOf(node), node)
	}
	first := m.View()

	heartbeat := testNode("a")
	heartbeat.Status.Conditions[0].LastHeartbeatTime = metav1.Now()
	m.setNode(keyOf(heartbeat), heartbeat)
	if m.View().Revision != first.Revision {
		t.Error("a heartbeat changed the view")
	}

	pod := testPod("web", "b")
	m.setPod(keyOf(pod), pod)
	second := m.View()
	if second.Revision == first.Revision || second.Nodes[0] != first.Nodes[0] || len(second.Nodes[1].Pods) != 1 {
		t.Errorf("a pod on b should change b alone: %+v", second.Nodes)
	}
	if len(first.Nodes[1].Pods) != 0 {
		t.Error("the earlier view was modified")
	}

	pod = testPod("web", "b")
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse}}
	m.setPod(keyOf(pod), pod)
	if third := m.View(); third.Nodes[1].Pods[0].Ready || !third.Nodes[1].PodsChanged.Equal(second.Nodes[1].PodsChanged) {
		t.Error("a change of readiness should show, and restart no waiting time")
	}
}

func TestPodOfAnotherSchedulerCountsOnceItWasRefused(t *testing.T) {
	m := newMirror()
	pod := testPod("queued", "")
	pod.Spec.SchedulerName = "batch"
	m.setPod(keyOf(pod), pod)
	if len(m.View().Pending) != 0 {
		t.Error("it counts before its scheduler has looked at it")
	}
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable}}
	m.setPod(keyOf(pod), pod)
	if len(m.View().Pending) != 1 {
		t.Error("it does not count after its scheduler found no room")
	}
}

func TestAResizedPodIsSucceededByItsTemplateWhicheverIsSeenFirst(t *testing.T) {
	set := &appsv1.ReplicaSet{ObjectMeta: named("default", "web")}
	set.Spec.Template.Spec = testPod("", "").Spec
	set.Spec.Template.Spec.Containers[0].Resources.Requests["cpu"] = resource.MustParse("3")
	for _, templateFirst := range []bool{false, true} {
		m := newMirror()
		node := testNode("a")
		pod := testPod("web-1", "a")
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Name: "web", Controller: new(true)}}
		pod.ManagedFields = []metav1.ManagedFieldsEntry{{Subresource: "resize"}}
		m.setNode(keyOf(node), node)
		if templateFirst {
			m.setReplicaSet(keyOf(set), set)
		}
		m.setPod(keyOf(pod), pod)
		m.View()
		m.setReplicaSet(keyOf(set), set)
		if got := m.View().Nodes[0].Pods[0].Shape; got.Requests["cpu"] != 1000 || got.Shrunk["cpu"] != 2000 {
			t.Errorf("the template comes first is %t: got %+v", templateFirst, got)
		}
	}
}

func TestASuccessorLosesAVolumeThatAnotherClaimTakes(t *testing.T) {
	m := newMirror()
	class := &storagev1.StorageClass{ObjectMeta: named("", "local"), Provisioner: "kubernetes.io/no-provisioner"}
	referent[storagev1.StorageClass](m)(keyOf(class), class)
	setVolume := func(name string, claim *corev1.ObjectReference) {
		volume := &corev1.PersistentVolume{ObjectMeta: named("", name), Spec: corev1.PersistentVolumeSpec{StorageClassName: class.Name, ClaimRef: claim}}
		referent[corev1.PersistentVolume](m)(keyOf(volume), volume)
	}
	setVolume("d1", nil)
	setVolume("d2", nil)
	m.setNode(keyOf(testNode("a")), testNode("a"))
	pod := testPod("cache", "a")
	template := &corev1.PersistentVolumeClaimTemplate{Spec: corev1.PersistentVolumeClaimSpec{StorageClassName: &class.Name}}
	pod.Spec.Volumes = []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{VolumeClaimTemplate: template}}}}
	m.setPod(keyOf(pod), pod)
	candidates := func() int { return len(m.View().Nodes[0].Pods[0].Shape.VolumeClaims[0].Candidates) }
	before := candidates()
	setVolume("d1", &corev1.ObjectReference{Namespace: "default", Name: "other"})
	if after := candidates(); before != 2 || after != 1 {
		t.Errorf("the successor could get %d volumes and then %d, want 2 and 1", before, after)
	}
}

func TestADaemonIsOverheadOnlyWhileItsQuotaHasRoom(t *testing.T) {
	m := newMirror()
	set := &appsv1.DaemonSet{ObjectMeta: named("default", "agent")}
	set.Spec.Template.Spec = testPod("", "").Spec
	m.setDaemonSet(keyOf(set), set)
	for _, step := range []struct {
		used    string
		daemons int
	}{{"0", 1}, {"2", 0}, {"1", 1}, {"1001m", 0}} {
		quota := &corev1.ResourceQuota{ObjectMeta: named("default", "small")}
		quota.Spec.Hard = corev1.ResourceList{"cpu": resource.MustParse("2")}
		quota.Status.Used = corev1.ResourceList{"cpu": resource.MustParse(step.used)}
		m.setQuota(keyOf(quota), quota)
		if view := m.View(); len(view.Daemons) != step.daemons || len(view.LeftOut) != 1-step.daemons {
			t.Errorf("with %s of 2 CPUs used: %d daemons, and %v left out", step.used, len(view.Daemons), view.LeftOut)
		}
	}
	m.setQuota(types.NamespacedName{Namespace: "default", Name: "small"}, nil)
	if len(m.View().Daemons) != 1 {
		t.Error("a quota that was deleted still counts")
	}
}

func TestADaemonIsOverheadOnlyWhileItsPodsCouldBeScheduled(t *testing.T) {
	m := newMirror()
	expect := func(when string, daemons int) {
		t.Helper()
		if view := m.View(); len(view.Daemons) != daemons || len(view.LeftOut) != 1-daemons {
			t.Errorf("%s: %d daemons, and %v left out", when, len(view.Daemons), view.LeftOut)
		}
	}
	set := &appsv1.DaemonSet{ObjectMeta: named("default", "agent")}
	set.Spec.Template.Spec.Volumes = []corev1.Volume{{
		Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}},
	}}
	m.setDaemonSet(keyOf(set), set)
	expect("with no claim", 0)

	volume := &corev1.PersistentVolume{ObjectMeta: named("", "disk")}
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: named("default", "data"), Spec: corev1.PersistentVolumeClaimSpec{VolumeName: "disk"}}
	referent[corev1.PersistentVolume](m)(keyOf(volume), volume)
	referent[corev1.PersistentVolumeClaim](m)(keyOf(claim), claim)
	expect("with its claim", 1)

	gated := set.DeepCopy()
	gated.Generation++
	gated.Spec.Template.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "later"}}
	m.setDaemonSet(keyOf(gated), gated)
	expect("with a gate", 0)
}

func TestARefusedPodOfADaemonWaitsForItsNode(t *testing.T) {
	m := newMirror()
	node := testNode("full")
	m.setNode(keyOf(node), node)
	pod := testPod("agent-x", "")
	pod.OwnerReferences = []metav1.OwnerReference{{Kind: "DaemonSet", Name: "agent", Controller: new(true)}}
	pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
			MatchFields: []corev1.NodeSelectorRequirement{{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{"full"}}},
		}}},
	}}
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable}}
	m.setPod(keyOf(pod), pod)
	view := m.View()
	if seen := view.Nodes[0]; len(seen.WaitingDaemons) != 1 || len(seen.Pods)+len(view.Pending) > 0 {
		t.Errorf("%d pods wait for the node, %d are on it, and %d are pending", len(seen.WaitingDaemons), len(seen.Pods), len(view.Pending))
	}
}
