package nomad

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/adapter"
)

const (
	claimsFolder = "claims/"
	ledgerPath   = "ledger"
)

// store keeps each claim in a Variable of its own, so that their number has no limit.
type store struct {
	vars variables
	// slots keeps a large launch from opening more connections than Nomad allows.
	slots chan struct{}

	mu sync.Mutex
	// seen holds claims as last read or written. A listing says which of them are still current.
	seen map[string]*v1alpha1.NodeClaim
	// deleted names the claims that have been found missing since the engine last asked.
	deleted []string
}

// OpenStore returns the engine's state without reading the cluster. It makes no request.
func OpenStore(options Options) (adapter.Store, error) {
	server, err := NewAPI(options.Address)
	if err != nil {
		return nil, err
	}
	return newStore(variablesOf(server, options.Name)), nil
}

func newStore(vars variables) *store {
	return &store{vars: vars, slots: make(chan struct{}, atOnce), seen: map[string]*v1alpha1.NodeClaim{}}
}

func claimPath(claim *v1alpha1.NodeClaim) string { return claimsFolder + pathElement(claim.Name) }

func versionText(version uint64) string { return strconv.FormatUint(version, 10) }

// versionOf returns 0, which no Variable has, for the empty string.
func versionOf(text string) uint64 {
	version, _ := strconv.ParseUint(text, 10, 64)
	return version
}

func (s *store) Claims(ctx context.Context) ([]*v1alpha1.NodeClaim, error) {
	versions, err := s.vars.list(ctx, claimsFolder)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	maps.DeleteFunc(s.seen, func(path string, claim *v1alpha1.NodeClaim) bool {
		return versionOf(claim.ResourceVersion) != versions[path]
	})
	current := maps.Clone(s.seen)
	s.mu.Unlock()

	var claims []*v1alpha1.NodeClaim
	err = each(ctx, slices.Collect(maps.Keys(versions)), func(ctx context.Context, path string) error {
		claim := current[path]
		if claim == nil {
			var err error
			claim, err = s.readClaim(ctx, path)
			if claim == nil {
				return err
			}
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.seen[path] = claim
		claims = append(claims, claim.DeepCopy())
		return nil
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(claims, func(a, b *v1alpha1.NodeClaim) int { return strings.Compare(a.Name, b.Name) })
	return claims, nil
}

// readClaim returns nil if the claim has been deleted.
func (s *store) readClaim(ctx context.Context, path string) (*v1alpha1.NodeClaim, error) {
	variable, err := s.vars.read(ctx, path)
	if variable == nil {
		return nil, err
	}
	claim := &v1alpha1.NodeClaim{}
	if err := json.Unmarshal([]byte(variable.Items[dataItem]), claim); err != nil {
		return nil, fmt.Errorf("the variable %s: %w", variable.Path, err)
	}
	claim.ResourceVersion = versionText(variable.ModifyIndex)
	return claim, nil
}

func (s *store) PutClaim(ctx context.Context, claim *v1alpha1.NodeClaim) (*v1alpha1.NodeClaim, error) {
	stored := claim.DeepCopy()
	stored.ResourceVersion = ""
	data, err := json.Marshal(stored)
	if err != nil {
		return nil, err
	}
	s.slots <- struct{}{}
	version, err := s.vars.put(ctx, claimPath(claim), versionOf(claim.ResourceVersion), data)
	<-s.slots
	if err != nil {
		return nil, err
	}
	stored.ResourceVersion = versionText(version)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seen[claimPath(claim)] = stored
	return stored.DeepCopy(), nil
}

func (s *store) DeleteClaim(ctx context.Context, claim *v1alpha1.NodeClaim) error {
	s.slots <- struct{}{}
	defer func() { <-s.slots }()
	return s.vars.remove(ctx, claimPath(claim), versionOf(claim.ResourceVersion))
}

func (s *store) Ledger(ctx context.Context) (adapter.Ledger, error) {
	variable, err := s.vars.read(ctx, ledgerPath)
	if variable == nil {
		return adapter.Ledger{}, err
	}
	return adapter.Ledger{Data: []byte(variable.Items[dataItem]), Version: versionText(variable.ModifyIndex)}, nil
}

func (s *store) PutLedger(ctx context.Context, ledger adapter.Ledger) (adapter.Ledger, error) {
	version, err := s.vars.put(ctx, ledgerPath, versionOf(ledger.Version), ledger.Data)
	if err != nil {
		return adapter.Ledger{}, err
	}
	return adapter.Ledger{Data: ledger.Data, Version: versionText(version)}, nil
}
