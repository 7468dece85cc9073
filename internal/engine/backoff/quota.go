package backoff

import (
	"cmp"
	"time"

	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/model"
)

// dearer is by how much a machine may cost more than one that a quota has refused, in all and for its size, and be tried in its place.
const dearer = 1.25

const raiseQuota = "raise the quota of the cloud account"

// quotaKind is the machines that could stand in for each other. A quota of GPUs never holds up plain work, nor the other way round.
type quotaKind struct {
	capacityType model.CapacityType
	resort       model.Resort
}

// quota is what refusals have shown of the account's quotas for one kind of machine. It holds for every pool and zone.
type quota struct {
	since, until time.Time
	refusal      string
	// smallest is, by the name of a quota, the size of the smallest machine that it has refused. A smaller one may still fit.
	smallest map[string]int64
	// price and pricePerSize are the highest among the machines that were planned before any refusal was known. Later
	// refusals leave them as they are, or each stand-in would make way for a dearer one.
	price, pricePerSize float64
}

// ExceedQuota takes in that a quota has refused a planned offering and some alternatives, which were asked for at began.
func (b *Backoffs) ExceedQuota(planned *model.Offering, alternatives []*model.Offering, began time.Time, refusal string) {
	now := b.turn.Now
	kind := quotaKind{planned.CapacityType, planned.Resort}
	q := b.quotas[kind]
	if q == nil || !now.Before(q.until) {
		q = &quota{since: now, until: now.Add(b.turn.Timers.Avoid), refusal: refusal, smallest: map[string]int64{}}
		b.quotas[kind] = q
	}
	if !began.After(q.since) {
		q.price = max(q.price, planned.Price)
		q.pricePerSize = max(q.pricePerSize, planned.Price/float64(sizeOf(planned)))
	}
	for _, o := range append([]*model.Offering{planned}, alternatives...) {
		name := b.QuotaOf(o.InstanceType)
		q.smallest[name] = min(sizeOf(o), cmp.Or(q.smallest[name], sizeOf(o)))
	}
}

// Quota says why a quota stands against a single machine now, or returns nil. A group is backed off by itself, as its operator chose it.
func (b *Backoffs) Quota(o *model.Offering) *model.Blocker {
	q := b.quotaOn(o)
	if q == nil {
		return nil
	}
	var detail string
	switch smallest, refused := q.smallest[b.QuotaOf(o.InstanceType)]; {
	case refused && sizeOf(o) >= smallest:
		detail = "counts against a quota that is used up"
	case o.Resort != model.Ordinary && o.Price > dearer*q.price || o.Price/float64(sizeOf(o)) > dearer*q.pricePerSize:
		detail = "costs far more than the machines that a quota has refused"
	default:
		return nil
	}
	return &model.Blocker{
		Reason: model.BackedOff, Object: Object(o.Key()),
		Detail: detail + ": " + q.refusal + "; not tried again before " + pace.TimeOfDay(q.until),
		Remedy: raiseQuota,
	}
}

// Oversized reports whether an ordinary machine costs far more than those that a quota has refused, if only for its size.
// It must not stand in for them, and yet may be bought for a pod that none of them would hold.
func (b *Backoffs) Oversized(o *model.Offering) bool {
	q := b.quotaOn(o)
	return q != nil && o.Resort == model.Ordinary && o.Price > dearer*q.price
}

// quotaOn returns the refusals in force for a machine's kind, or nil.
func (b *Backoffs) quotaOn(o *model.Offering) *quota {
	if len(b.quotas) == 0 || o.Group != "" {
		return nil
	}
	if q := b.quotas[quotaKind{o.CapacityType, o.Resort}]; q != nil && b.turn.Now.Before(q.until) {
		return q
	}
	return nil
}

// sizeOf is in processor time, which is what quotas count.
func sizeOf(o *model.Offering) int64 {
	return cmp.Or(o.Allocatable[model.CPU], o.Allocatable[model.MHz], 1)
}
