package sim

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/sim/scenario"
)

// maxLedger is the size that adapter.Ledger promises to stay within.
const maxLedger = 48 << 10

var errUnreachable = errors.New("the orchestrator cannot be reached")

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

// read reaches the orchestrator, or says why not.
func (p *process) read() error {
	if err := p.send(); err != nil {
		return err
	}
	if p.fault(scenario.OrchestratorDown) != nil {
		p.sleep(p.upTo(10 * time.Second))
		return errUnreachable
	}
	return nil
}

// write makes one change in the orchestrator. An error other than change's own leaves open whether it was made.
func (p *process) write(change func() error) error {
	p.mayCrash()
	if err := p.read(); err != nil {
		return err
	}
	err := change()
	p.mayCrash()
	if p.strikes(scenario.LostReply) {
		p.remark("lost reply", p.name, "")
		p.sleep(p.upTo(10 * time.Second))
		return errTimeout
	}
	return err
}

// storePort is a process's adapter.Store.
type storePort struct{ p *process }

func (s storePort) Claims(context.Context) ([]*v1alpha1.NodeClaim, error) {
	if err := s.p.read(); err != nil {
		return nil, err
	}
	claims := s.p.store.sorted()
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
	err = s.p.write(func() error {
		old := s.p.store.claims[claim.Name]
		if old == nil && claim.ResourceVersion != "" || old != nil && old.ResourceVersion != claim.ResourceVersion {
			return adapter.ErrConflict
		}
		stored.ResourceVersion = s.p.store.nextVersion()
		s.p.store.claims[claim.Name] = stored
		s.p.log("claim", claim.Name, string(claim.Status.Phase)+" "+claim.Status.ProviderID)
		s.p.check.claimChanged(old, stored)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return stored.DeepCopy(), nil
}

func (s storePort) DeleteClaim(_ context.Context, claim *v1alpha1.NodeClaim) error {
	return s.p.write(func() error {
		old := s.p.store.claims[claim.Name]
		if old == nil {
			return nil
		}
		if old.ResourceVersion != claim.ResourceVersion {
			return adapter.ErrConflict
		}
		delete(s.p.store.claims, claim.Name)
		s.p.log("claim", claim.Name, "deleted")
		s.p.check.claimChanged(old, nil)
		return nil
	})
}

func (s storePort) Ledger(context.Context) (adapter.Ledger, error) {
	if err := s.p.read(); err != nil {
		return adapter.Ledger{}, err
	}
	return s.p.store.ledger, nil
}

func (s storePort) PutLedger(_ context.Context, ledger adapter.Ledger) (adapter.Ledger, error) {
	if len(ledger.Data) > maxLedger {
		return adapter.Ledger{}, fmt.Errorf("the ledger has %d bytes, and may have %d", len(ledger.Data), maxLedger)
	}
	err := s.p.write(func() error {
		if ledger.Version != s.p.store.ledger.Version {
			return adapter.ErrConflict
		}
		ledger = adapter.Ledger{Data: slices.Clone(ledger.Data), Version: s.p.store.nextVersion()}
		s.p.store.ledger = ledger
		return nil
	})
	if err != nil {
		return adapter.Ledger{}, err
	}
	return ledger, nil
}
