package supply

import (
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// Profile is the offers of one pool that no rule in the snapshot can tell apart, except by size.
type Profile struct {
	// Machine is that of the first such offer.
	*model.Machine
	// Index is the profile's place in Catalog.Profiles.
	Index int
	// Overhead is what its daemons take.
	Overhead  []int64
	Resort    model.Resort
	Burstable bool
	// Cramped machines are too small for a daemon that their pool insists on.
	Cramped bool

	// assumed is the part of Overhead that stands in for the daemons' missing requests.
	assumed []int64
	// ports are those that its daemons take.
	ports []model.Port
	// claimants are those of its daemons that claim devices.
	claimants []*fit.Class
	// reserving are those of its daemons that reserve cores.
	reserving []*fit.Class
}

// ProfileSet has a byte for each profile of a catalog: 1 if it is in the set. Being a string, it can be a map key.
type ProfileSet string

// Has reports whether a profile is in the set.
func (set ProfileSet) Has(p *Profile) bool { return set[p.Index] == 1 }

// InAll reports whether the profile is in each of some sets.
func (p *Profile) InAll(sets []ProfileSet) bool {
	return !slices.ContainsFunc(sets, func(set ProfileSet) bool { return !set.Has(p) })
}

// Profiles are all those of a catalog, by Index.
type Profiles []*Profile

// Where returns the set of the profiles that pass a test.
func (all Profiles) Where(keep func(*Profile) bool) ProfileSet {
	kept := make([]byte, len(all))
	for i, pr := range all {
		if keep(pr) {
			kept[i] = 1
		}
	}
	return ProfileSet(kept)
}

// Narrow keeps the profiles of a set that pass a test.
func (all Profiles) Narrow(set ProfileSet, keep func(*Profile) bool) ProfileSet {
	return all.Where(func(pr *Profile) bool { return set.Has(pr) && keep(pr) })
}

// Partition splits a set into the sets of profiles to which appendKey gives the same key.
func (all Profiles) Partition(set ProfileSet, appendKey func([]byte, *Profile) []byte) []ProfileSet {
	var parts [][]byte
	var key []byte
	index := map[string]int{}
	for _, pr := range all {
		if !set.Has(pr) {
			continue
		}
		key = appendKey(key[:0], pr)
		at, ok := index[string(key)]
		if !ok {
			at = len(parts)
			index[string(key)] = at
			parts = append(parts, make([]byte, len(all)))
		}
		parts[at][pr.Index] = 1
	}
	sets := make([]ProfileSet, len(parts))
	for i, part := range parts {
		sets[i] = ProfileSet(part)
	}
	return sets
}

// AppendDomains spells a machine's values for some label keys, and which of its labels are uncertain.
func AppendDomains(key []byte, m *model.Machine, labels []string) []byte {
	for _, label := range labels {
		if value, ok := m.Labels[label]; ok {
			key = append(append(key, 1), value...)
		}
		key = append(key, 0)
	}
	for _, label := range m.Uncertain {
		key = append(append(key, label...), 2)
	}
	return key
}
