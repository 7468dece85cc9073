package kube

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/neap/neap/internal/kube/translate"
	"github.com/neap/neap/internal/model"
)

// reader reads nodes, pods and workloads from the API server, for the checks that a drain must not make on a cache.
type reader struct {
	nodes  nodeClient
	pods   typedcorev1.PodsGetter
	owners ownerClient
	// mirror supplies what a translation refers to, such as volumes and templates.
	mirror *mirror
}

// ReadNode implements disrupt.Cluster.
func (r *reader) ReadNode(ctx context.Context, node *model.Node) (*model.Node, error) {
	source, err := r.nodes.get(ctx, node.Name, node.UID)
	if err != nil {
		return nil, err
	}
	pods, err := r.pods.Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node.Name + "," + unfinished})
	if err != nil {
		return nil, err
	}
	fresh := r.mirror.translator.Node(source)
	fresh.PodsChanged = node.PodsChanged
	for i := range pods.Items {
		fresh.Pods = append(fresh.Pods, r.mirror.translatePod(&pods.Items[i]))
	}
	slices.SortFunc(fresh.Pods, translate.ByName)
	return fresh, nil
}

// Serves implements disrupt.Cluster.
func (r *reader) Serves(ctx context.Context, pod *model.Pod) (bool, error) {
	key := splitName(pod.Name)
	source, err := r.pods.Pods(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	if err != nil {
		return false, ignoreGone(err)
	}
	fresh := r.mirror.translator.Pod(source)
	if fresh.UID != pod.UID || !fresh.Ready || fresh.Terminating {
		return false, nil
	}
	owner, err := r.owners.spec(ctx, pod.Shape.Owner)
	if err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return false, err
	}
	minReady := time.Duration(owner.minReadySeconds) * time.Second
	return minReady == 0 || time.Since(readySince(source)) > minReady, nil
}

func readySince(pod *corev1.Pod) time.Time {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady {
			return condition.LastTransitionTime.Time
		}
	}
	return time.Time{}
}

// Replicas implements disrupt.Cluster.
func (r *reader) Replicas(ctx context.Context, workload string) (int, error) {
	owner, err := r.owners.spec(ctx, workload)
	return int(owner.replicas), err
}
