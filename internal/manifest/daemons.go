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
		shape, blocker := b.translator.Daemon(set)
		delete(b.daemonPods, shape.Owner)
		if set.DeletionTimestamp != nil {
			continue
		}
		live = append(live, set)
		if blocker == nil {
			b.startDaemon(set, shape)
		}
		if b.pods > MaxPods {
			return b.in.blame("DaemonSet", set, fmt.Errorf("takes the input past the limit of %d pods", MaxPods))
		}
	}
	// A DaemonSet that only its pods tell of will still put one on each new node.
	for _, pod := range b.daemonPods {
		live = append(live, daemonSetOf(pod))
	}
	slices.SortFunc(live, byName)
	daemons, leftOut := b.translator.Daemons(live, b.quotas)
	b.cluster.Daemons = daemons
	b.cluster.LeftOut = append(b.cluster.LeftOut, leftOut...)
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
		own := func(pod *model.Pod) bool { return pod.Shape.Owner == shape.Owner }
		switch {
		case slices.ContainsFunc(node.WaitingDaemons, own):
			if !unsized(node) {
				startWaiting(node, own)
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

// startWaiting puts on a node those of its waiting daemons that pass a test and have room. It changes no slice in place.
func startWaiting(node *model.Node, test func(*model.Pod) bool) {
	var waiting []*model.Pod
	for _, pod := range node.WaitingDaemons {
		if test(pod) && pod.Refused == nil && hasRoom(node, pod.Shape) {
			node.Pods = append(slices.Clip(node.Pods), pod)
		} else {
			waiting = append(waiting, pod)
		}
	}
	node.WaitingDaemons = waiting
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
