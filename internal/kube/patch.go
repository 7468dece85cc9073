package kube

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
)

// conflictRetry outlasts the flurry of writes that a new node gets from other controllers.
var conflictRetry = wait.Backoff{Steps: 8, Duration: 10 * time.Millisecond, Factor: 1.5, Jitter: 0.5}

// copyable is a pointer to a built-in kind of object.
type copyable[T any] interface {
	metav1.Object
	DeepCopy() T
}

type patcher[T any] interface {
	Patch(ctx context.Context, name string, kind types.PatchType, patch []byte, options metav1.PatchOptions, subresources ...string) (T, error)
}

// editObject applies an edit to what read returns, in one write or in none if nothing changes. It is a patch, so that fields
// which this release does not know survive. It holds only for the version that was edited, and a conflict has that read again.
func editObject[T copyable[T]](ctx context.Context, client patcher[T], read func() (T, error), edit func(T)) error {
	return retry.RetryOnConflict(conflictRetry, func() error {
		before, err := read()
		if err != nil {
			return err
		}
		after := before.DeepCopy()
		edit(after)
		patch, err := patchBetween(before, after)
		if patch != nil {
			_, err = client.Patch(ctx, before.GetName(), types.StrategicMergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
		}
		return err
	})
}

// patchBetween returns a patch that holds only for the version before, or nil if nothing differs.
// It clears that object's version.
func patchBetween[T metav1.Object](before, after T) ([]byte, error) {
	to, err := json.Marshal(after)
	if err != nil {
		return nil, err
	}
	from, err := json.Marshal(before)
	if err != nil || bytes.Equal(from, to) {
		return nil, err
	}
	// The version now differs between the two, which puts it in the patch as a precondition.
	before.SetResourceVersion("")
	from, err = json.Marshal(before)
	if err != nil {
		return nil, err
	}
	return strategicpatch.CreateTwoWayMergePatch(from, to, before)
}

// statusPatch returns a merge patch that holds only for that version of its object.
func statusPatch[T any](version string, status T) ([]byte, error) {
	return json.Marshal(struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Status   T                 `json:"status"`
	}{metav1.ObjectMeta{ResourceVersion: version}, status})
}

// setByAnother reports whether the API server credits a field to someone other than Neap.
func setByAnother(entries []metav1.ManagedFieldsEntry, field string) bool {
	return slices.ContainsFunc(entries, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager != fieldManager && entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.Raw, []byte(field))
	})
}
