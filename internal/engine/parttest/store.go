package parttest

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/adapter"
)

// Store is an adapter.Store in memory. Its methods lock it, and so must a test that has calls running on goroutines.
type Store struct {
	sync.Mutex
	// Kept has the claims by name. Each has been through JSON, and is replaced and never changed.
	Kept     map[string]*v1alpha1.NodeClaim
	Document adapter.Ledger
	// Heard is what DeletedClaims returns next.
	Heard []string
	// Writes only grows, so it serves for versions too.
	Writes int
}

// NewStore returns an empty store.
func NewStore() *Store { return &Store{Kept: map[string]*v1alpha1.NodeClaim{}} }

func (s *Store) nextVersion() string {
	s.Writes++
	return strconv.Itoa(s.Writes)
}

// Claims implements adapter.Store.
func (s *Store) Claims(context.Context) ([]*v1alpha1.NodeClaim, error) {
	s.Lock()
	defer s.Unlock()
	return slices.Collect(maps.Values(s.Kept)), nil
}

// PutClaim implements adapter.Store.
func (s *Store) PutClaim(_ context.Context, c *v1alpha1.NodeClaim) (*v1alpha1.NodeClaim, error) {
	s.Lock()
	defer s.Unlock()
	if cmp.Or(s.Kept[c.Name], &v1alpha1.NodeClaim{}).ResourceVersion != c.ResourceVersion {
		return nil, adapter.ErrConflict
	}
	data, err := json.Marshal(c)
	if err != nil {
		return nil, err
	}
	stored := &v1alpha1.NodeClaim{}
	if err := json.Unmarshal(data, stored); err != nil {
		return nil, err
	}
	stored.ResourceVersion = s.nextVersion()
	s.Kept[c.Name] = stored
	return stored, nil
}

// DeleteClaim implements adapter.Store.
func (s *Store) DeleteClaim(_ context.Context, c *v1alpha1.NodeClaim) error {
	s.Lock()
	defer s.Unlock()
	if cmp.Or(s.Kept[c.Name], c).ResourceVersion != c.ResourceVersion {
		return adapter.ErrConflict
	}
	s.Writes++
	delete(s.Kept, c.Name)
	return nil
}

// DeletedClaims implements adapter.ClaimWatcher.
func (s *Store) DeletedClaims() []string {
	s.Lock()
	defer s.Unlock()
	heard := s.Heard
	s.Heard = nil
	return heard
}

// Ledger implements adapter.Store.
func (s *Store) Ledger(context.Context) (adapter.Ledger, error) {
	s.Lock()
	defer s.Unlock()
	return s.Document, nil
}

// PutLedger implements adapter.Store.
func (s *Store) PutLedger(_ context.Context, l adapter.Ledger) (adapter.Ledger, error) {
	s.Lock()
	defer s.Unlock()
	if l.Version != s.Document.Version {
		return adapter.Ledger{}, adapter.ErrConflict
	}
	s.Document = adapter.Ledger{Data: l.Data, Version: s.nextVersion()}
	return s.Document, nil
}
