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

func decodeRequest(object *unstructured.Unstructured) (*translate.ProvisioningRequest, error) {
	request := &translate.ProvisioningRequest{}
	return request, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, request)
}

func (m *mirror) setRequest(key types.NamespacedName, object *unstructured.Unstructured) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.requests, key)
	if object != nil {
		// One that does not decode is of some other definition, and so not for Neap.
		if request, err := decodeRequest(object); err == nil {
			m.requests[key] = request
		}
	}
	m.touch().requests = true
}

func (m *mirror) rebuildRequests() {
	m.whole.Requests = nil
	m.expiry = time.Time{}
	for _, source := range inOrder(m.requests) {
		request, _ := m.translator.Request(source, time.Now()) // closeRequests reports what is wrong with one.
		if request == nil {
			continue
		}
		m.whole.Requests = append(m.whole.Requests, *request)
		if ends := bookedAt(source).Add(translate.BookingTime); request.Booked && (m.expiry.IsZero() || ends.Before(m.expiry)) {
			m.expiry = ends
		}
	}
}

// bookedAt is when the request was granted, or zero if it was not.
func bookedAt(request *translate.ProvisioningRequest) time.Time {
	if c := meta.FindStatusCondition(request.Status.Conditions, translate.ConditionProvisioned); c != nil && c.Status == metav1.ConditionTrue {
		return c.LastTransitionTime.Time
	}
	return time.Time{}
}

// Answer implements adapter.Answerer. A request that is not met stays open, and is tried again.
func (c *Cluster) Answer(ctx context.Context, answer model.RequestAnswer) error {
	outcome := metav1.Condition{Type: translate.ConditionProvisioned, Status: metav1.ConditionFalse, Reason: "CapacityIsNotFound", Message: answer.Detail}
	if answer.Met {
		outcome.Status = metav1.ConditionTrue
		outcome.Reason = "CapacityIsProvisioned"
	}
	return c.setConditions(ctx, splitName(answer.Request), metav1.Condition{Type: "Accepted", Status: metav1.ConditionTrue, Reason: "Accepted"}, outcome)
}

// closeRequests tells the owners of requests that are malformed, or whose booking has run out.
func (c *Cluster) closeRequests(ctx context.Context) error {
	c.mu.Lock()
	requests := inOrder(c.requests)
	c.mu.Unlock()

	var errs []error
	for _, source := range requests {
		booked := bookedAt(source)
		// As of its booking, a request is translated only if it is of Neap's classes and not closed yet.
		request, problem := c.translator.Request(source, booked)
		end := metav1.Condition{Status: metav1.ConditionTrue}
		switch {
		case booked.IsZero() && problem != nil && time.Since(source.CreationTimestamp.Time) > templateGrace:
			end.Message = problem.Error()
			end.Reason = "InvalidRequest"
			end.Type = translate.ConditionFailed
		case !booked.IsZero() && (request != nil || problem != nil) && time.Since(booked) > translate.BookingTime:
			end.Type = translate.ConditionBookingExpired
			end.Reason = "CapacityReservationTimeExpired"
		default:
			continue
		}
		errs = append(errs, c.setConditions(ctx, keyOf(source), end))
	}
	return errors.Join(errs...)
}

func (c *Cluster) setConditions(ctx context.Context, key types.NamespacedName, conditions ...metav1.Condition) error {
	requests := c.dynamic.Resource(requestResource).Namespace(key.Namespace)
	return gone(retry.RetryOnConflict(conflictRetry, func() error {
		object, err := requests.Get(ctx, key.Name, metav1.GetOptions{})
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
			changed = meta.SetStatusCondition(&request.Status.Conditions, condition) || changed
		}
		if !changed {
			return nil
		}
		patch, err := statusPatch(request.ResourceVersion, request.Status)
		if err == nil {
			_, err = requests.Patch(ctx, key.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
		}
		return err
	}))
}
