package store

import (
	"bytes"
	"context"
	"sync/atomic"

	"github.com/neap/neap/internal/engine/adapter"
)

// Fence tells a call whether its engine still holds the ledger. It goes by the stored term and not by
// a lease, so a leader that has been replaced stops whatever its clock says. It is safe for concurrent use.
type Fence struct {
	store adapter.Store
	term  int64
	// passed is the latest ledger that had the term, which need not be decoded again.
	passed atomic.Pointer[[]byte]
}

// Check returns adapter.ErrDeposed if the ledger has another term.
func (f *Fence) Check(ctx context.Context) error {
	_, err := f.version(ctx)
	return err
}

// version is Check, and returns the version of the ledger that passed.
func (f *Fence) version(ctx context.Context) (string, error) {
	stored, err := f.store.Ledger(ctx)
	if err != nil {
		return "", err
	}
	if passed := f.passed.Load(); passed == nil || !bytes.Equal(*passed, stored.Data) {
		if doc, err := decode(stored.Data); err != nil || doc.Term != f.term {
			return "", adapter.ErrDeposed
		}
		f.passed.Store(&stored.Data)
	}
	return stored.Version, nil
}
