package main

import (
	"flag"
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/bench/workload"
	"github.com/neap/neap/internal/catalog"
	"github.com/neap/neap/internal/manifest"
)

var catalogPath = flag.String("catalog", "", "catalog CSV for the benchmarks; the default is the simulated one")

// BenchmarkScaling plans each kind of workload, then ten times its pods, then ten times its shapes.
func BenchmarkScaling(b *testing.B) {
	for _, kind := range []string{"services", "batch", "gpu"} {
		b.Run(kind+"/base", func(b *testing.B) { measure(b, kind, 5000, 1, nil) })
		b.Run(kind+"/pods_x10", func(b *testing.B) { measure(b, kind, 5000, 1, tenTimesThePods) })
		b.Run(kind+"/shapes_x10", func(b *testing.B) { measure(b, kind, 5000, 1, tenTimesTheShapes) })
	}
	for _, pods := range []int{2000, 20000} {
		b.Run(fmt.Sprint("mix/", pods), func(b *testing.B) { measure(b, "mix", pods, 1, nil) })
	}
}

// BenchmarkMargins shows how near the bound plans come, over sizes and seeds.
func BenchmarkMargins(b *testing.B) {
	for _, kind := range []string{"services", "batch", "gpu"} {
		for _, pods := range []int{30, 300, 5000} {
			for seed := range uint64(3) {
				b.Run(fmt.Sprintf("%s/%d/seed_%d", kind, pods, seed+1), func(b *testing.B) { measure(b, kind, pods, seed+1, nil) })
			}
		}
	}
}

func tenTimesThePods(d *appsv1.Deployment) []*appsv1.Deployment {
	*d.Spec.Replicas *= 10
	return []*appsv1.Deployment{d}
}

// tenTimesTheShapes deals a Deployment's pods among ten, each in its own namespace and of its own size.
func tenTimesTheShapes(d *appsv1.Deployment) []*appsv1.Deployment {
	var parts []*appsv1.Deployment
	for i := range int32(10) {
		part := d.DeepCopy()
		part.Namespace = fmt.Sprint("part-", i)
		*part.Spec.Replicas = max((*d.Spec.Replicas+i)/10, 1)
		requests := part.Spec.Template.Spec.Containers[0].Resources.Requests
		requests[corev1.ResourceCPU] = *resource.NewMilliQuantity(requests.Cpu().MilliValue()*int64(100-2*i)/100, resource.DecimalSI)
		requests[corev1.ResourceMemory] = *resource.NewQuantity(requests.Memory().Value()*int64(100-i*7%20)/100, resource.BinarySI)
		parts = append(parts, part)
	}
	return parts
}

// measure times what runNeap does, with the workload's Deployments changed first.
func measure(b *testing.B, kind string, pods int, seed uint64, change func(*appsv1.Deployment) []*appsv1.Deployment) {
	objects, err := workload.Generate(kind, pods, seed)
	if err != nil {
		b.Fatal(err)
	}
	if change != nil {
		var changed []metav1.Object
		pods = 0
		for _, object := range objects {
			d, ok := object.(*appsv1.Deployment)
			if !ok {
				changed = append(changed, object)
				continue
			}
			for _, part := range change(d) {
				changed = append(changed, part)
				pods += int(*part.Spec.Replicas)
			}
		}
		objects = changed
	}
	types := catalog.Simulated()
	if kind == "mix" {
		types = workload.MixCatalog()
	} else if *catalogPath != "" {
		types, err = readCatalog(*catalogPath)
		if err != nil {
			b.Fatal(err)
		}
	}
	b.ReportAllocs()
	var r result
	seconds := 0.0
	for b.Loop() {
		r, err = runNeap(&manifest.Input{Objects: objects, Pools: []*v1alpha1.NodePool{wholeCatalog()}}, types, pods)
		if err != nil {
			b.Fatal(err)
		}
		seconds += r.Seconds
	}
	// runNeap collects garbage before it starts its clock.
	b.ReportMetric(seconds*1e9/float64(b.N), "ns/op")
	b.ReportMetric(100*(r.Cost/r.LowerBound-1), "%over-bound")
}
