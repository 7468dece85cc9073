package pace

import "time"

// Growth says when waiting work is to be planned. Any part of the engine may give it a reason, and package grow acts on it.
type Growth struct {
	// Gate is busy while a plan is being made.
	Gate Gate

	batchIdle, batchMax time.Duration
	// first and last are when work arrived that no plan has seen. first is zero if there is none.
	first, last time.Time
	// urgent asks for a plan now, and again for one at that time.
	urgent bool
	again  time.Time
	// wanted says that there may be something to buy though no pod waits.
	wanted bool
	// losses counts machines that will not come after all, and replanned those that a finished plan knew of.
	losses, replanned int
}

// NewGrowth starts with one loss: a new leader does not know which machines its predecessor meant to buy.
func NewGrowth(timers Timers) *Growth {
	return &Growth{batchIdle: timers.BatchIdle, batchMax: timers.BatchMax, losses: 1}
}

// Arrived notes new waiting work, which opens a batch or prolongs the open one.
func (g *Growth) Arrived(now time.Time) {
	g.last = now
	if g.first.IsZero() {
		g.first = now
	}
}

// BatchCloses is when the work that has arrived is to be planned, or zero if there is none.
func (g *Growth) BatchCloses() time.Time {
	if g.first.IsZero() {
		return time.Time{}
	}
	return Earliest(g.last.Add(g.batchIdle), g.first.Add(g.batchMax))
}

// PlanNow asks for a plan at once.
func (g *Growth) PlanNow() { g.urgent = true }

// PlanSoon asks for a plan at once, unless an open batch will bring one anyway.
func (g *Growth) PlanSoon() {
	if g.first.IsZero() {
		g.urgent = true
	}
}

// PlanBy asks for a plan no later than a time.
func (g *Growth) PlanBy(at time.Time) { g.again = Earliest(g.again, at) }

// Want makes the next plan worth making even if no pod waits: a floor or headroom may need machines.
func (g *Growth) Want() { g.wanted = true }

// Lost notes that a machine on which work was counting will not serve it, and asks for a plan at once.
func (g *Growth) Lost() {
	g.losses++
	g.urgent = true
}

// Due reports whether a plan is to begin.
func (g *Growth) Due(now time.Time) bool {
	at := Earliest(g.BatchCloses(), g.again)
	asked := g.urgent || !at.IsZero() && !now.Before(at)
	return asked && g.Gate.Open(now)
}

// Round is what was known when a plan began.
type Round struct {
	// Wanted says that Want had been called since the round before.
	Wanted bool
	losses int
}

// Begin clears every request for a plan.
func (g *Growth) Begin() Round {
	round := Round{Wanted: g.wanted, losses: g.losses}
	g.wanted = false
	g.urgent = false
	g.again = time.Time{}
	g.first = time.Time{}
	return round
}

// Done notes that a round's plan has been carried out, and so has made up for the losses before it.
func (g *Growth) Done(round Round) { g.replanned = round.losses }

// Planned reports whether any round is done.
func (g *Growth) Planned() bool { return g.replanned > 0 }

// CaughtUp reports whether every loss has been made up for.
func (g *Growth) CaughtUp() bool { return g.replanned == g.losses }
