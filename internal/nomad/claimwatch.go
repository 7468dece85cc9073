package nomad

import (
	"context"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/internal/engine/adapter"
)

// claimsEvery keeps a burst of writes from costing a listing each.
const claimsEvery = time.Second

// The engine finds this ability by a type assertion, so nothing else would notice its loss.
var _ adapter.ClaimWatcher = (*store)(nil)

// DeletedClaims names the claims that watchClaims has found missing since the last call.
func (s *store) DeletedClaims() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	deleted := s.deleted
	s.deleted = nil
	return deleted
}

// watchClaims follows the claims with blocking queries until the context ends, as most releases of
// Nomad send no events about Variables. What it misses in a failure, the engine's own listings find.
func (s *store) watchClaims(ctx context.Context) {
	var index uint64
	for sleep(ctx, claimsEvery) {
		q := query(ctx, "")
		q.WaitIndex = index
		listed, meta, err := s.vars.api.PrefixList(s.vars.root+claimsFolder, q)
		index = 0
		if err == nil {
			index = meta.LastIndex
			s.findDeleted(listed, index)
		}
	}
}

// findDeleted passes over the claims that were written after the listing was made.
func (s *store) findDeleted(listed []*api.VariableMetadata, index uint64) {
	exists := make(map[string]bool, len(listed))
	for _, variable := range listed {
		exists[strings.TrimPrefix(variable.Path, s.vars.root)] = true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for path, claim := range s.seen {
		if !exists[path] && versionOf(claim.ResourceVersion) <= index {
			s.deleted = append(s.deleted, claim.Name)
			delete(s.seen, path)
		}
	}
}
