package kube

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/client-go/rest"

	"github.com/neap/neap/internal/engine"
	"github.com/neap/neap/internal/model"
)

// newDrain returns a step of a drain that never calls its server.
func newDrain(t *testing.T) *drain {
	c, err := New(&rest.Config{Host: "127.0.0.1:1"}, Options{})
	if err != nil {
		t.Fatal(err)
	}
	return &drain{Cluster: c, DrainRequest: engine.DrainRequest{Node: &model.Node{}}}
}

func TestTheLargestPodsAreEvictedFirst(t *testing.T) {
	pods := []corev1.Pod{*testPod("small", "a"), *testPod("much-memory", "a"), *testPod("much-cpu", "a")}
	pods[1].Spec.Containers[0].Resources.Requests["memory"] = resource.MustParse("32Gi")
	pods[2].Spec.Containers[0].Resources.Requests["cpu"] = resource.MustParse("4")
	tenants, _ := newDrain(t).sort(pods, true)
	var got []string
	for _, pod := range tenants {
		got = append(got, pod.source.Name)
	}
	if want := []string{"much-memory", "much-cpu", "small"}; !cmp.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestOnlyAnAnnotationProtectsAnExpendablePod(t *testing.T) {
	d := newDrain(t)
	d.checkGuards(&model.Pod{Name: "bare", Shape: &model.Shape{Priority: -100, Guards: model.Guards{Bare: true}}})
	d.checkGuards(&model.Pod{Name: "pinned", Shape: &model.Shape{Priority: -100, Guards: model.Guards{Pinned: "an annotation"}}})
	if got := d.progress.Blockers; len(got) != 1 || got[0].Object != "pod/pinned" {
		t.Errorf("got %v, want the pinned pod alone", got)
	}
}
