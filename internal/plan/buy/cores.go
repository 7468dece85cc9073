package buy

import (
	"slices"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/pack"
)

// chargeCores tells the packer what reserved cores take of each bin. An item has one size for all bins,
// so each surcharge gets a dimension of its own: the MHz at that rate, which binds only the bins that have it.
func (q *problem) chargeCores(resources []model.Resource) {
	cores := slices.Index(resources, model.Cores)
	mhz := slices.Index(resources, model.MHz)
	if cores < 0 || mhz < 0 || !slices.ContainsFunc(q.Items, func(item pack.Item) bool { return item.Size[cores] > 0 }) {
		return
	}
	charged := []int64{0}
	for _, o := range q.offers {
		surcharge := o.CoreSurcharge()
		if slices.Contains(charged, surcharge) {
			continue
		}
		charged = append(charged, surcharge)
		for i, item := range q.Items {
			q.Items[i].Size = append(item.Size, item.Size[mhz]+surcharge*item.Size[cores])
		}
		for i, other := range q.offers {
			// On slower cores this is the most that a full bin could count.
			room := other.Room[mhz] + max(0, surcharge-other.CoreSurcharge())*max(0, other.Room[cores])
			q.Types[i].Capacity = append(slices.Clip(q.Types[i].Capacity), room)
		}
	}
}
