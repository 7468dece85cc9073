package inventory

import (
	"encoding/json"
	"hash/crc32"
	"slices"
	"time"

	"github.com/neap/neap/internal/engine/store"
	"github.com/neap/neap/internal/model"
)

// A pool with no group launches single machines, and one with nothing but spot, or but one architecture, gives that
// to any pod. A listing that hides a pool's groups, or some of them, looks just the same. So each of these traits
// outlasts the groups that gave it, until those are taken for gone or the operator changes the pool.

// carryTraits starts from what was known of the pool, if that was of the same spec.
func (p *Pool) carryTraits(before store.Traits) {
	spec, _ := json.Marshal(p.Spec) // It was decoded from JSON.
	p.traits = store.Traits{Spec: crc32.ChecksumIEEE(spec)}
	if before.Spec == p.traits.Spec {
		p.traits = before
	}
}

// KeepOnRequest adds to the pool's terms the risks that were on request at any time after since.
func (p *Pool) KeepOnRequest(terms *model.Pool, since time.Time) {
	terms.ArchOnRequest = terms.ArchOnRequest || p.traits.ArchOnRequest.Ended.After(since)
	terms.SpotOnRequest = terms.SpotOnRequest || p.traits.SpotOnRequest.Ended.After(since)
}

// MissesGroups reports whether the pool has no group, and had one at any time after since.
func (p *Pool) MissesGroups(since time.Time) bool {
	return !p.traits.Groups.Holds && p.traits.Groups.Ended.After(since)
}

// Resume takes up the traits that an earlier leader stored, before any pool has been read.
func (inv *Inventory) Resume(traits map[string]store.Traits) { inv.traits = traits }

// Traits returns, by pool, those that are to be stored. The map is replaced whenever one changes, and is immutable.
func (inv *Inventory) Traits() map[string]store.Traits { return inv.traits }

// noteTraits takes in a new market.
func (inv *Inventory) noteTraits(supply model.Supply) {
	now := inv.Turn.Now
	traits := map[string]store.Traits{}
	for _, terms := range supply.Pools {
		t := &inv.byName[terms.Name].traits
		t.Groups.Note(slices.ContainsFunc(supply.Groups, func(g *model.Group) bool { return g.Pool == terms.Name }), now)
		if !t.Groups.Holds && inv.Turn.Past(t.Groups.Ended, inv.Turn.Timers.Unlisted) {
			continue
		}
		// With no group in sight the terms are those of single machines, which the pool does not buy.
		t.ArchOnRequest.Note(t.Groups.Holds && terms.ArchOnRequest, now)
		t.SpotOnRequest.Note(t.Groups.Holds && terms.SpotOnRequest, now)
		traits[terms.Name] = *t
	}
	inv.traits = traits
}
