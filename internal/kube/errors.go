package kube

import (
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/neap/neap/internal/engine/adapter"
)

// gone turns "not found" into adapter.ErrGone.
func gone(err error) error {
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("%w: %w", adapter.ErrGone, err)
	}
	return err
}

// goneOrReplaced is gone for a call with a precondition on the UID, which fails as a conflict.
func goneOrReplaced(err error) error {
	if apierrors.IsConflict(err) {
		return fmt.Errorf("%w: %w", adapter.ErrGone, err)
	}
	return gone(err)
}

// unlessGone is ignoreGone for an error that has been through gone.
func unlessGone(err error) error {
	if errors.Is(err, adapter.ErrGone) {
		return nil
	}
	return err
}

func ignoreGone(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// conflict turns the ways in which a write of that version can lose a race into adapter.ErrConflict.
func conflict(err error, version string) error {
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) && version != "" {
		return fmt.Errorf("%w: %w", adapter.ErrConflict, err)
	}
	return err
}
