package kube

import (
	"context"
	"errors"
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

// Store keeps claims as custom resources, and the ledger in a ConfigMap.
type Store struct {
	clients   *clients
	namespace string
	// lapsed reports whether this process has led and its term has run out. The ledger is then out of its reach.
	lapsed func() bool
	// deleted has the names of the claims whose deletion the engine has yet to hear of. Those that do not fit are dropped.
	deleted chan string
}

// The engine finds ClaimWatcher by a type assertion, so nothing else would notice its loss.
var _ interface {
	adapter.Store
	adapter.ClaimWatcher
} = (*Store)(nil)

func newStore(api *clients, namespace string, lapsed func() bool) *Store {
	return &Store{clients: api, namespace: namespace, lapsed: lapsed, deleted: make(chan string, pageSize)}
}

// Check returns an error unless the cluster can hold claims.
func (s *Store) Check(ctx context.Context) error {
	plural, err := s.clients.pluralOf(ctx, v1alpha1.GroupVersion.WithKind("NodeClaim"))
	if err == nil && plural == "" {
		return errors.New("the cluster has no NodeClaim resource: install the Helm chart, " +
			"or `kubectl apply --server-side -f charts/neap/crds`; --dry-run needs neither")
	}
	return err
}

// Claims implements adapter.Store.
func (s *Store) Claims(ctx context.Context) ([]*v1alpha1.NodeClaim, error) {
	var claims []*v1alpha1.NodeClaim
	for options := (metav1.ListOptions{Limit: pageSize}); ; {
		page, err := s.clients.claims.List(ctx, options)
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
func (s *Store) PutClaim(ctx context.Context, claim *v1alpha1.NodeClaim) (stored *v1alpha1.NodeClaim, err error) {
	// Encoding sets the kind on the object for a moment, which others may be reading.
	own := *claim
	if claim.ResourceVersion == "" {
		stored, err = s.clients.claims.Create(ctx, &own, metav1.CreateOptions{})
	} else {
		stored, err = s.clients.claims.Update(ctx, &own, metav1.UpdateOptions{})
	}
	if err != nil {
		return nil, conflict(err, claim.ResourceVersion)
	}
	stored.ManagedFields = nil
	return stored, nil
}

// DeleteClaim implements adapter.Store.
func (s *Store) DeleteClaim(ctx context.Context, claim *v1alpha1.NodeClaim) error {
	err := s.clients.claims.Delete(ctx, claim.Name, *metav1.NewRVDeletionPrecondition(claim.ResourceVersion))
	if apierrors.IsNotFound(err) {
		return nil
	}
	return conflict(err, claim.ResourceVersion)
}

// watch signals each deletion of a claim until the context ends. It is no part of the view: what it
// misses is found by the engine's own periodic read, so its trouble stops nothing.
func (s *Store) watch(ctx context.Context, signal func()) {
	claims := inform("nodeclaims", always(source(s.clients.claims, "")), func(key types.NamespacedName, claim *v1alpha1.NodeClaim) {
		if claim != nil {
			return
		}
		select {
		case s.deleted <- key.Name:
			signal()
		default:
		}
	})
	claims.run(ctx, slog.New(slog.DiscardHandler), time.Second)
}

// DeletedClaims implements adapter.ClaimWatcher.
func (s *Store) DeletedClaims() []string {
	var names []string
	for range len(s.deleted) {
		names = append(names, <-s.deleted)
	}
	return names
}

// Ledger implements adapter.Store. The engine reads the ledger before each write to the cloud, so
// this is where a leader whose lease ran out while its process was frozen is stopped.
func (s *Store) Ledger(ctx context.Context) (adapter.Ledger, error) {
	stored, err := s.clients.builtin.CoreV1().ConfigMaps(s.namespace).Get(ctx, ledgerName, metav1.GetOptions{})
	switch {
	case s.lapsed():
		return adapter.Ledger{}, errLapsed
	case apierrors.IsNotFound(err):
		return adapter.Ledger{}, nil
	case err != nil:
		return adapter.Ledger{}, err
	}
	return adapter.Ledger{Data: []byte(stored.Data[ledgerKey]), Version: stored.ResourceVersion}, nil
}

// PutLedger implements adapter.Store.
func (s *Store) PutLedger(ctx context.Context, ledger adapter.Ledger) (_ adapter.Ledger, err error) {
	if s.lapsed() {
		return adapter.Ledger{}, errLapsed
	}
	stored := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: ledgerName, ResourceVersion: ledger.Version},
		Data:       map[string]string{ledgerKey: string(ledger.Data)},
	}
	configMaps := s.clients.builtin.CoreV1().ConfigMaps(s.namespace)
	if ledger.Version == "" {
		stored, err = configMaps.Create(ctx, stored, metav1.CreateOptions{})
	} else {
		stored, err = configMaps.Update(ctx, stored, metav1.UpdateOptions{})
	}
	if err != nil {
		return adapter.Ledger{}, conflict(err, ledger.Version)
	}
	return adapter.Ledger{Data: ledger.Data, Version: stored.ResourceVersion}, nil
}
