package kube

import (
	"context"
	"errors"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/neap/neap/internal/model"
)

// wishes are what a workload's owner asks for.
type wishes struct {
	replicas int32
	// minReadySeconds is how long a pod must have been ready to count as available.
	minReadySeconds int32
}

// Serves implements disrupt.Cluster.
func (c *Cluster) Serves(ctx context.Context, pod *model.Pod) (bool, error) {
	key := splitName(pod.Name)
	source, err := c.client.CoreV1().Pods(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	if err != nil {
		return false, ignoreGone(err)
	}
	fresh := c.translator.Pod(source)
	if fresh.UID != pod.UID || !fresh.Ready || fresh.Terminating {
		return false, nil
	}
	owner, err := c.wishesOf(ctx, pod.Shape.Owner)
	if err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return false, err
	}
	wait := time.Duration(owner.minReadySeconds) * time.Second
	return wait == 0 || time.Since(readySince(source)) > wait, nil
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
func (c *Cluster) Replicas(ctx context.Context, workload string) (int, error) {
	owner, err := c.wishesOf(ctx, workload)
	return int(owner.replicas), err
}

// wishesOf reads an owner of a built-in kind. One that is gone wishes for nothing.
func (c *Cluster) wishesOf(ctx context.Context, owner string) (wishes, error) {
	found, err := c.readOwner(ctx, owner)
	if apierrors.IsForbidden(err) {
		// A role that lacks this read should cost a check, and not every drain.
		return wishes{}, errors.ErrUnsupported
	}
	if err != nil {
		return wishes{}, ignoreGone(err)
	}
	return found, nil
}

func (c *Cluster) readOwner(ctx context.Context, owner string) (wishes, error) {
	kind, name, _ := strings.Cut(owner, "/")
	key := splitName(name)
	apps := c.client.AppsV1()
	options := metav1.GetOptions{}
	switch kind {
	case "deployment":
		o, err := apps.Deployments(key.Namespace).Get(ctx, key.Name, options)
		if apierrors.IsNotFound(err) {
			// The name was guessed from that of a ReplicaSet, which some other kind of owner may have made.
			return wishes{}, errors.ErrUnsupported
		}
		return wishes{ptr.Deref(o.Spec.Replicas, 1), o.Spec.MinReadySeconds}, err
	case "statefulset":
		o, err := apps.StatefulSets(key.Namespace).Get(ctx, key.Name, options)
		return wishes{ptr.Deref(o.Spec.Replicas, 1), o.Spec.MinReadySeconds}, err
	case "replicaset":
		o, err := apps.ReplicaSets(key.Namespace).Get(ctx, key.Name, options)
		return wishes{ptr.Deref(o.Spec.Replicas, 1), o.Spec.MinReadySeconds}, err
	case "replicationcontroller":
		o, err := c.client.CoreV1().ReplicationControllers(key.Namespace).Get(ctx, key.Name, options)
		return wishes{ptr.Deref(o.Spec.Replicas, 1), o.Spec.MinReadySeconds}, err
	case "job":
		o, err := c.client.BatchV1().Jobs(key.Namespace).Get(ctx, key.Name, options)
		return wishes{replicas: podsWanted(o)}, err
	default:
		return wishes{}, errors.ErrUnsupported
	}
}

// podsWanted is how many pods a Job would have running now.
func podsWanted(job *batchv1.Job) int32 {
	parallelism := ptr.Deref(job.Spec.Parallelism, 1)
	switch {
	case job.Spec.Completions != nil:
		return max(0, min(parallelism, *job.Spec.Completions-job.Status.Succeeded))
	case job.Status.Succeeded > 0:
		// In a work queue, the first success ends the making of pods.
		return job.Status.Active
	default:
		return parallelism
	}
}
