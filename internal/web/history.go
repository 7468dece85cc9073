package web

import (
	"time"

	"github.com/neap/neap/internal/engine"
)

const (
	maxPoints = 480
	// maxStep makes a full chart span a day.
	maxStep = 24 * time.Hour / maxPoints
)

type point struct {
	At    time.Time `json:"at"`
	Cost  float64   `json:"cost"`
	Bound float64   `json:"bound"`
}

// history is the chart of cost. It grows coarser as it grows longer, and after a day it slides.
type history struct {
	points []point
	step   time.Duration
}

func (h *history) add(status *engine.Status) {
	if n := len(h.points); status.Plan == nil || n > 0 && status.At.Sub(h.points[n-1].At) <= h.step {
		return
	}
	bill, _ := billOf(status.Nodes)
	h.points = append(h.points, point{status.At, bill, status.LowerBound})
	switch {
	case len(h.points) <= maxPoints:
	case h.step >= maxStep:
		h.points = h.points[1:]
	default:
		h.step = min(maxStep, 2*status.At.Sub(h.points[0].At)/maxPoints)
		var thinned []point
		for i := 0; i < len(h.points); i += 2 {
			thinned = append(thinned, h.points[i])
		}
		h.points = thinned
	}
}
