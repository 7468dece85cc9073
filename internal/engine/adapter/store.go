package adapter

import (
	"context"
	"errors"

	"github.com/neap/neap/api/v1alpha1"
)

// ErrConflict says that a stored object is not at the version given.
var ErrConflict = errors.New("the stored object has changed")

// ErrDeposed says that another engine has taken the store over. It ends a term of leadership.
var ErrDeposed = errors.New("another controller has taken over")

// Store keeps the engine's state in the orchestrator. Every write is a compare-and-set.
type Store interface {
	// Claims reads all claims, past every cache.
	Claims(ctx context.Context) ([]*v1alpha1.NodeClaim, error)
	// PutClaim creates a claim that has no ResourceVersion, or else replaces that version.
	// It returns the claim as stored, or ErrConflict, and leaves its argument unchanged.
	PutClaim(ctx context.Context, claim *v1alpha1.NodeClaim) (*v1alpha1.NodeClaim, error)
	// DeleteClaim deletes that version of a claim. A claim that is already gone is no error.
	DeleteClaim(ctx context.Context, claim *v1alpha1.NodeClaim) error

	// Ledger reads what the engine keeps beside its claims. At first it is the zero value.
	Ledger(ctx context.Context) (Ledger, error)
	// PutLedger replaces that version of the ledger. It returns the ledger as stored, or ErrConflict.
	PutLedger(ctx context.Context, ledger Ledger) (Ledger, error)
}

// ClaimWatcher is a Store that hears of deletions. In any other they are found within Timers.Audit.
type ClaimWatcher interface {
	// DeletedClaims names the claims that anyone has deleted since the last call. It never blocks.
	DeletedClaims() []string
}

// Ledger is a JSON document of the engine's own, of at most 48 KiB.
type Ledger struct {
	Data    []byte
	Version string
}
