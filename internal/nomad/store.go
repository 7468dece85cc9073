package nomad

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/adapter"
)

// Each Variable holds one JSON document, and the version of this layout.
const (
	formatItem = "format"
	dataItem   = "data"
	format     = "1"
	// maxData leaves room for the items' names in the 64 KiB that Nomad allows a Variable.
	maxData = 64<<10 - 64

	claimsFolder = "claims/"
	ledgerPath   = "ledger"
)

var plainElement = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,56}$`)

// pathElement spells a name so that two of them fit in a Variable's path, which has at most 128
// characters of a small alphabet.
func pathElement(name string) string {
	if plainElement.MatchString(name) {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("~%x", sum[:16])
}

// variables are Nomad's Variables under one root.
type variables struct {
	api  *api.Variables
	root string
}

// list returns the version of each Variable in the folder, by its path under the root.
func (v variables) list(ctx context.Context, folder string) (map[string]uint64, error) {
	listed, _, err := v.api.PrefixList(v.root+folder, query(ctx, ""))
	if err != nil {
		return nil, fmt.Errorf("list the variables in %s: %w", v.root+folder, err)
	}
	versions := make(map[string]uint64, len(listed))
	for _, variable := range listed {
		versions[strings.TrimPrefix(variable.Path, v.root)] = variable.ModifyIndex
	}
	return versions, nil
}

// read returns nil if there is no such Variable.
func (v variables) read(ctx context.Context, path string) (*api.Variable, error) {
	variable, _, err := v.api.Peek(v.root+path, query(ctx, ""))
	if err != nil {
		return nil, fmt.Errorf("read the variable %s: %w", v.root+path, err)
	}
	if variable != nil && variable.Items[formatItem] != format {
		return nil, fmt.Errorf("the variable %s has format %q, and this release reads %s", variable.Path, variable.Items[formatItem], format)
	}
	return variable, nil
}

// put replaces that version of a Variable or, given 0, creates it. It returns the new version.
func (v variables) put(ctx context.Context, path string, version uint64, data []byte) (uint64, error) {
	if len(data) > maxData {
		return 0, fmt.Errorf("%s has %d bytes, and a Nomad variable holds %d", path, len(data), maxData)
	}
	variable := &api.Variable{Path: v.root + path, ModifyIndex: version, Items: api.VariableItems{formatItem: format, dataItem: string(data)}}
	stored, _, err := v.api.CheckedUpdate(variable, write(ctx))
	if _, conflict := errors.AsType[api.ErrCASConflict](err); conflict {
		return 0, adapter.ErrConflict
	}
	if err != nil {
		return 0, fmt.Errorf("write the variable %s: %w", variable.Path, err)
	}
	return stored.ModifyIndex, nil
}

// remove deletes that version of a Variable. One that is gone already is no error.
func (v variables) remove(ctx context.Context, path string, version uint64) error {
	_, err := v.api.CheckedDelete(v.root+path, version, write(ctx))
	if conflict, ok := errors.AsType[api.ErrCASConflict](err); ok {
		if conflict.Conflict == nil || conflict.Conflict.ModifyIndex == 0 {
			return nil
		}
		return adapter.ErrConflict
	}
	if err != nil {
		return fmt.Errorf("delete the variable %s: %w", v.root+path, err)
	}
	return nil
}

// store keeps each claim in a Variable of its own, so that their number has no limit.
type store struct {
	variables
	// slots keeps a large launch from opening more connections than Nomad allows.
	slots chan struct{}

	mu sync.Mutex
	// seen holds claims as last read or written. A listing says which of them are still current.
	seen map[string]*v1alpha1.NodeClaim
	// deleted names the claims that have been found missing since the engine last asked.
	deleted []string
}

func newStore(vars variables) *store {
	return &store{variables: vars, slots: make(chan struct{}, atOnce), seen: map[string]*v1alpha1.NodeClaim{}}
}

// Store returns the engine's state, as kept in the cluster's Variables.
func (c *Cluster) Store() adapter.Store { return c.store }

func claimPath(claim *v1alpha1.NodeClaim) string { return claimsFolder + pathElement(claim.Name) }

func versionText(version uint64) string { return strconv.FormatUint(version, 10) }

// versionOf returns 0, which no Variable has, for the empty string.
func versionOf(text string) uint64 {
	version, _ := strconv.ParseUint(text, 10, 64)
	return version
}

func (s *store) Claims(ctx context.Context) ([]*v1alpha1.NodeClaim, error) {
	versions, err := s.list(ctx, claimsFolder)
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
			variable, err := s.read(ctx, path)
			if variable == nil {
				return err
			}
			claim = &v1alpha1.NodeClaim{}
			if err := json.Unmarshal([]byte(variable.Items[dataItem]), claim); err != nil {
				return fmt.Errorf("the variable %s: %w", variable.Path, err)
			}
			claim.ResourceVersion = versionText(variable.ModifyIndex)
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

func (s *store) PutClaim(ctx context.Context, claim *v1alpha1.NodeClaim) (*v1alpha1.NodeClaim, error) {
	stored := claim.DeepCopy()
	stored.ResourceVersion = ""
	data, err := json.Marshal(stored)
	if err != nil {
		return nil, err
	}
	s.slots <- struct{}{}
	version, err := s.put(ctx, claimPath(claim), versionOf(claim.ResourceVersion), data)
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
	return s.remove(ctx, claimPath(claim), versionOf(claim.ResourceVersion))
}

func (s *store) Ledger(ctx context.Context) (adapter.Ledger, error) {
	variable, err := s.read(ctx, ledgerPath)
	if variable == nil {
		return adapter.Ledger{}, err
	}
	return adapter.Ledger{Data: []byte(variable.Items[dataItem]), Version: versionText(variable.ModifyIndex)}, nil
}

func (s *store) PutLedger(ctx context.Context, ledger adapter.Ledger) (adapter.Ledger, error) {
	version, err := s.put(ctx, ledgerPath, versionOf(ledger.Version), ledger.Data)
	if err != nil {
		return adapter.Ledger{}, err
	}
	return adapter.Ledger{Data: ledger.Data, Version: versionText(version)}, nil
}
