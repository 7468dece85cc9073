package kube

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/adapter"
)

const (
	ledgerName = "neap-ledger"
	ledgerKey  = "ledger.json"
)

// CheckStore returns an error unless the cluster can hold claims.
func (c *Cluster) CheckStore(ctx context.Context) error {
	plural, err := c.pluralOf(ctx, v1alpha1.GroupVersion.WithKind("NodeClaim"))
	if err == nil && plural == "" {
		return errors.New("the cluster has no NodeClaim resource: install the Helm chart, " +
			"or `kubectl apply --server-side -f charts/neap/crds`; --dry-run needs neither")
	}
	return err
}

// Claims implements adapter.Store.
func (c *Cluster) Claims(ctx context.Context) ([]*v1alpha1.NodeClaim, error) {
	var claims []*v1alpha1.NodeClaim
	for options := (metav1.ListOptions{Limit: pageSize}); ; {
		page, err := c.claims.List(ctx, options)
		if err != nil {
			return nil, err
		}
		for _, claim := range page.Items {
			claim.ManagedFields = nil
			claims = append(claims, &claim)
		}
		options.Continue = page.Continue
		if options.Continue == "" {
			return claims, nil
		}
	}
}

// PutClaim implements adapter.Store.
func (c *Cluster) PutClaim(ctx context.Context, claim *v1alpha1.NodeClaim) (stored *v1alpha1.NodeClaim, err error) {
	// Encoding sets the kind on the object for a moment, which others may be reading.
	own := *claim
	if claim.ResourceVersion == "" {
		stored, err = c.claims.Create(ctx, &own, metav1.CreateOptions{})
	} else {
		stored, err = c.claims.Update(ctx, &own, metav1.UpdateOptions{})
	}
	if err != nil {
		return nil, conflict(err, claim.ResourceVersion)
	}
	stored.ManagedFields = nil
	return stored, nil
}

// DeleteClaim implements adapter.Store.
func (c *Cluster) DeleteClaim(ctx context.Context, claim *v1alpha1.NodeClaim) error {
	err := c.claims.Delete(ctx, claim.Name, *metav1.NewRVDeletionPrecondition(claim.ResourceVersion))
	if apierrors.IsNotFound(err) {
		return nil
	}
	return conflict(err, claim.ResourceVersion)
}

// watchClaims hears of deleted claims until the context ends. It is no part of the view: what it
// misses is found by the engine's own periodic read, so its trouble stops nothing.
func (c *Cluster) watchClaims(ctx context.Context) {
	claims := inform("nodeclaims", always(source(c.claims, "")), func(key types.NamespacedName, claim *v1alpha1.NodeClaim) {
		if claim != nil {
			return
		}
		select {
		case c.deleted <- key.Name:
			c.signal()
		default:
		}
	})
	claims.run(ctx, slog.New(slog.DiscardHandler), time.Second)
}

// DeletedClaims implements adapter.ClaimWatcher.
func (c *Cluster) DeletedClaims() []string {
	var names []string
	for range len(c.deleted) {
		names = append(names, <-c.deleted)
	}
	return names
}

// Ledger implements adapter.Store. The engine reads the ledger before each write to the cloud, so
// this is where a leader whose lease ran out while its process was frozen is stopped.
func (c *Cluster) Ledger(ctx context.Context) (adapter.Ledger, error) {
	stored, err := c.client.CoreV1().ConfigMaps(c.options.Namespace).Get(ctx, ledgerName, metav1.GetOptions{})
	switch {
	case c.lease.lapsed():
		return adapter.Ledger{}, errLapsed
	case apierrors.IsNotFound(err):
		return adapter.Ledger{}, nil
	case err != nil:
		return adapter.Ledger{}, err
	}
	return adapter.Ledger{Data: []byte(stored.Data[ledgerKey]), Version: stored.ResourceVersion}, nil
}

// PutLedger implements adapter.Store.
func (c *Cluster) PutLedger(ctx context.Context, ledger adapter.Ledger) (_ adapter.Ledger, err error) {
	if c.lease.lapsed() {
		return adapter.Ledger{}, errLapsed
	}
	stored := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: ledgerName, ResourceVersion: ledger.Version},
		Data:       map[string]string{ledgerKey: string(ledger.Data)},
	}
	if maps := c.client.CoreV1().ConfigMaps(c.options.Namespace); ledger.Version == "" {
		stored, err = maps.Create(ctx, stored, metav1.CreateOptions{})
	} else {
		stored, err = maps.Update(ctx, stored, metav1.UpdateOptions{})
	}
	if err != nil {
		return adapter.Ledger{}, conflict(err, ledger.Version)
	}
	return adapter.Ledger{Data: ledger.Data, Version: stored.ResourceVersion}, nil
}

// conflict turns the ways in which a write of that version can lose a race into adapter.ErrConflict.
func conflict(err error, version string) error {
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) && version != "" {
		return fmt.Errorf("%w: %w", adapter.ErrConflict, err)
	}
	return err
}
