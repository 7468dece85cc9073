package consolidate

import (
	"math"
	"time"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/draft"
)

const (
	// A saving is taken to last for horizon if demand is still, and for no less than shortestLife while it drifts.
	horizon, shortestLife = 20 * time.Hour, time.Hour
	// staleShare is the part of a pool's demand that must change for a saving to be undone.
	staleShare = 0.3
	// evictionTime prices an eviction: it costs as much as running the pod for this long.
	evictionTime = time.Hour
	// strainWeight is how many times that is added for a workload that has used all of its ration.
	strainWeight = 2
	// loneWeight is how many times it is added for a lone replica, whose eviction is an outage.
	loneWeight = 4
	// overlap is how long a replacement is paid for beside the nodes that it replaces.
	overlap = 5 * time.Minute
	// lull is how long room in a pool's reserve is taken to stay free.
	lull = 10 * time.Minute
)

// lifetime is how long the saving from a node's removal will last.
func (f *fleet) lifetime(c *candidate) time.Duration {
	lasts := horizon
	if drift := f.snap.History.Outlooks[c.Pool].Drift; drift > 0 {
		lasts = max(time.Duration(min(staleShare/drift, horizon.Hours())*float64(time.Hour)), shortestLife)
	}
	if life := c.pool.Disruption.ExpireAfter; life > 0 && !c.Source.Created.IsZero() {
		lasts = min(lasts, c.Source.Created.Add(life).Sub(f.snap.Now))
	}
	return max(lasts, time.Minute)
}

// evictionCost is the harm in evicting a node's pods, as a sum of money. A plain pod is taken to cost what
// pods do on average, or what these do if that is less. No weight keeps a node that is idle for the whole horizon.
func (f *fleet) evictionCost(c *candidate) float64 {
	if c.pods == 0 || c.pool.Fixed || c.Source.State == model.Unready {
		return 0
	}
	hourly := c.weight * min(f.podPrice, c.Price/float64(c.pods))
	return min(hourly*evictionTime.Hours(), c.Price*horizon.Hours())
}

// use is the part of a node's price that its work is worth, or that moving it would cost.
func (f *fleet) use(c *candidate) float64 {
	if c.Price <= 0 {
		return min(float64(c.pods), 1)
	}
	return (c.worth + f.evictionCost(c)/f.lifetime(c).Hours()) / c.Price
}

// evictionWeight weighs one eviction. Priorities and deletion costs span nine orders of magnitude, so each
// thousandfold adds the weight of one more plain pod.
func evictionWeight(pod *model.Pod) float64 {
	factor := func(value int32) float64 {
		if value == 0 {
			return 1
		}
		f := 1 + math.Log10(1+math.Abs(float64(value)))/3
		if value < 0 {
			return 1 / f
		}
		return f
	}
	return factor(pod.Shape.Priority) * factor(pod.DeletionCost)
}

// saving is by the hour.
func (m *move) saving() float64 { return m.price - draft.Price(m.bought) }

// benefit is all that the move saves while it lasts.
func (m *move) benefit() float64 {
	brief := min(m.reserved, max(m.saving(), 0))
	return (m.saving()-brief)*m.lasts.Hours() + brief*min(lull, m.lasts).Hours()
}

// cost is that of the move's evictions, and of paying for old and new machines together.
func (m *move) cost() float64 {
	return m.evictions + draft.Price(m.bought)*overlap.Hours()*float64(1+m.laterStages)
}

// gain is what the move is worth, spread over the hours that it lasts.
func (m *move) gain() float64 { return (m.benefit() - m.cost()) / m.lasts.Hours() }

// pays reports whether a move that is meant to save is worth making. Where machines have no price, fewer are better.
func (m *move) pays() bool { return len(m.bought) == 0 && m.gain() >= 0 || m.gain() > 1e-9 }
