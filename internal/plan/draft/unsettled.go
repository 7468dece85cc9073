package draft

import (
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// Starting returns the pods that the plan starts, node by node.
func (d *Draft) Starting() []*fit.Resident { return d.planned(false) }

// planned returns either the placeholders or the real pods that the plan has placed.
func (d *Draft) planned(placeholders bool) (pods []*fit.Resident) {
	for _, n := range d.State.Nodes() {
		for _, r := range n.Residents {
			if r.Planned() && d.Placeholder(r.Pod) == placeholders {
				pods = append(pods, r)
			}
		}
	}
	return pods
}

// Unsettled is fit.State.Unsettled as the scheduler will find things: the pods of booked requests do not exist yet.
func (d *Draft) Unsettled(pods []*fit.Resident) (unsettled []*fit.Resident) {
	if len(pods) == 0 {
		return nil
	}
	d.State.WhatIf(func() {
		if slices.ContainsFunc(d.Snap.Requests, func(r model.CapacityRequest) bool { return r.Booked }) {
			d.Placer.Lift(d.planned(true))
		}
		unsettled = d.State.Unsettled(pods)
	})
	return unsettled
}
