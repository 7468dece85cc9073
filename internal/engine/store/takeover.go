package store

import (
	"context"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/engine/ration"
)

// Inheritance is what earlier leaders left.
type Inheritance struct {
	Entries
	// At is when they were fenced off.
	At time.Time

	claims []*v1alpha1.NodeClaim
}

// takeover is the start of a term, in two calls. The term is raised first and the claims are read
// second, so that the list holds every claim for which an earlier leader can have called the cloud.
type takeover struct {
	left       Inheritance
	claimsRead bool
	// err is why the latest call failed.
	err error
}

// Held reports whether TakeOver has finished.
func (l *Ledger) Held() bool { return l.takeover == nil }

// Err is why the ledger is not held yet, or nil.
func (l *Ledger) Err() error {
	if l.Held() {
		return nil
	}
	return l.takeover.err
}

// TakeOver takes the next step towards holding the ledger. It returns nil until that is done, and is not called again then.
func (l *Ledger) TakeOver() *Inheritance {
	switch t := l.takeover; {
	case t.claimsRead:
		l.takeover = nil
		return &t.left
	case !l.turn.Open(&l.gate):
	case l.fence == nil:
		call := &raiseTerm{ledger: l, store: l.store, now: l.turn.Now}
		l.turn.Ask(effect.Request{Name: "store.TakeOver", Object: "ledger", Gate: &l.gate, Call: call})
	default:
		call := &inheritClaims{takeover: t, store: l.store}
		l.turn.Ask(effect.Request{Name: "store.Claims", Object: "claims", Gate: &l.gate, Call: call})
	}
	return nil
}

type raiseTerm struct {
	ledger *Ledger
	store  adapter.Store
	now    time.Time

	doc     document
	rations ration.Book
}

func (r *raiseTerm) Run(ctx context.Context) error {
	stored, err := r.store.Ledger(ctx)
	if err != nil {
		return err
	}
	r.doc, err = decode(stored.Data)
	if err != nil {
		return err
	}
	r.rations, err = r.doc.openRations()
	if err != nil {
		return err
	}
	r.doc.Format = ledgerFormat
	// The time keeps terms, and the tokens made from them, apart even if the ledger is lost.
	r.doc.Term = max(r.doc.Term+1, r.now.UnixMicro())
	return r.doc.write(ctx, r.store, stored.Version)
}

func (r *raiseTerm) Finish(err error) {
	l := r.ledger
	l.takeover.err = err
	if err != nil {
		return
	}
	l.fence = &Fence{store: r.store, term: r.doc.Term}
	l.Rations = r.rations
	l.removals = r.doc.pastRemovals()
	l.takeover.left = Inheritance{Entries: r.doc.entries(), At: l.turn.Now}
}

type inheritClaims struct {
	takeover *takeover
	store    adapter.Store
	claims   []*v1alpha1.NodeClaim
}

func (i *inheritClaims) Run(ctx context.Context) (err error) {
	i.claims, err = readClaims(ctx, i.store)
	return err
}

func (i *inheritClaims) Finish(err error) {
	i.takeover.err = err
	i.takeover.left.claims = i.claims
	i.takeover.claimsRead = err == nil
}
