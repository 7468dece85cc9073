package verify

import (
	"slices"

	"github.com/neap/neap/internal/model"
)

// checkCramped lets a launch leave a daemon pending only for want of a better machine, and never to save money.
func (c *hostCheck) checkCramped(h *host) {
	if !c.loads.cramped(h.Machine) {
		return
	}
	mayNeedIt := func(b batch) bool { return !c.surelyHasBetter(h, b.pod) }
	// Pods only fill up a machine that is bought for headroom or a floor.
	forPods := h.launch.Reason != model.ForHeadroom && h.launch.Reason != model.BelowFloor
	needless := forPods && len(h.arriving) > 0 && !slices.ContainsFunc(h.arriving, mayNeedIt)
	if needless || h.launch.Reason.SavesMoney() {
		c.fail(Resources, c.blameHost(h), "launch %s is too small for its daemons, and need not be", h.name)
	}
}

// surelyHasBetter reports whether some offering holds a pod of a launch and all its daemons, and nothing could have kept it from being bought.
func (c *hostCheck) surelyHasBetter(h *host, pod *model.Pod) bool {
	alone := []batch{{pod, 1}}
	repels := func(d *model.Shape) bool { return len(d.AntiAffinity) > 0 }
	if len(topologyKeys(alone)) > 0 || slices.ContainsFunc(c.s.Daemons, repels) || c.avoidsDaemons(pod.Shape, h.launch.Move > 0) {
		return false
	}
	// A pod that moves is held to its soft rules too.
	if h.launch.Move > 0 && (len(pod.Shape.Preferences) > 0 || pod.Shape.MemoryLimit > 0) {
		return false
	}
	if pool := c.pools[h.Pool]; pool == nil || capsSize(pool.Limits) || capsSize(c.s.Settings.Ceiling) {
		return false
	}
	own := &load{}
	c.loads.add(own, pod.Shape, 1, nil)
	for name, amount := range pod.Shape.Shrunk {
		own.take(name, amount)
	}
	return slices.ContainsFunc(c.s.Offerings, func(o *model.Offering) bool {
		alike := o.Pool == h.Pool && o.Zone == h.Zone && o.CapacityType == h.CapacityType && o.Labels[model.LabelArch] == h.Labels[model.LabelArch]
		plentiful := o.Group == "" && o.Avoid == nil && o.Available == nil
		return alike && plentiful && o.Resort == model.Ordinary && !o.Burstable && c.loads.holdsDaemons(&o.Machine) &&
			holds(&o.Machine, c.loads.overhead(&o.Machine), own, alone) == nil && !c.mayOpenDomain(&o.Machine, h.Machine)
	})
}

// avoidsDaemons reports whether a daemon could keep a shape off any machine that is large enough to start it.
// A pod that moves is held to its soft rules too.
func (c *hostCheck) avoidsDaemons(shape *model.Shape, moves bool) bool {
	return slices.ContainsFunc(c.s.Daemons, func(d *model.Shape) bool {
		return slices.ContainsFunc(shape.AntiAffinity, func(rule model.PodRule) bool { return (moves || !rule.Soft) && c.selects(rule.Selector, d) }) ||
			slices.ContainsFunc(shape.Spreads, func(rule model.Spread) bool { return (moves || !rule.Soft) && c.selects(rule.Selector, d) }) ||
			slices.ContainsFunc(shape.DomainCaps, func(rule model.DomainCap) bool { return c.selects(rule.Selector, d) })
	})
}

// mayOpenDomain reports whether some waiting pod's spread tells one machine from another.
func (c *hostCheck) mayOpenDomain(m, other *model.Machine) bool {
	differs := func(s model.Spread) bool { return m.Labels[s.TopologyKey] != other.Labels[s.TopologyKey] }
	return slices.ContainsFunc(c.s.Pending, func(pod *model.Pod) bool { return slices.ContainsFunc(pod.Shape.Spreads, differs) })
}

// capsSize reports whether limits could allow a small machine and not a large one.
func capsSize(l model.Limits) bool { return l.HourlyCost != nil || len(l.Resources) > 0 }
