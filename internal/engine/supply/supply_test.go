package supply_test

import (
	"slices"
	"testing"
	"time"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud/fake"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/parttest"
	"github.com/neap/neap/internal/model"
)

func medium(b *parttest.Bed, starved bool) *model.Offering {
	offerings := b.Supply.Now(model.DefaultSettings(), starved).Offerings
	return offerings[slices.IndexFunc(offerings, func(o *model.Offering) bool { return o.Key() == parttest.Medium })]
}

func TestAMarketThatKeepsInterruptingIsOpenOnlyToStarvedWork(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	b.Backoffs.Interrupt(parttest.Medium)
	b.Expect("avoided at first, whatever the need", medium(b, true).Avoid != nil, true)
	b.Pass(b.Turn.Timers.Avoid)
	b.Backoffs.Interrupt(parttest.Medium)
	b.Pass(b.Turn.Timers.Avoid)
	b.Expect("avoided", medium(b, false).Avoid != nil, true)
	b.Expect("avoided by starved work", medium(b, true).Avoid != nil, false)
}

func TestStockIsTakenOffOnceWhetherOrNotTheCatalogKnows(t *testing.T) {
	b := parttest.New(t, parttest.Options{})
	types := fake.Default()[:2]
	types[1].Offerings[0].Available = new(5)
	b.Cloud.SetCatalog(types)
	readCatalog := func() {
		b.Pass(b.Turn.Timers.Catalog)
		b.List()
		b.Pass(time.Second)
	}
	readCatalog()
	b.Requested()
	b.Launched("n1")
	b.Expect("left", *medium(b, false).Available, 3)
	readCatalog()
	b.Expect("left by a newer catalog", *medium(b, false).Available, 3)
}

func TestAnyLeaderPledgesWhatAnAlternativeWouldAddUnderALimit(t *testing.T) {
	b := parttest.New(t, parttest.Options{Pool: "{limits: {resources: {cpu: 8}}}"})
	small := parttest.Medium
	small.InstanceType = "small"
	b.Claims.New("a", "", small, v1alpha1.Requested).Alternatives = []model.Key{parttest.Medium}
	for range 2 {
		b.Attempts.Step()
		b.StoreClaims()
		b.StoreLedger()
	}
	pledges := b.Successor().Supply.Now(model.DefaultSettings(), false).Pledges
	b.Expect("pledges", len(pledges), 1)
	b.Expect("CPUs", pledges[0].Resources[model.CPU], int64(2000))
}

type floors map[string]adapter.Floor

func (f floors) Floors() map[string]adapter.Floor { return f }

func TestAFloorAsksForAPlanAndNeverLoosensALimit(t *testing.T) {
	b := parttest.New(t, parttest.Options{Pool: "{limits: {nodes: 5}}"})
	for _, nodes := range []int{2, 3} {
		b.Supply.Floors = floors{"a": {Nodes: nodes}}
		for _, changed := range []bool{true, false} {
			b.Growth.Begin()
			b.Supply.ReadFloors()
			b.Expect("a plan", b.Growth.Due(b.Turn.Now), changed)
		}
		pool := b.Supply.Now(model.DefaultSettings(), false).Pools[0]
		b.Expect("least and most", []int{pool.MinNodes, *pool.Limits.Nodes}, []int{nodes, 5})
	}
}
