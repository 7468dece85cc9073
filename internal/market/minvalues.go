package market

import (
	"cmp"
	"slices"

	"github.com/neap/neap/internal/model"
)

// minValues has, by label, how many values each launch of the pool is to let the cloud choose among.
func (p *pool) minValues() map[string]int {
	var least map[string]int
	for _, r := range p.Spec.Requirements {
		// All of a launch's choices have the same value of a label that the pool sets, and a group has no choices.
		_, fixed := p.Spec.Labels[r.Key]
		if r.MinValues > 1 && !fixed && !slices.Contains(p.own, r.Key) && len(p.groups) == 0 {
			key := model.StandardKey(r.Key)
			least = merged(least, map[string]int{key: max(least[key], int(r.MinValues))})
		}
	}
	return least
}

// markInflexible marks the offerings that too few others could stand in for, were they full. Those are the largest.
func markInflexible(offerings []*model.Offering, least map[string]int) {
	if len(least) == 0 {
		return
	}
	// With the largest first, most searches end at once.
	bySize := slices.SortedStableFunc(slices.Values(offerings), func(a, b *model.Offering) int {
		bulk := func(o *model.Offering) int64 {
			return model.Bulk(o.Allocatable[model.CPU], o.Allocatable[model.Memory])
		}
		return cmp.Compare(bulk(b), bulk(a))
	})
	verdicts := map[model.Key]bool{}
	for _, o := range offerings {
		kind := model.Key{InstanceType: o.InstanceType, CapacityType: o.CapacityType}
		if _, known := verdicts[kind]; !known {
			verdicts[kind] = o.CapacityType != model.Reserved && !hasStandIns(o, bySize, least)
		}
		o.Inflexible = verdicts[kind]
	}
}

func hasStandIns(o *model.Offering, others []*model.Offering, least map[string]int) bool {
	_, acrossArchs := least[model.LabelArch]
	variety := model.NewVariety(least)
	for _, other := range others {
		alike := other.CapacityType == o.CapacityType && other.Resort <= o.Resort && other.Burstable == o.Burstable
		if alike && (acrossArchs || other.Labels[model.LabelArch] == o.Labels[model.LabelArch]) && covers(other, o) {
			variety.Add(other.Labels)
		}
		if variety.Met() {
			return true
		}
	}
	return false
}

// covers reports whether a machine has about as much as another. Types of one size differ by a little in their memory.
func covers(a, b *model.Offering) bool {
	const about = 0.9
	return !slices.ContainsFunc([]model.Resource{model.CPU, model.Memory, model.GPU}, func(name model.Resource) bool {
		return float64(a.Allocatable[name]) < about*float64(b.Allocatable[name])
	})
}
