package inventory

import (
	"context"
	"errors"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/engine/effect"
)

// Lookup asks the cloud about one machine, as its absence from a list proves nothing. It is the Run of a call.
type Lookup struct {
	Provider cloud.Provider
	ID       string

	// Instance is the machine, unless Absence is cloud.ErrNotFound, or errors.ErrUnsupported from a provider that cannot say.
	Instance cloud.Instance
	Absence  error
}

// Run implements effect.Call.
func (l *Lookup) Run(ctx context.Context) error {
	l.Instance, l.Absence = l.Provider.Instance(ctx, l.ID)
	return effect.Ignore(l.Absence, cloud.ErrNotFound, errors.ErrUnsupported)
}
