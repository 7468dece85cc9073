package kube

import (
	"context"
	"errors"

	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"
)

// ownerClient reads the built-in kinds of object that own pods.
type ownerClient struct{ api kubernetes.Interface }

// ownerSpec is what a workload's owner asks for.
type ownerSpec struct {
	replicas int32
	// minReadySeconds is how long a pod must have been ready to count as available.
	minReadySeconds int32
}

// spec reads the owner "kind/namespace/name". One that is gone asks for nothing.
func (c ownerClient) spec(ctx context.Context, owner string) (ownerSpec, error) {
	found, err := c.get(ctx, owner)
	if apierrors.IsForbidden(err) {
		// A role that lacks this read should cost a check, and not every drain.
		return ownerSpec{}, errors.ErrUnsupported
	}
	if err != nil {
		return ownerSpec{}, ignoreGone(err)
	}
	return found, nil
}

func (c ownerClient) get(ctx context.Context, owner string) (ownerSpec, error) {
	kind, key := splitOwner(owner)
	apps := c.api.AppsV1()
	options := metav1.GetOptions{}
	switch kind {
	case "deployment":
		o, err := apps.Deployments(key.Namespace).Get(ctx, key.Name, options)
		if apierrors.IsNotFound(err) {
			// The name was guessed from that of a ReplicaSet, which some other kind of owner may have made.
			return ownerSpec{}, errors.ErrUnsupported
		}
		return ownerSpec{ptr.Deref(o.Spec.Replicas, 1), o.Spec.MinReadySeconds}, err
	case "statefulset":
		o, err := apps.StatefulSets(key.Namespace).Get(ctx, key.Name, options)
		return ownerSpec{ptr.Deref(o.Spec.Replicas, 1), o.Spec.MinReadySeconds}, err
	case "replicaset":
		o, err := apps.ReplicaSets(key.Namespace).Get(ctx, key.Name, options)
		return ownerSpec{ptr.Deref(o.Spec.Replicas, 1), o.Spec.MinReadySeconds}, err
	case "replicationcontroller":
		o, err := c.api.CoreV1().ReplicationControllers(key.Namespace).Get(ctx, key.Name, options)
		return ownerSpec{ptr.Deref(o.Spec.Replicas, 1), o.Spec.MinReadySeconds}, err
	case "job":
		o, err := c.api.BatchV1().Jobs(key.Namespace).Get(ctx, key.Name, options)
		return ownerSpec{replicas: podsWanted(o)}, err
	default:
		return ownerSpec{}, errors.ErrUnsupported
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
