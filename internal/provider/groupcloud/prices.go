package groupcloud

import (
	"context"
	"sync"
	"time"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/provider/nodegroup"
)

// PriceOf returns the hourly price of a machine, or 0 if it has none.
type PriceOf func(cloud.Choice) float64

// Given takes prices from the operator's catalog. A zone that it lacks has the highest price of the others.
func Given(types []cloud.MachineType) PriceOf {
	prices := map[cloud.Choice]float64{}
	for _, t := range types {
		for _, sale := range t.Offerings {
			anywhere := cloud.Choice{MachineType: t.Name, CapacityType: sale.CapacityType}
			prices[anywhere] = max(prices[anywhere], sale.Price)
			prices[cloud.Choice{MachineType: t.Name, Zone: sale.Zone, CapacityType: sale.CapacityType}] = sale.Price
		}
	}
	return func(choice cloud.Choice) float64 {
		if price, known := prices[choice]; known {
			return price
		}
		choice.Zone = ""
		return prices[choice]
	}
}

// Offerings returns those of a type in one zone that have a price.
func (price PriceOf) Offerings(machineType, zone string) (offerings []cloud.Offering) {
	for _, capacity := range []cloud.CapacityType{cloud.OnDemand, cloud.Spot} {
		if hourly := price(cloud.Choice{MachineType: machineType, Zone: zone, CapacityType: capacity}); hourly > 0 {
			offerings = append(offerings, cloud.Offering{Zone: zone, CapacityType: capacity, Price: hourly})
		}
	}
	return offerings
}

// priceWait is how long a listing waits for the first prices. Groups can do without them, and a network
// that drops calls to the price list must not stall those.
const priceWait = 30 * time.Second

// PriceWait gives the reads of prices one deadline in all, however many groups ask. The zero value is ready.
type PriceWait struct {
	once     sync.Once
	deadline time.Time
}

// Price gives a group's template its price, or the group a warning. read must answer from memory once it has answered at all.
func (w *PriceWait) Price(ctx context.Context, g *cloud.Group, read func(context.Context) (PriceOf, error)) {
	w.once.Do(func() { w.deadline = time.Now().Add(priceWait) })
	ctx, cancel := context.WithDeadline(ctx, w.deadline)
	defer cancel()
	price, err := read(ctx)
	if err != nil {
		nodegroup.Warn(g, "it is planned at an estimated price: %v", err)
		return
	}
	t := g.Template
	for _, zone := range t.Zones {
		t.Price = max(t.Price, price(cloud.Choice{MachineType: t.MachineType, Zone: zone, CapacityType: t.CapacityType}))
	}
}
