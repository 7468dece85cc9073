package manifest

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/kube/translate"
	"github.com/neap/neap/internal/model"
)

func (b *builder) addDaemons(sets []*appsv1.DaemonSet) error {
	byName := func(a, b *appsv1.DaemonSet) int { return strings.Compare(title("", a), title("", b)) }
	slices.SortFunc(sets, byName)
	var live []*appsv1.DaemonSet
	for _, set := range sets {
		shape := b.translator.Daemon(set)
		delete(b.daemonPods, shape.Owner)
		if set.DeletionTimestamp != nil {
			continue
		}
		live = append(live, set)
		b.startDaemon(set, shape)
		if b.pods > MaxPods {
			return b.in.blame("DaemonSet", set, fmt.Errorf("takes the input past the limit of %d pods", MaxPods))
		}
	}
	// A DaemonSet that only its pods tell of will still put one on each new node.
	for _, pod := range b.daemonPods {
		live = append(live, daemonSetOf(pod))
	}
	slices.SortFunc(live, byName)
	b.cluster.Daemons, b.cluster.LeftOut = b.translator.Daemons(live, b.quotas)
	return nil
}

// daemonSetOf undoes the affinity by which the DaemonSet controller ties a pod to its node.
func daemonSetOf(pod *corev1.Pod) *appsv1.DaemonSet {
	set := &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: metav1.GetControllerOfNoCopy(pod).Name}}
	set.Spec.Template.Labels = pod.Labels
	set.Spec.Template.Spec = pod.Spec
	set.Spec.Template.Spec.NodeName = ""
	set.Spec.Template.Spec.Affinity = nil
	return set
}

// startDaemon puts the DaemonSet's pod on each node that should have one, has none, and has room, for as long as its quotas allow.
func (b *builder) startDaemon(set *appsv1.DaemonSet, shape *model.Shape) {
	selector := translate.Selector(set.Spec.Selector)
	template := b.translator.DaemonPod(set)
	ordinal := 0
	for _, node := range b.cluster.Nodes {
		if !admits(node, shape) {
			continue
		}
		i := slices.IndexFunc(node.Pods, func(pod *model.Pod) bool {
			s := pod.Shape
			return s.Owner == shape.Owner || s.Owner == "" && s.Namespace == shape.Namespace && len(selector) > 0 && selector.Matches(s.Labels)
		})
		waiting := slices.IndexFunc(node.WaitingDaemons, func(pod *model.Pod) bool { return pod.Shape.Owner == shape.Owner })
		switch {
		case waiting >= 0:
			if pod := node.WaitingDaemons[waiting]; unsized(node) || hasRoom(node, pod.Shape) {
				node.Pods = append(node.Pods, pod)
				node.WaitingDaemons = slices.Delete(node.WaitingDaemons, waiting, waiting+1)
			}
		case i >= 0 && node.Pods[i].Shape.Owner == "":
			adopted := *node.Pods[i].Shape
			adopted.Owner = shape.Owner
			adopted.Daemon = true
			adopted.Guards = model.Guards{}
			node.Pods[i].Shape = &adopted
		case i < 0 && (unsized(node) || hasRoom(node, shape)):
			refusal := b.quotas.Take(template, 1)
			if refusal != "" {
				continue
			}
			var name string
			for ; name == "" || b.taken[name]; ordinal++ {
				name = set.Namespace + "/" + set.Name + "-" + strconv.Itoa(ordinal)
			}
			b.taken[name] = true
			node.Pods = append(node.Pods, &model.Pod{Name: name, Shape: shape, Ready: true})
			b.pods++
		}
	}
}

func admits(node *model.Node, shape *model.Shape) bool {
	return fit.BrokenRule(shape, &node.Machine) == nil && fit.Untolerated(shape, &node.Machine) == nil
}

func hasRoom(node *model.Node, shape *model.Shape) bool {
	for name, amount := range shape.Requests {
		for _, pod := range node.Pods {
			amount += pod.Shape.Requests[name]
		}
		if amount > node.Allocatable.Supply(name) {
			return false
		}
	}
	return int64(len(node.Pods)) < node.Allocatable.Supply(model.Pods)
}
