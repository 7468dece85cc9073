package kube

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	resourcev1alpha3 "k8s.io/api/resource/v1alpha3"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/neap/neap/internal/expect"
	"github.com/neap/neap/internal/kube/translate"
	"github.com/neap/neap/internal/model"
)

func selecting(expression string) []resourcev1.DeviceSelector {
	return []resourcev1.DeviceSelector{{CEL: &resourcev1.CELDeviceSelector{Expression: expression}}}
}

func gpuClass() *resourcev1.DeviceClass {
	return &resourcev1.DeviceClass{ObjectMeta: named("", "gpu"), Spec: resourcev1.DeviceClassSpec{Selectors: selecting(`device.driver == "gpu.nvidia.com"`)}}
}

func gpuSlice(name, node string, count int) *resourcev1.ResourceSlice {
	slice := &resourcev1.ResourceSlice{ObjectMeta: named("", name), Spec: resourcev1.ResourceSliceSpec{
		Driver: model.GPUDriver, NodeName: &node, Pool: resourcev1.ResourcePool{Name: node, ResourceSliceCount: 1},
	}}
	for i := range count {
		slice.Spec.Devices = append(slice.Spec.Devices, resourcev1.Device{
			Name: fmt.Sprint("gpu-", i),
			Attributes: map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{
				"index": {IntValue: new(int64(i))}, "uuid": {StringValue: new(fmt.Sprint(name, i))}, "productName": {StringValue: new("Tesla T4")},
			},
			Capacity: map[resourcev1.QualifiedName]resourcev1.DeviceCapacity{"memory": {Value: resource.MustParse("15Gi")}},
		})
	}
	return slice
}

func gpuFrom(index int) resourcev1.ResourceClaimSpec {
	request := &resourcev1.ExactDeviceRequest{DeviceClassName: "gpu", Selectors: selecting(fmt.Sprint(`device.attributes["gpu.nvidia.com"].index >= `, index))}
	return resourcev1.ResourceClaimSpec{Devices: resourcev1.DeviceClaim{Requests: []resourcev1.DeviceRequest{{Name: "gpu", Exactly: request}}}}
}

func gpuTemplate(name string, index int) *resourcev1.ResourceClaimTemplate {
	return &resourcev1.ResourceClaimTemplate{ObjectMeta: named("default", name), Spec: resourcev1.ResourceClaimTemplateSpec{Spec: gpuFrom(index)}}
}

func allocationOf(node string, device int) *resourcev1.AllocationResult {
	result := resourcev1.DeviceRequestAllocationResult{Driver: model.GPUDriver, Pool: node, Device: fmt.Sprint("gpu-", device)}
	return &resourcev1.AllocationResult{Devices: resourcev1.DeviceAllocationResult{Results: []resourcev1.DeviceRequestAllocationResult{result}}}
}

// randomDeviceChange is randomChange for the objects that devices depend on.
func randomDeviceChange(r *rand.Rand) (string, func(*mirror)) {
	n := r.IntN(3)
	variant := r.IntN(3)
	deleted := r.IntN(5) == 0
	nodeName := fmt.Sprint("node-", variant)
	references := []corev1.PodResourceClaim{
		{Name: "gpu", ResourceClaimName: new(fmt.Sprint("claim-", n))}, {Name: "gpu", ResourceClaimTemplateName: new(fmt.Sprint("template-", n))},
	}
	switch r.IntN(10) {
	case 0:
		return nodeName, setting(testNode(nodeName), deleted, func(m *mirror) func(types.NamespacedName, *corev1.Node) { return m.setNode })
	case 1:
		class := gpuClass()
		if variant == 0 {
			class.Spec.ExtendedResourceName = new(string(model.GPU))
		}
		return class.Name, setting(class, deleted, referent[resourcev1.DeviceClass])
	case 2:
		slice := gpuSlice(fmt.Sprint("slice-", n), nodeName, 1+r.IntN(3))
		slice.Spec.Pool.Generation = r.Int64N(3)
		if r.IntN(10) == 0 {
			slice.Spec.NodeName = nil
		}
		return slice.Name, setting(slice, deleted, referent[resourcev1.ResourceSlice])
	case 3:
		template := gpuTemplate(fmt.Sprint("template-", n), variant)
		return template.Name, setting(template, deleted, referent[resourcev1.ResourceClaimTemplate])
	case 4:
		claim := &resourcev1.ResourceClaim{ObjectMeta: named("default", fmt.Sprint("claim-", n)), Spec: gpuFrom(r.IntN(5))}
		if r.IntN(2) == 0 {
			claim.Status.Allocation = allocationOf(nodeName, r.IntN(2))
		}
		return claim.Name, setting(claim, deleted, func(m *mirror) func(types.NamespacedName, *resourcev1.ResourceClaim) { return m.setResourceClaim })
	case 5:
		set := &appsv1.DaemonSet{ObjectMeta: named("default", "agent")}
		set.Generation = r.Int64()
		set.Spec.Template.Spec.ResourceClaims = references[variant%2:][:1]
		return set.Name, setting(set, deleted, func(m *mirror) func(types.NamespacedName, *appsv1.DaemonSet) { return m.setDaemonSet })
	case 6:
		rule := &translate.DeviceTaintRule{ObjectMeta: named("", "rule")}
		rule.Spec.Taint.Effect = "NoSchedule"
		rule.Spec.DeviceSelector = &resourcev1alpha3.DeviceTaintSelector{Pool: []*string{&nodeName, &nodeName, nil}[n]}
		return rule.Name, setting(rule, r.IntN(2) == 0, referent[translate.DeviceTaintRule])
	case 7:
		readable := !deleted
		return "readable", func(m *mirror) { m.setDevicesReadable("resourceclaims", readable) }
	}
	pod := testPod(fmt.Sprint("pod-", r.IntN(6)), []string{"", nodeName}[r.IntN(2)])
	if kind := r.IntN(3); kind == 2 {
		pod.Spec.Containers[0].Resources.Requests[corev1.ResourceName(model.GPU)] = resource.MustParse("1")
	} else {
		pod.Spec.ResourceClaims = references[kind:][:1]
		pod.Status.ResourceClaimStatuses = []corev1.PodResourceClaimStatus{{Name: "gpu", ResourceClaimName: new(fmt.Sprint("claim-", r.IntN(3)))}}
	}
	return pod.Name, setting(pod, deleted, func(m *mirror) func(types.NamespacedName, *corev1.Pod) { return m.setPod })
}

func TestDevicesKeptUpByChangesEqualThoseBuiltAfresh(t *testing.T) {
	probe := &model.Device{Driver: model.GPUDriver, Attributes: map[string]model.DeviceAttribute{"gpu.nvidia.com/index": {Type: model.IntAttribute, Value: "9"}}}
	same := cmp.Options{cmpopts.EquateEmpty(), cmpopts.IgnoreFields(model.Node{}, "PodsChanged"), cmp.Transformer("answers", func(m model.DeviceMatcher) string {
		if m == nil {
			return ""
		}
		return fmt.Sprint(m.Match(probe), m.Served())
	})}
	for seed := range uint64(10) {
		r := rand.New(rand.NewPCG(seed, 0))
		kept := newMirror()
		latest := map[string]func(*mirror){}
		for step := range 200 {
			name, change := randomDeviceChange(r)
			change(kept)
			latest[name] = change
			if r.IntN(2) > 0 {
				continue
			}
			fresh := newMirror()
			for _, change := range latest {
				change(fresh)
			}
			if diff := cmp.Diff(fresh.View().Cluster, kept.View().Cluster, same); diff != "" {
				t.Fatalf("seed %d, step %d, after %s (-afresh +kept):\n%s", seed, step, name, diff)
			}
		}
	}
}

func TestClaimsAreNotModelledWhereTheAPIIsNotServed(t *testing.T) {
	s := newAPIServer(t)
	pod := testPod("train", "")
	pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimTemplateName: new("one")}}
	s.put("pods", pod)
	s.refuse("GET ", http.StatusNotFound)
	c := s.cluster()
	expect.Must(t, c.Read(t.Context()))
	view := c.View()
	if feature := view.Pending[0].Shape.Unmodelled; view.Stale != nil || !strings.Contains(feature, "cannot be listed") {
		t.Errorf("the view is stale for %v, and the pod uses %q", view.Stale, feature)
	}
}

// BenchmarkDevices has 5,000 nodes of eight GPUs, a pod and a claim for each GPU, and twenty selectors.
func BenchmarkDevices(b *testing.B) {
	m := newMirror()
	class := gpuClass()
	referent[resourcev1.DeviceClass](m)(keyOf(class), class)
	setTemplate := func(name string, index int) {
		template := gpuTemplate(name, index)
		referent[resourcev1.ResourceClaimTemplate](m)(keyOf(template), template)
	}
	setClaim := func(pod, node string, device int) {
		claim := &resourcev1.ResourceClaim{ObjectMeta: named("default", pod), Spec: gpuFrom(0)}
		claim.OwnerReferences = []metav1.OwnerReference{{Kind: "Pod", Name: pod, Controller: new(true)}}
		claim.Status.Allocation = allocationOf(node, device)
		m.setResourceClaim(keyOf(claim), claim)
	}
	for i := range 20 {
		setTemplate(fmt.Sprint("template-", i), i)
	}
	for i := range largeNodes {
		node := testNode(fmt.Sprint("node-", i))
		m.setNode(keyOf(node), node)
		slice := gpuSlice(node.Name, node.Name, 8)
		referent[resourcev1.ResourceSlice](m)(keyOf(slice), slice)
		for device := range 8 {
			pod := testPod(fmt.Sprint("pod-", i, "-", device), node.Name)
			pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimTemplateName: new("template-0")}}
			pod.Status.ResourceClaimStatuses = []corev1.PodResourceClaimStatus{{Name: "gpu", ResourceClaimName: &pod.Name}}
			m.setPod(keyOf(pod), pod)
			setClaim(pod.Name, node.Name, device)
		}
	}
	m.View()
	b.Run("a claim changes", func(b *testing.B) {
		for i := 0; b.Loop(); i++ {
			setClaim("pod-0-0", "node-0", i%2)
			m.View()
		}
	})
	b.Run("a selector is new", func(b *testing.B) {
		for i := 0; b.Loop(); i++ {
			setTemplate("new", -1-i)
			m.View()
		}
	})
}
