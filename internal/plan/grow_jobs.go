package plan

import "github.com/neap/neap/internal/model"

// A job is not evicted to save money, so a machine is paid for until the last of its jobs has ended.

// apartPremium is how much more machines may cost, so that services and jobs get different ones.
const apartPremium = 0.1

// endsAlone reports whether a pod will end at a time of its own. Those of a gang end together.
func endsAlone(shape *model.Shape) bool { return shape.Finite() && shape.Gang == "" }

// buyByLifetime buys for services before it buys for jobs, unless that costs much more than buying for both at once.
// No service then keeps a machine that was sized for jobs. It returns the pods that are left.
func (p *planner) buyByLifetime(pods []*model.Pod) []*model.Pod {
	t := terms{useRoom: true}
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
		p.state.Try(func() bool {
			bought, _ := p.buy(pods, t)
			together = priceOf(bought)
			return false
		})
		if p.state.Try(func() bool {
			first, leftOfFirst := p.buy(services, t)
			second, leftOfSecond := p.buy(jobs, t)
			return len(leftOfFirst)+len(leftOfSecond) == 0 && priceOf(first)+priceOf(second) <= together*(1+apartPremium)
		}) {
			return nil
		}
	}
	_, left := p.buy(pods, t)
	return left
}

func priceOf(launches []*launch) (price float64) {
	for _, l := range launches {
		price += l.node.Price
	}
	return price
}
