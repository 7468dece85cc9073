package kube

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kuberuntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/neap/neap/internal/catalog"
	"github.com/neap/neap/internal/engine"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/provider/simcloud"
)

const largeNodes, largePods, largeWorkloads = 5000, 150_000, 3000

var largeType = catalog.Simulated()[len(catalog.Simulated())/4]

func largeNode(i int) corev1.Node {
	node := testNode(fmt.Sprintf("node-%05d", i))
	node.Spec.ProviderID = "sim:///" + node.Name
	node.Labels = map[string]string{
		model.LabelHostname: node.Name, model.LabelInstanceType: largeType.Name, model.LabelZone: largeType.Offerings[0].Zone,
	}
	for n := range 20 {
		node.Labels[fmt.Sprint("example.com/label-", n)] = "a-usual-value"
		node.Status.Images = append(node.Status.Images, corev1.ContainerImage{Names: []string{strings.Repeat("i", 150)}})
	}
	node.Status.Allocatable = corev1.ResourceList{"cpu": resource.MustParse("16"), "memory": resource.MustParse("64Gi"), "pods": resource.MustParse("110")}
	return *node
}

// largePod is about 7 KiB on the wire. One in ten has a volume claim, and so is kept whole but trimmed.
func largePod(i int) corev1.Pod {
	workload := fmt.Sprint("workload-", i%largeWorkloads)
	pod := testPod(fmt.Sprintf("%s-5d4f8c7b9-%06d", workload, i), fmt.Sprintf("node-%05d", i*7%largeNodes))
	pod.Labels = map[string]string{"app": workload, "pod-template-hash": "5d4f8c7b9", "team": "shop", "version": "1.2.3"}
	pod.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Name: workload + "-5d4f8c7b9", Controller: new(true)}}
	pod.ManagedFields = []metav1.ManagedFieldsEntry{{FieldsV1: &metav1.FieldsV1{Raw: make([]byte, 4000)}}}
	container := &pod.Spec.Containers[0]
	container.Resources.Requests = corev1.ResourceList{"cpu": resource.MustParse("450m"), "memory": resource.MustParse("1Gi")}
	for range 30 {
		container.Env = append(container.Env, corev1.EnvVar{Name: "A_USUAL_SETTING", Value: strings.Repeat("v", 60)})
	}
	if i%10 == 0 {
		claim := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: pod.Name}
		pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: claim}}}
	}
	pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
	return *pod
}

func largeClaim(i int) corev1.PersistentVolumeClaim {
	name := fmt.Sprintf("workload-%d-5d4f8c7b9-%06d", i*10%largeWorkloads, i*10)
	return corev1.PersistentVolumeClaim{ObjectMeta: named("default", name), Spec: corev1.PersistentVolumeClaimSpec{VolumeName: fmt.Sprint("volume-", i)}}
}

func largeVolume(i int) corev1.PersistentVolume {
	volume := corev1.PersistentVolume{ObjectMeta: named("", fmt.Sprint("volume-", i)), Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeBound}}
	volume.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: "disk", VolumeHandle: volume.Name}
	return volume
}

func pageOf[T any](r *http.Request, total int, item func(int) T) (list metav1.ListMeta, items []T) {
	from, _ := strconv.Atoi(r.URL.Query().Get("continue"))
	for i := from; i < min(total, from+pageSize); i++ {
		items = append(items, item(i))
	}
	if from+pageSize < total {
		list.Continue = strconv.Itoa(from + pageSize)
	}
	return list, items
}

// serveLarge answers lists as an API server would, making each page up when it is asked for.
func serveLarge(w http.ResponseWriter, r *http.Request) {
	var page kuberuntime.Object
	switch path.Base(r.URL.Path) {
	case "pods":
		list, items := pageOf(r, largePods, largePod)
		page = &corev1.PodList{ListMeta: list, Items: items}
	case "nodes":
		list, items := pageOf(r, largeNodes, largeNode)
		page = &corev1.NodeList{ListMeta: list, Items: items}
	case "persistentvolumeclaims":
		list, items := pageOf(r, largePods/10, largeClaim)
		page = &corev1.PersistentVolumeClaimList{ListMeta: list, Items: items}
	case "persistentvolumes":
		list, items := pageOf(r, largePods/10, largeVolume)
		page = &corev1.PersistentVolumeList{ListMeta: list, Items: items}
	default:
		w.Header().Set("Content-Type", kuberuntime.ContentTypeJSON)
		fmt.Fprint(w, "{}")
		return
	}
	w.Header().Set("Content-Type", kuberuntime.ContentTypeProtobuf)
	encoder := scheme.Codecs.EncoderForVersion(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), corev1.SchemeGroupVersion)
	if err := encoder.Encode(page, w); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
}

// BenchmarkLargeCluster reads 5,000 nodes and 150,000 pods through the real client.
func BenchmarkLargeCluster(b *testing.B) {
	server := httptest.NewServer(http.HandlerFunc(serveLarge))
	defer server.Close()
	c, err := New(&rest.Config{Host: server.URL}, Options{})
	if err != nil {
		b.Fatal(err)
	}
	if err := c.Read(b.Context()); err != nil {
		b.Fatal(err)
	}
	if view := c.View(); len(view.Nodes) != largeNodes || len(view.Nodes[0].Pods) != largePods/largeNodes {
		b.Fatalf("read %d nodes", len(view.Nodes))
	}
	reportMemory := func(b *testing.B) {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		b.ReportMetric(float64(stats.HeapAlloc)/(1<<20), "live-MiB")
		// What the runtime has taken from the system never falls, so it bounds the peak.
		b.ReportMetric(float64(stats.Sys)/(1<<20), "peak-MiB")
	}

	b.Run("IdleView", func(b *testing.B) {
		for b.Loop() {
			c.View()
		}
		reportMemory(b)
	})
	b.Run("ViewAfterOneChange", func(b *testing.B) {
		pod := largePod(1)
		for b.Loop() {
			pod.Annotations = map[string]string{corev1.PodDeletionCost: fmt.Sprint(c.View().Revision)}
			c.mirror.setPod(keyOf(&pod), &pod)
		}
	})
	b.Run("FirstFullPlanOfAnEngine", func(b *testing.B) {
		for b.Loop() {
			e := engine.NewShadow(engine.Options{
				Cluster: c, Pools: c, Cloud: simcloud.New(simcloud.Config{Now: time.Now, Catalog: catalog.Simulated()}),
			})
			runUntilPlanned(b, e)
		}
		reportMemory(b)
	})
}

func runUntilPlanned(b *testing.B, e *engine.Shadow) {
	ctx, stop := context.WithTimeout(b.Context(), 2*time.Minute)
	defer stop()
	go func() {
		for ctx.Err() == nil && (e.Status() == nil || e.Status().Plan == nil) {
			sleep(ctx, 10*time.Millisecond)
		}
		stop()
	}()
	if err := e.Run(ctx); err != nil || e.Status().Plan == nil || e.Status().Plan.Cost.Before == 0 {
		b.Fatalf("no plan for an owned fleet: %v", err)
	}
}
