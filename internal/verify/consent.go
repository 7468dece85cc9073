package verify

import (
	"cmp"
	"slices"

	"github.com/neap/neap/internal/model"
)

// journey is a pod that the plan puts on a host, and for a running one where it comes from.
type journey struct {
	pod  *model.Pod
	from *model.Node
	// removal is set if the pod moves by choice, in a move that this plan begins.
	removal *model.Removal
}

// traveller is all that decides what a pod has agreed to.
type traveller struct {
	shape *model.Shape
	arch  string
	spot  bool
	// uprooted says that the pod moves by choice from a node whose architecture is known.
	uprooted bool
}

func (j journey) traveller() traveller {
	t := traveller{shape: j.pod.Shape, arch: model.DefaultArch}
	if j.from != nil {
		t.arch = cmp.Or(j.from.Labels[model.LabelArch], t.arch)
		t.spot = j.from.CapacityType == model.Spot
		t.uprooted = j.removal != nil && j.from.Labels[model.LabelArch] != ""
	}
	return t
}

// asks reports whether a hard rule of the shape has a requirement that passes the test. With soft, its soft rules count too.
func asks(shape *model.Shape, soft bool, test func(model.Wish) bool) bool {
	required := func(r model.Requirement) bool { return test(model.Wish{Requirement: r}) }
	for _, rule := range shape.NodeRules {
		for _, term := range rule.Terms {
			if !rule.Volume && slices.ContainsFunc(term, required) {
				return true
			}
		}
	}
	for _, rule := range shape.Spreads {
		if (soft || !rule.Soft) && required(model.Requirement{Key: rule.TopologyKey, Operator: model.Exists}) {
			return true
		}
	}
	return soft && slices.ContainsFunc(shape.Preferences, func(p model.Preference) bool {
		return slices.ContainsFunc(p.Selector, func(r model.Requirement) bool {
			return !slices.Contains(model.TypeKeys, r.Key) && test(model.Wish{Requirement: r, Against: p.Weight < 0})
		})
	})
}

func picksType(w model.Wish) bool { return w.Lists() && slices.Contains(model.TypeKeys, w.Key) }

func namesCapacity(w model.Wish) bool {
	return w.Lists() && w.Key == model.LabelGroup || w.WelcomesSpot()
}

func namesBurstable(w model.Wish) bool {
	return picksType(w) || w.Lists() && w.Key == model.LabelCategory
}

// unagreed names what a pod has not agreed to on a machine, or returns "".
func (c *check) unagreed(t traveller, m *model.Machine) string {
	pool := c.pools[m.Pool]
	if pool == nil {
		pool = &model.Pool{ArchOnRequest: true, SpotOnRequest: true, KeepsSoftRules: true}
	}
	if pool.SpotOnRequest && m.CapacityType == model.Spot && !t.spot && !asks(t.shape, pool.KeepsSoftRules, namesCapacity) {
		return "spot"
	}
	if !pool.ArchOnRequest && (!pool.KeepsArch || !t.uprooted) {
		return ""
	}
	arch := m.Labels[model.LabelArch]
	uncertain := slices.Contains(m.Uncertain, model.LabelArch)
	namesArch := func(w model.Wish) bool { return picksType(w) || w.WelcomesArch(uncertain || arch != model.DefaultArch) }
	if (arch != "" && arch != t.arch || uncertain) && !asks(t.shape, pool.KeepsSoftRules, namesArch) {
		return "the architecture " + cmp.Or(arch, "that it turns out to have")
	}
	return ""
}

// checkConsent holds purchases, and moves by choice, to what pods have agreed to. A waiting pod on a
// node that exists is the scheduler's doing.
func (c *check) checkConsent() {
	for _, h := range c.hosts {
		var travellers []traveller
		for _, j := range h.journeys {
			if t := j.traveller(); (h.launch != nil || j.removal != nil) && (len(travellers) == 0 || travellers[len(travellers)-1] != t) {
				travellers = append(travellers, t)
			}
		}
		if fault := c.unagreedBy(travellers, h.Machine); fault != "" {
			c.fail(Consent, "on %s, %s", h.name, fault)
		}
		if h.launch == nil {
			continue
		}
		for _, o := range h.alternatives {
			if fault := c.unagreedBy(travellers, &o.Machine); fault != "" {
				c.fail(Alternative, "launch %s as %s: %s", h.name, o.InstanceType, fault)
			}
		}
		c.checkResorts(h, travellers)
	}
}

func (c *check) unagreedBy(travellers []traveller, m *model.Machine) string {
	if pool := c.pools[m.Pool]; pool != nil && !pool.ArchOnRequest && !pool.KeepsArch && !pool.SpotOnRequest {
		return ""
	}
	for _, t := range travellers {
		if risk := c.unagreed(t, m); risk != "" {
			return "a pod of " + cmp.Or(t.shape.Owner, "no owner") + " has not agreed to " + risk
		}
	}
	return ""
}

// checkResorts checks that a special machine, if it is bought for pods alone, is one that some of them need.
func (c *check) checkResorts(h *host, travellers []traveller) {
	forPods := h.launch.Reason == "" || h.launch.Reason.SavesMoney()
	group := c.groups[h.Group]
	if !forPods || len(c.pools[h.Pool].Headroom) > 0 || group != nil && group.Options.ZeroOrMax {
		return
	}
	justify := func(o *model.Offering) {
		if o.Burstable && !slices.ContainsFunc(travellers, func(t traveller) bool { return asks(t.shape, false, namesBurstable) }) {
			c.fail(Resort, "launch %s may be a burstable %s, which nothing names", h.name, o.InstanceType)
		}
		if o.Resort != model.Ordinary && !slices.ContainsFunc(travellers, func(t traveller) bool { return c.firstResort(t) >= o.Resort }) {
			c.fail(Resort, "launch %s may be a %s, which none of its pods needs", h.name, o.InstanceType)
		}
	}
	justify(h.offering)
	for _, o := range h.alternatives {
		justify(o)
	}
}

// firstResort returns the lowest resort of the offerings that are sure to hold a pod.
func (c *check) firstResort(t traveller) model.Resort {
	first, ok := c.resorts[t]
	if ok {
		return first
	}
	first = model.AcceleratedMetal
	own := &load{}
	c.add(own, t.shape, 1, nil)
	own.assume(t.shape, 1)
	var tooSmall string
	for _, o := range c.s.Offerings {
		if o.Resort >= first || o.Burstable || o.InstanceType == tooSmall && o.Group == "" {
			continue
		}
		if slices.ContainsFunc(own.amounts, func(a amount) bool { return a.value > o.Allocatable.Supply(a.name) }) {
			tooSmall = o.InstanceType
			continue
		}
		if c.pools[o.Pool] == nil {
			continue
		}
		resort := o.Resort
		if c.unagreed(t, &o.Machine) != "" {
			// A machine that lacks only the pod's consent still shows that the pod needs no accelerator.
			resort = model.Metal
			if o.Resort > resort || first <= resort {
				continue
			}
		}
		if c.holdsWithStandIns(&o.Machine, own, t.shape) {
			first = resort
		}
	}
	c.resorts[t] = first
	return first
}

func (c *check) holdsWithStandIns(m *model.Machine, own *load, shape *model.Shape) bool {
	daemons := &load{}
	for _, d := range c.daemonsOn(m) {
		c.add(daemons, d, 1, nil)
		daemons.assume(d, 1)
	}
	return holds(m, daemons, own, []batch{{&model.Pod{Shape: shape}, 1}}) == nil
}

// assume adds the stand-ins for the requests that some pods lack.
func (l *load) assume(shape *model.Shape, count int) {
	for _, name := range []model.Resource{model.CPU, model.Memory} {
		if value := shape.Assumed[name]; value > 0 {
			l.take(name, value*int64(count))
		}
	}
}

// checkStandIns checks that a machine which is bought, or takes pods by choice, has room for the
// requests that its pods lack. A pod that has a machine to itself is judged by its requests alone.
func (c *check) checkStandIns(h *host) {
	if len(h.journeys) == 0 || h.launch == nil && !slices.ContainsFunc(h.journeys, func(j journey) bool { return j.removal != nil }) {
		return
	}
	var assumed load
	work := 0
	each := func(visit func(shape *model.Shape, count int)) {
		for _, d := range c.comingDaemons(h) {
			visit(d, 1)
		}
		if h.node != nil {
			for _, pod := range h.node.Pods {
				visit(pod.Shape, 1)
			}
		}
		for _, b := range h.arriving {
			visit(b.pod.Shape, b.count)
		}
	}
	each(func(shape *model.Shape, count int) {
		if !c.expendable(shape) {
			assumed.assume(shape, count)
		}
	})
	for _, b := range h.arriving {
		if !c.expendable(b.pod.Shape) {
			work += b.count
		}
	}
	if work < 2 && (h.node == nil || !slices.ContainsFunc(h.node.Pods, c.matters)) {
		return
	}
	for _, a := range assumed.amounts {
		used := a.value
		each(func(shape *model.Shape, count int) {
			if !c.expendable(shape) {
				used += shape.Requests[a.name] * int64(count)
			}
		})
		if has := h.Allocatable.Supply(a.name); used > has {
			c.fail(Resources, "on %s, the pods need %s of %s, with the stand-ins for missing requests", h.name, a.name.Format(used), a.name.Format(has))
		}
	}
}
