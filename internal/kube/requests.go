package kube

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/retry"

	"github.com/neap/neap/internal/kube/translate"
	"github.com/neap/neap/internal/model"
)

var (
	requestKind     = schema.GroupVersionKind{Group: "autoscaling.x-k8s.io", Version: "v1", Kind: "ProvisioningRequest"}
	requestResource = requestKind.GroupVersion().WithResource("provisioningrequests")
)

// templateGrace is how long a new request may wait for its PodTemplates before it fails.
const templateGrace = time.Minute

// requests writes the status of ProvisioningRequests.
type requests struct {
	client dynamic.NamespaceableResourceInterface
	mirror *mirror
}

func decodeRequest(object *unstructured.Unstructured) (*translate.ProvisioningRequest, error) {
	request := &translate.ProvisioningRequest{}
	return request, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, request)
}

// bookedAt is when the request was granted, or zero if it was not.
func bookedAt(request *translate.ProvisioningRequest) time.Time {
	if c := meta.FindStatusCondition(request.Status.Conditions, translate.ConditionProvisioned); c != nil && c.Status == metav1.ConditionTrue {
		return c.LastTransitionTime.Time
	}
	return time.Time{}
}

// Answer implements adapter.Answerer. A request that is not met stays open, and is tried again.
func (r *requests) Answer(ctx context.Context, answer model.RequestAnswer) error {
	outcome := metav1.Condition{Type: translate.ConditionProvisioned, Status: metav1.ConditionFalse, Reason: "CapacityIsNotFound", Message: answer.Detail}
	if answer.Met {
		outcome.Status = metav1.ConditionTrue
		outcome.Reason = "CapacityIsProvisioned"
	}
	return r.setConditions(ctx, splitName(answer.Request), metav1.Condition{Type: "Accepted", Status: metav1.ConditionTrue, Reason: "Accepted"}, outcome)
}

// closeEndedRequests tells the owners of requests that are malformed, or whose booking has run out.
func (r *requests) closeEndedRequests(ctx context.Context) error {
	var errs []error
	for _, source := range r.mirror.provisioningRequests() {
		booked := bookedAt(source)
		// As of its booking, a request is translated only if it is of Neap's classes and not closed yet.
		request, problem := r.mirror.translator.Request(source, booked)
		end := metav1.Condition{Status: metav1.ConditionTrue}
		switch {
		case booked.IsZero() && problem != nil && time.Since(source.CreationTimestamp.Time) > templateGrace:
			end.Type = translate.ConditionFailed
			end.Reason = "InvalidRequest"
			end.Message = problem.Error()
		case !booked.IsZero() && (request != nil || problem != nil) && time.Since(booked) > translate.BookingTime:
			end.Type = translate.ConditionBookingExpired
			end.Reason = "CapacityReservationTimeExpired"
		default:
			continue
		}
		errs = append(errs, r.setConditions(ctx, keyOf(source), end))
	}
	return errors.Join(errs...)
}

func (r *requests) setConditions(ctx context.Context, key types.NamespacedName, conditions ...metav1.Condition) error {
	client := r.client.Namespace(key.Namespace)
	return gone(retry.RetryOnConflict(conflictRetry, func() error {
		object, err := client.Get(ctx, key.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		request, err := decodeRequest(object)
		if err != nil {
			return err
		}
		changed := false
		for _, condition := range conditions {
			condition.ObservedGeneration = request.Generation
			if meta.SetStatusCondition(&request.Status.Conditions, condition) {
				changed = true
			}
		}
		if !changed {
			return nil
		}
		patch, err := statusPatch(request.ResourceVersion, request.Status)
		if err == nil {
			_, err = client.Patch(ctx, key.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
		}
		return err
	}))
}
