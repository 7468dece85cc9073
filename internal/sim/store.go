package sim

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/adapter"
)

// maxLedger is the size that adapter.Ledger promises to stay within.
const maxLedger = 48 << 10

// store is what the orchestrator keeps for Neap.
type store struct {
	claims  map[string]*v1alpha1.NodeClaim
	ledger  adapter.Ledger
	version int
}

func (s *store) nextVersion() string {
	s.version++
	return strconv.Itoa(s.version)
}

func (s *store) sorted() []*v1alpha1.NodeClaim {
	claims := make([]*v1alpha1.NodeClaim, 0, len(s.claims))
	for _, name := range slices.Sorted(maps.Keys(s.claims)) {
		claims = append(claims, s.claims[name])
	}
	return claims
}

// storePort is a process's adapter.Store.
type storePort struct {
	p     *process
	store *store
	check *claimCheck
}

func (s storePort) Claims(context.Context) ([]*v1alpha1.NodeClaim, error) {
	if err := s.p.read(); err != nil {
		return nil, err
	}
	claims := s.store.sorted()
	for i, claim := range claims {
		claims[i] = claim.DeepCopy()
	}
	return claims, nil
}

func (s storePort) PutClaim(_ context.Context, claim *v1alpha1.NodeClaim) (*v1alpha1.NodeClaim, error) {
	// The trip through JSON loses what a real store would, such as fractions of a second.
	stored := &v1alpha1.NodeClaim{}
	data, err := json.Marshal(claim)
	err = errors.Join(err, json.Unmarshal(data, stored))
	if err != nil {
		return nil, err
	}
	s.check.storing(s.p, stored)
	err = s.p.write(func() error {
		old := s.store.claims[claim.Name]
		if old == nil && claim.ResourceVersion != "" || old != nil && old.ResourceVersion != claim.ResourceVersion {
			return adapter.ErrConflict
		}
		stored.ResourceVersion = s.store.nextVersion()
		s.store.claims[claim.Name] = stored
		s.p.log("claim", claim.Name, string(claim.Status.Phase)+" "+claim.Status.ProviderID)
		s.check.changed(old, stored)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return stored.DeepCopy(), nil
}

func (s storePort) DeleteClaim(_ context.Context, claim *v1alpha1.NodeClaim) error {
	return s.p.write(func() error {
		old := s.store.claims[claim.Name]
		if old == nil {
			return nil
		}
		if old.ResourceVersion != claim.ResourceVersion {
			return adapter.ErrConflict
		}
		delete(s.store.claims, claim.Name)
		s.p.log("claim", claim.Name, "deleted")
		s.check.changed(old, nil)
		return nil
	})
}

func (s storePort) Ledger(context.Context) (adapter.Ledger, error) {
	if err := s.p.read(); err != nil {
		return adapter.Ledger{}, err
	}
	return s.store.ledger, nil
}

func (s storePort) PutLedger(_ context.Context, ledger adapter.Ledger) (adapter.Ledger, error) {
	if len(ledger.Data) > maxLedger {
		return adapter.Ledger{}, fmt.Errorf("the ledger has %d bytes, and may have %d", len(ledger.Data), maxLedger)
	}
	err := s.p.write(func() error {
		if ledger.Version != s.store.ledger.Version {
			return adapter.ErrConflict
		}
		ledger = adapter.Ledger{Data: slices.Clone(ledger.Data), Version: s.store.nextVersion()}
		s.store.ledger = ledger
		s.check.pools.stored(s.p.supervisor.task.decision())
		return nil
	})
	if err != nil {
		return adapter.Ledger{}, err
	}
	return ledger, nil
}
