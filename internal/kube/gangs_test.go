package kube

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/neap/neap/internal/expect"
	"github.com/neap/neap/internal/kube/translate"
)

func untyped(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{}
	expect.Must(t, yaml.Unmarshal([]byte(text), &object.Object))
	return object
}

func expectGang(t *testing.T, m *mirror, want string) {
	t.Helper()
	shape := m.View().Pending[0].Shape
	if got := fmt.Sprintf("%s %d %v", shape.Gang, shape.GangSize, shape.Guards.Ganged); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAMemberFollowsItsPodGroup(t *testing.T) {
	m := newMirror()
	pod := testPod("worker", "")
	pod.Spec.SchedulerName = "volcano"
	pod.Annotations = map[string]string{"scheduling.k8s.io/group-name": "train"}
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: "Schedulable"}}
	m.setPod(keyOf(pod), pod)
	expectGang(t, m, "podgroup.scheduling.volcano.sh/default/train 0 true")

	ref := translate.GroupRef{Kind: translate.VolcanoPodGroup, Namespace: "default", Name: "train"}
	m.setPodGroup(ref, untyped(t, "spec: {minMember: 4}"))
	expectGang(t, m, "podgroup.scheduling.volcano.sh/default/train 4 true")
	m.setPodGroup(ref, untyped(t, "{spec: {minMember: 4}, status: {succeeded: 1}}"))
	expectGang(t, m, "podgroup.scheduling.volcano.sh/default/train 3 true")
	m.setPodGroup(ref, untyped(t, "spec: {minMember: 1}"))
	expectGang(t, m, " 0 false")
	m.setPodGroup(ref, nil)
	expectGang(t, m, "podgroup.scheduling.volcano.sh/default/train 0 true")
}

func TestThePodGroupThatVolcanoMakesForAnyWorkloadIsNoGang(t *testing.T) {
	m := newMirror()
	pod := testPod("web", "")
	pod.Annotations = map[string]string{"scheduling.k8s.io/group-name": "podgroup-6f1c"}
	m.setPod(keyOf(pod), pod)
	expectGang(t, m, " 0 false")
}

func TestAPodsSchedulingGroupIsRead(t *testing.T) {
	m := newMirror()
	pod := testPod("worker", "")
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(pod)
	expect.Must(t, err)
	expect.Must(t, unstructured.SetNestedField(content, "train", "spec", "schedulingGroup", "podGroupName"))
	m.setAnyPod(keyOf(pod), &unstructured.Unstructured{Object: content})
	ref := translate.GroupRef{Kind: translate.OwnPodGroup, Namespace: "default", Name: "train"}
	m.setPodGroup(ref, untyped(t, "spec: {schedulingPolicy: {gang: {minCount: 8}}}"))
	expectGang(t, m, "podgroup.scheduling.k8s.io/default/train 8 true")
	if !m.translatePod(pod).Shape.Guards.Ganged {
		t.Error("the pod is no member once a drain has read it with the typed client")
	}
	m.setPodGroup(ref, untyped(t, "spec: {schedulingPolicy: {basic: {}}}"))
	expectGang(t, m, " 0 false")
}

func TestPodsAreReadUntypedOnlyWhereKubernetesHasPodGroups(t *testing.T) {
	for served, want := range map[string]string{
		"v1alpha1": "*v1.PodList",
		"v1alpha2": "*unstructured.UnstructuredList",
		"v1":       "*unstructured.UnstructuredList",
	} {
		routes := http.NewServeMux()
		answer := func(path, body string) {
			routes.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", runtime.ContentTypeJSON)
				_, _ = io.WriteString(w, body)
			})
		}
		answer("/api/v1/pods", `{"apiVersion": "v1", "kind": "PodList", "items": []}`)
		answer("/apis/scheduling.k8s.io/"+served, `{"resources": [{"name": "podgroups", "kind": "PodGroup"}]}`)
		server := httptest.NewServer(routes)
		t.Cleanup(server.Close)

		api, err := newClients(&rest.Config{Host: server.URL})
		expect.Must(t, err)
		pods, err := podsOf(api)(t.Context())
		expect.Must(t, err)
		list, err := pods.ListWithContext(t.Context(), metav1.ListOptions{})
		expect.Must(t, err)
		expect.Equal(t, "with PodGroups in "+served, fmt.Sprintf("%T", list), want)
	}
}
