package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// barred returns why nothing may be bought for a pod, whatever is on offer, or nil.
func barred(pod *model.Pod) *model.Blocker {
	if pod.Refused != nil || pod.Shape.Unmodelled == "" {
		return pod.Refused
	}
	return &model.Blocker{
		Reason: model.NotModelled, Object: "pod/" + pod.Name,
		Detail: "uses " + pod.Shape.Unmodelled + ", which Neap cannot reason about",
		Remedy: "provide its nodes through a pool of fixed size",
	}
}

func (p *planner) tooLowly(shape *model.Shape) model.Blocker {
	cutoff := p.snap.Settings.ExpendableBelow
	return model.Blocker{
		Reason: model.Expendable,
		Detail: fmt.Sprintf("there is no spare room, and its priority of %d is too low to buy any", shape.Priority),
		Remedy: fmt.Sprintf("give it a priority of at least %d", cutoff),
	}
}

func (p *planner) refuse(pod *model.Pod, why model.Blocker) {
	p.plan.Unschedulable = append(p.plan.Unschedulable,
		model.Unschedulable{Pod: pod.Name, Reason: why.Reason, Detail: why.Detail, Remedy: why.Remedy})
}

func (p *planner) report(s shortfall) {
	if s.gang != "" {
		p.refuseGang(s.unit, s.causes)
		return
	}
	for _, pod := range s.pods {
		if cause, ok := s.causes[pod]; ok {
			p.refuse(pod, cause)
		}
	}
}

// refuseGang reports all the pods of a gang, given why some of them cannot run.
func (p *planner) refuseGang(u *unit, causes map[*model.Pod]model.Blocker) {
	first := u.pods[slices.IndexFunc(u.pods, func(pod *model.Pod) bool { _, ok := causes[pod]; return ok })]
	whole := model.Blocker{
		Reason: model.GangIncomplete, Remedy: causes[first].Remedy,
		Detail: fmt.Sprintf("%d of the %s of gang %s cannot run: %s", len(causes), model.Counted(len(u.pods), "pod"), u.gang, causes[first].Detail),
	}
	for _, pod := range u.pods {
		if own := barred(pod); own != nil {
			p.refuse(pod, *own)
		} else {
			p.refuse(pod, whole)
		}
	}
	if slices.ContainsFunc(p.snap.Requests, func(r model.CapacityRequest) bool { return r.Name == u.gang && !r.Booked && !r.CheckOnly }) {
		p.plan.Requests = append(p.plan.Requests, model.RequestAnswer{Request: u.gang, Detail: whole.Detail})
	}
}

// explain says why each of the pods has no node, as things stand.
func (p *planner) explain(pods []*model.Pod) map[*model.Pod]model.Blocker {
	causes := make(map[*model.Pod]model.Blocker, len(pods))
	for _, b := range p.batches(pods) {
		cause := p.nearestMiss(b.class).Blocker
		if p.squeezesIn(b.class) {
			cause.Detail += "; the machines are full only by the stand-ins for missing requests, so the scheduler may still start it on one"
		}
		for _, pod := range b.pods {
			causes[pod] = cause
		}
	}
	return causes
}

// squeezesIn reports whether nothing but stand-ins for missing requests keeps the class off some machine that is not up yet.
func (p *planner) squeezesIn(c *fit.Class) bool {
	return slices.ContainsFunc(p.state.Nodes(), func(n *fit.Node) bool { return p.state.LacksOnlyStandIns(c, n) })
}

// hurdle is how far a pool's best offering got. The further, the more useful it is to report.
type hurdle int

const (
	noOfferings hurdle = iota
	wrongTaints
	wrongLabels
	tooSmall
	notAgreed
	wrongNeighbours
	notOnSale
	beyondLimits
	cleared
)

type miss struct {
	model.Blocker
	hurdle hurdle
}

// limited reports whether the class could have a machine, but for a limit.
func (p *planner) limited(c *fit.Class) bool { return p.nearestMiss(c).hurdle >= wrongNeighbours }

func (p *planner) nearestMiss(c *fit.Class) miss {
	nearest := miss{Blocker: model.Blocker{Reason: model.NoOfferingFits, Detail: "there is no pool to buy from", Remedy: "create a NodePool"}, hurdle: -1}
	for _, pool := range p.snap.Pools {
		m := p.missIn(pool, c)
		if len(p.snap.Pools) > 1 && m.hurdle > noOfferings && m.hurdle < notOnSale {
			m.Detail += " (pool " + pool.Name + ")"
		}
		if m.hurdle > nearest.hurdle {
			nearest = m
		}
	}
	return nearest
}

// ruleOut says, for each pool that cannot take one more pod like this as things stand, why not.
func (p *planner) ruleOut(pod *model.Pod) []model.Blocker {
	var blockers []model.Blocker
	for _, pool := range p.snap.Pools {
		if m := p.missIn(pool, p.state.ClassOf(pod)); m.hurdle != cleared {
			blockers = append(blockers, m.Blocker)
		}
	}
	return blockers
}

// missIn says how far a pool gets with a pod. Where the machines that the pod has agreed to cannot be
// had, and others could, it says that too: to agree is often the easier remedy.
func (p *planner) missIn(pool *model.Pool, c *fit.Class) miss {
	agreed := func(pr *profile) bool { return p.state.Withheld(c.Consent, pr.Machine) == "" }
	m, _ := p.siftOffers(pool, c, agreed)
	if m.hurdle < notAgreed || m.hurdle == cleared || !pool.ArchOnRequest && !pool.SpotOnRequest {
		return m
	}
	o := p.withLeastConsent(pool, c)
	if o == nil {
		return m
	}
	machines, remedy := p.unagreed(c, o)
	if m.hurdle == notAgreed {
		m.Detail = "only " + machines + " machines would do, and it has not asked for those"
		m.Remedy = remedy
		return m
	}
	m.Detail += "; " + machines + " machines would do, but it has not asked for those"
	if m.Remedy != "" {
		remedy = m.Remedy + "; or " + remedy
	}
	m.Remedy = remedy
	return m
}

// withLeastConsent returns an offer that the class could have by agreeing to one more risk or, failing that, to both.
func (p *planner) withLeastConsent(pool *model.Pool, c *fit.Class) *offer {
	for risks := 1; risks <= 2; risks++ {
		m, o := p.siftOffers(pool, c, func(pr *profile) bool { return len(p.withheldKeys(c, pr.Machine)) == risks })
		if m.hurdle == cleared {
			return o
		}
	}
	return nil
}

// withheldKeys lists the labels of a machine that the class would have to agree to.
func (p *planner) withheldKeys(c *fit.Class, m *model.Machine) (keys []string) {
	if p.state.Withheld(c.Consent, m) == model.LabelArch {
		keys = append(keys, model.LabelArch)
	}
	if p.state.Withheld(c.Consent, &model.Machine{Pool: m.Pool, CapacityType: m.CapacityType}) != "" {
		keys = append(keys, model.LabelCapacityType)
	}
	return keys
}

// unagreed says what kind of machine an offer is that the class has not agreed to, and how to agree.
func (p *planner) unagreed(c *fit.Class, o *offer) (machines, remedy string) {
	keys := p.withheldKeys(c, &o.Machine)
	var kinds []string
	if slices.Contains(keys, model.LabelArch) {
		kinds = append(kinds, cmp.Or(o.Labels[model.LabelArch], "mixed-architecture"))
	}
	if slices.Contains(keys, model.LabelCapacityType) {
		kinds = append(kinds, string(o.CapacityType))
	}
	return strings.Join(kinds, " "), "name " + strings.Join(keys, " and ") + " in the pool's requirements, or in the pod"
}

// siftOffers passes a pool's offers through one hurdle after another, and describes the one that stops the
// last of them. If some clear them all, it returns the cheapest. agreed stands for the pod's consent.
func (p *planner) siftOffers(pool *model.Pool, c *fit.Class, agreed func(*profile) bool) (miss, *offer) {
	sh := p.shop()
	shape := c.Shape
	unfit := func(h hurdle, detail, remedy string) (miss, *offer) {
		return miss{model.Blocker{Reason: model.NoOfferingFits, Object: "nodepool/" + pool.Name, Detail: detail, Remedy: remedy}, h}, nil
	}
	offers := sh.offers
	sift := func(keep func(*offer) bool) bool {
		var kept []*offer
		for _, o := range offers {
			if keep(o) {
				kept = append(kept, o)
			}
		}
		if len(kept) > 0 {
			offers = kept
		}
		return len(kept) > 0
	}
	byProfile := func(keep func(*profile) bool) bool {
		a := sh.narrow("", func(pr *profile) bool { return pr.Pool == pool.Name && keep(pr) })
		return sift(func(o *offer) bool { return a.has(o.profile) })
	}
	if !byProfile(func(*profile) bool { return true }) {
		return unfit(noOfferings, "pool "+pool.Name+" has no offerings", "widen the pool's requirements, or check its node class and groups")
	}
	if !byProfile(func(pr *profile) bool { return fit.Untolerated(shape, pr.Machine) == nil }) {
		key := fit.Untolerated(shape, &offers[0].Machine).Key
		return unfit(wrongTaints, "does not tolerate the taint "+key, "tolerate the taint, or add a pool without it")
	}
	for _, rule := range shape.NodeRules {
		alone := &model.Shape{NodeRules: []model.NodeRule{rule}}
		if !byProfile(func(pr *profile) bool { return fit.BrokenRule(alone, pr.Machine) == nil }) {
			return unfit(wrongLabels, "no offering matches its "+rule.Source+spellRule(rule), "change the rule, or allow such machines in a pool")
		}
	}
	if !sift(func(o *offer) bool { return o.holdsAlone(c) }) {
		return unfit(tooSmall, sh.shortOf(sh.size(c), offers), "lower its requests, or allow larger machines in a pool")
	}
	if !byProfile(agreed) {
		machines, remedy := p.unagreed(c, offers[0])
		return unfit(notAgreed, "only "+machines+" machines would do, and it has not asked for those", remedy)
	}
	if !byProfile(func(pr *profile) bool { return !pr.burstable || c.Consent.NamesTypes() }) {
		return unfit(notAgreed, "only burstable machines would do", "name their type or family in the pool's requirements, or in the pod")
	}
	if !byProfile(func(pr *profile) bool { return pr.resort == model.Ordinary || sh.reachOf(c).own.has(pr) }) {
		return unfit(notAgreed, "only machines with accelerators, or bare metal, would do, and it needs neither", "select them in the pod, or set placement.specialTypes to Compete")
	}
	var refusal fit.Refusal
	verdicts := map[*profile]bool{}
	if !sift(func(o *offer) bool {
		if _, ok := verdicts[o.profile]; !ok {
			refusal = p.probeMachine(c, p.asAgreed(c, &o.Machine))
			verdicts[o.profile] = refusal.OK()
		}
		return verdicts[o.profile]
	}) {
		return unfit(wrongNeighbours, "a new node "+refusal.String(), remedyFor(refusal))
	}
	if !sift(func(o *offer) bool { return o.Avoid == nil }) {
		return miss{*offers[0].Avoid, notOnSale}, nil
	}
	if !sift(func(o *offer) bool { return sh.overdrawn(o) < 0 }) {
		return miss{sh.blockers[sh.overdrawn(offers[0])](), beyondLimits}, nil
	}
	mayBuy := sift(func(o *offer) bool { return sh.mayBuy(o) && !o.allOrNone() })
	return sh.lastHurdle(offers[0], mayBuy), offers[0]
}

func remedyFor(refusal fit.Refusal) string {
	switch refusal.Rule {
	case fit.SoftRule:
		return "relax that rule, or set placement.softRules to Ignore or disruption.terminationGracePeriod in the pool"
	case fit.Gathering:
		return "allow more zones, or set placement.gathering to Allow in the pool"
	default:
		return "relax that rule, or allow more zones or labels in a pool"
	}
}

// lastHurdle describes what keeps an offer from being bought that is within every budget.
func (sh *shop) lastHurdle(o *offer, othersMay bool) miss {
	limit := func(h hurdle, detail, remedy string) miss {
		return miss{limitReached("nodepool/"+o.Pool, detail, remedy)(), h}
	}
	switch {
	case othersMay:
		return limit(cleared, "limits leave no room for it beside the other waiting work", "raise the limits")
	case o.allOrNone():
		return limit(beyondLimits, fmt.Sprintf("group %s starts with all its %s or none, and limits do not allow them all", o.Group, model.Counted(o.group.Max, "node")), "raise the limits")
	case !sh.withinLimits(o):
		return limit(beyondLimits, "pool "+o.Pool+" may create no more groups", "raise the pool's cap on new groups")
	case o.belowOnDemandFloor():
		return limit(beyondLimits, "pool "+o.Pool+" is below its on-demand floor, and only spot would do", "lower the floor, or let the pod run on on-demand machines")
	default:
		return limit(beyondLimits, "a machine for it would open a domain that other waiting pods must then spread over", "wait until those pods run")
	}
}

// asAgreed returns the machine without what the class has not agreed to, so that a probe can find what else stands in the way.
func (p *planner) asAgreed(c *fit.Class, m *model.Machine) *model.Machine {
	if p.state.Withheld(c.Consent, m) == "" {
		return m
	}
	plain := *m
	plain.CapacityType = model.OnDemand
	plain.Labels = maps.Clone(m.Labels)
	delete(plain.Labels, model.LabelArch)
	plain.Uncertain = slices.DeleteFunc(slices.Clone(m.Uncertain), func(key string) bool { return key == model.LabelArch })
	return &plain
}

// probe checks a pod against a new machine.
func (p *planner) probe(c *fit.Class, o *offer) fit.Refusal { return p.probeMachine(c, &o.Machine) }

func (p *planner) probeMachine(c *fit.Class, m *model.Machine) (refusal fit.Refusal) {
	p.state.Try(func() bool {
		refusal = p.state.Check(c, p.state.AddNode("", m))
		return false
	})
	return refusal
}

// shortOf says what the offers are too small in.
func (sh *shop) shortOf(size []int64, offers []*offer) string {
	var needs []string
	for dim, amount := range size {
		name := sh.state.Resources()[dim]
		largest := slices.MaxFunc(offers, func(a, b *offer) int { return int(min(max(a.room[dim]-b.room[dim], -1), 1)) })
		switch room := largest.room[dim]; {
		case amount > 0 && room <= 0 && largest.profile.overhead[dim] == 0:
			return fmt.Sprintf("needs %s; no offering has any", name.Format(amount))
		case amount > 0 && amount > room && largest.profile.overhead[dim] > 0:
			return fmt.Sprintf("needs %s; the largest has %s left beside its daemons", name.Format(amount), name.Format(max(room, 0)))
		case amount > 0 && amount > room:
			return fmt.Sprintf("needs %s; the largest has %s", name.Format(amount), name.Format(room))
		case amount > 0 && dim != fit.Slots:
			needs = append(needs, name.Format(amount))
		}
	}
	return "needs " + strings.Join(needs, " and ") + "; no offering has all of that"
}

func spellRule(rule model.NodeRule) string {
	var terms []string
	for _, term := range rule.Terms {
		var parts []string
		for _, r := range term {
			parts = append(parts, r.String())
		}
		terms = append(terms, strings.Join(parts, " and "))
	}
	if len(terms) == 0 {
		return ""
	}
	return " (" + strings.Join(terms, ", or ") + ")"
}
