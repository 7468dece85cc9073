package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/draft"
	"github.com/neap/neap/internal/plan/supply"
)

// overcommitted is how many times its memory the limits of a machine's pods may add up to without a warning.
const overcommitted = 2

// warningsOf lists, in order, the warnings about the state in which a draft ends. Its launches must have their names.
func warningsOf(d *draft.Draft) []model.Warning {
	w := warnings{draft: d, list: append([]model.Warning{}, d.Snap.LeftOut...)}
	w.ofRelaxations()
	w.ofConcentration()
	w.ofFewValues()
	if !d.Snap.GrowOnly {
		w.ofLargeDaemons()
		w.ofWaitingDaemons()
		w.ofMissingRequests()
		w.ofOvercommitment()
	}
	if d.Snap.Destination {
		w.ofDisagreements()
		w.ofGuessedPrices()
		w.ofOtherNodes()
		w.ofMissingLabels()
		w.ofLoneNodes()
		w.ofDueNodes()
		w.ofConcentratedFleets()
	}
	slices.SortFunc(w.list, func(a, b model.Warning) int {
		return cmp.Or(cmp.Compare(a.Reason, b.Reason), cmp.Compare(a.Object, b.Object), cmp.Compare(a.Detail, b.Detail))
	})
	return w.list
}

type warnings struct {
	draft *draft.Draft
	list  []model.Warning
}

func (w *warnings) add(reason model.Reason, object, format string, args ...any) {
	w.list = append(w.list, model.Warning{Reason: reason, Object: object, Detail: fmt.Sprintf(format, args...)})
}

// ofRelaxations names each soft rule that placed pods go against. A pod that moves by choice is
// no worse off than it was, so it is not counted. Domains in which a machine could be bought count as empty.
func (w *warnings) ofRelaxations() {
	type relaxation struct{ object, rule string }
	pods := map[relaxation]int{}
	w.draft.State.Spreads.CountExpected(true)
	defer w.draft.State.Spreads.CountExpected(false)
	for _, c := range w.draft.State.Classes() {
		for _, r := range c.Residents() {
			if !r.Planned() || w.draft.State.Moves.HeldToSoftRules(r) || w.draft.Placeholder(r.Pod) {
				continue
			}
			if pool := w.draft.Pool(r.Node.Pool); pool != nil && !pool.KeepsSoftRules {
				continue
			}
			for _, rule := range r.RelaxedSoftRules() {
				pods[relaxation{r.Pod.Subject(), rule}]++
			}
		}
	}
	for relaxed, count := range pods {
		w.add(model.SoftRuleRelaxed, relaxed.object, "%s placed without the %s", podsAre(count), relaxed.rule)
	}
}

func podsAre(count int) string {
	if count == 1 {
		return "1 pod is"
	}
	return model.Counted(count, "pod") + " are"
}

func (w *warnings) ofConcentration() {
	warned := map[*supply.Offer]bool{}
	for _, l := range w.draft.LaunchesSince(0) {
		usage := l.Offer.Usage
		if warned[l.Offer] || !l.Offer.Concentrated() {
			continue
		}
		warned[l.Offer] = true
		cause := "no other market could take its pods"
		if l.Idle() {
			cause = "the pool's other markets have no room under it"
		}
		if g := l.Offer.NodeGroup; g != nil && l.Idle() && (g.Min > 0 || g.Options.ZeroOrMax) {
			cause = "group " + g.Name + " must keep its size"
		}
		w.add(model.SpotConcentrated, "nodepool/"+usage.Name, "%s holds %.0f%% of the spot bill, over the cap of %d%%, as %s",
			l.Offer.MarketName(), 100*l.Offer.MarketBill()/usage.SpotBill(), usage.MarketPercent, cause)
	}
}

// ofFewValues names the labels of which some launches have fewer values than their pool asks for. A reservation is there to be had.
func (w *warnings) ofFewValues() {
	type shortfall struct{ pool, key string }
	launches := map[shortfall]int{}
	for _, l := range w.draft.LaunchesSince(0) {
		least := l.Offer.Usage.MinValues
		if len(least) == 0 || l.Offer.CapacityType == model.Reserved {
			continue
		}
		variety := model.NewVariety(least)
		variety.Add(l.Offer.Labels)
		for _, o := range l.Alternatives {
			if o.CapacityType == l.Offer.CapacityType {
				variety.Add(o.Labels)
			}
		}
		for _, key := range variety.Short() {
			launches[shortfall{l.Node.Pool, key}]++
		}
	}
	for short, count := range launches {
		w.add(model.TooFewValues, "nodepool/"+short.pool, "for %s, the cloud can choose among fewer than %d values of %s, as no more would do",
			model.Counted(count, "machine"), w.draft.Pool(short.pool).MinValues[short.key], short.key)
	}
}

// ofMissingRequests counts the pods on the pools' nodes that ask for no CPU at all, or no memory.
func (w *warnings) ofMissingRequests() {
	pods := 0
	workloads := map[string]bool{}
	for _, c := range w.draft.State.Classes() {
		missing := func(name model.Resource) bool { return c.Shape.Assumed[name] > 0 && c.Shape.Requests[name] == 0 }
		if c.Shape.Daemon || !missing(model.CPU) && !missing(model.Memory) {
			continue
		}
		for _, r := range c.Residents() {
			if r.Node.Pool != "" && r.Pod.IsWork() {
				pods++
				workloads[r.Pod.Subject()] = true
			}
		}
	}
	if pods == 0 {
		return
	}
	example := slices.Min(slices.Collect(maps.Keys(workloads)))
	if len(workloads) > 1 {
		example += " and " + model.Counted(len(workloads)-1, "other workload")
	}
	w.add(model.MissingRequests, "cluster",
		"%s without a request for CPU or memory (%s); each such container counts as 0.1 CPUs and 200 MiB, so the cost says little of what they need",
		podsAre(pods), example)
}

// ofOvercommitment names, for each pool, the worst of the machines that get pods.
func (w *warnings) ofOvercommitment() {
	type excess struct {
		worst    *fit.Node
		ratio    float64
		machines int
	}
	pools := map[string]excess{}
	for _, n := range w.draft.State.Nodes() {
		var limits int64
		receives := false
		for _, r := range n.Residents {
			limits += r.Class.Shape.MemoryLimit
			receives = receives || r.Planned()
		}
		if !receives || limits == 0 || n.Pool == "" {
			continue
		}
		ratio := float64(limits) / float64(max(n.Allocatable[model.Memory], 1))
		if ratio <= overcommitted {
			continue
		}
		e := pools[n.Pool]
		e.machines++
		if ratio > e.ratio {
			e.worst = n
			e.ratio = ratio
		}
		pools[n.Pool] = e
	}
	for pool, e := range pools {
		w.add(model.MemoryOvercommitted, "nodepool/"+pool,
			"memory limits add up to more than twice the memory of %s, and to %.0f times that of %s; raise the requests towards what the pods use",
			model.Counted(e.machines, "machine"), e.ratio, e.worst.Name)
	}
}

// ofDisagreements names the workloads for which the plan counts on room that the scheduler has declined. A
// controller waits to see whether it still does; a plan that is made once cannot.
func (w *warnings) ofDisagreements() {
	said := map[string]string{}
	for _, n := range w.draft.State.Nodes() {
		if n.Source == nil || n.Source.State != model.Ready {
			continue
		}
		for _, r := range n.Residents {
			if r.Planned() && r.Pod.Unschedulable != "" && r.Pod.Nominated == "" {
				said[r.Pod.Subject()] = r.Pod.Unschedulable
			}
		}
	}
	for subject, words := range said {
		w.add(model.SchedulerDisagrees, subject, "has room by this plan, but the scheduler says: %s", words)
	}
}
