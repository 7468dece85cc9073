package grow

import (
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/buy"
	"github.com/neap/neap/internal/plan/draft"
)

// A job is not evicted to save money, so a machine is paid for until the last of its jobs has ended.

// apartPremium is how much more machines may cost, so that services and jobs get different ones.
const apartPremium = 0.1

// endsAlone reports whether a pod will end at a time of its own. Those of a gang end together.
func endsAlone(shape *model.Shape) bool { return shape.Finite() && shape.Gang == "" }

// buyByLifetime buys for services before it buys for jobs, unless that costs much more than buying for both at once.
// No service then keeps a machine that was sized for jobs. It returns the pods that are left.
func (g *Grower) buyByLifetime(pods []*model.Pod) []*model.Pod {
	t := buy.Terms{UseRoom: true}
	var services, jobs []*model.Pod
	for _, pod := range pods {
		if endsAlone(pod.Shape) {
			jobs = append(jobs, pod)
		} else {
			services = append(services, pod)
		}
	}
	if len(services) > 0 && len(jobs) > 0 {
		var together float64
		g.state.WhatIf(func() {
			bought, _ := g.buyer.ForPods(pods, t)
			together = draft.Price(bought)
		})
		apart := g.state.Try(func() bool {
			first, leftOfFirst := g.buyer.ForPods(services, t)
			second, leftOfSecond := g.buyer.ForPods(jobs, t)
			return len(leftOfFirst)+len(leftOfSecond) == 0 && draft.Price(first)+draft.Price(second) <= together*(1+apartPremium)
		})
		if apart {
			return nil
		}
	}
	_, left := g.buyer.ForPods(pods, t)
	return left
}
