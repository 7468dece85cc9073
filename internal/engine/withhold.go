package engine

import (
	"time"

	"github.com/neap/neap/internal/model"
)

// withholding is what a pool gives only to the pods that ask for it.
//
// A pool that has nothing but spot, or but one architecture, gives that to any pod. A listing that
// hides the pool's other groups looks just the same, so a risk stays withheld until they are taken for gone.
type withholding struct{ arch, spot lapse }

// lapse follows one risk.
type lapse struct {
	withheld bool
	// ended is when the latest market stopped withholding it, if one ever did.
	ended time.Time
}

func (l *lapse) note(withheld bool, now time.Time) {
	if l.withheld && !withheld {
		l.ended = now
	}
	l.withheld = withheld
}

// note takes in the pool's terms in a new market.
func (w *withholding) note(terms *model.Pool, now time.Time) {
	w.arch.note(terms.ArchOnRequest, now)
	w.spot.note(terms.SpotOnRequest, now)
}

// extend adds to the pool's terms the risks that were withheld at any time after since.
func (w *withholding) extend(terms *model.Pool, since time.Time) {
	terms.ArchOnRequest = terms.ArchOnRequest || w.arch.ended.After(since)
	terms.SpotOnRequest = terms.SpotOnRequest || w.spot.ended.After(since)
}
