package store

import "time"

// Traits are what a pool's groups have shown of it. They are stored, as a successor's first listing may lack some of those groups.
type Traits struct {
	// Spec is a checksum of the pool's. They say nothing of a pool with another.
	Spec uint32 `json:"spec"`
	// Groups is that it has any. The other two are as in model.Pool.
	Groups        Trait `json:"groups,omitzero"`
	SpotOnRequest Trait `json:"spot,omitzero"`
	ArchOnRequest Trait `json:"arch,omitzero"`
}

// Trait is something that is true of a pool, or was until lately.
type Trait struct {
	Holds bool `json:"holds,omitempty"`
	// Ended is when it was found to hold no longer. It is zero while it holds.
	Ended time.Time `json:"ended,omitzero"`
}

// Note takes in whether the trait holds now.
func (t *Trait) Note(holds bool, now time.Time) {
	if holds {
		*t = Trait{Holds: true}
	} else if t.Holds {
		*t = Trait{Ended: now.UTC().Truncate(time.Second)}
	}
}
