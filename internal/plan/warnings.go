package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
)

// overcommitted is how many times its memory the limits of a machine's pods may add up to without a warning.
const overcommitted = 2

// warn fills in the plan's Warnings from the state that it ends in.
func (p *planner) warn() {
	p.warnOfRelaxations()
	p.warnOfConcentration()
	if !p.snap.GrowOnly {
		p.warnOfMissingRequests()
		p.warnOfOvercommitment()
	}
	slices.SortFunc(p.plan.Warnings, func(a, b model.Warning) int {
		return cmp.Or(cmp.Compare(a.Reason, b.Reason), cmp.Compare(a.Object, b.Object), cmp.Compare(a.Detail, b.Detail))
	})
}

func (p *planner) addWarning(reason model.Reason, object, format string, args ...any) {
	p.plan.Warnings = append(p.plan.Warnings, model.Warning{Reason: reason, Object: object, Detail: fmt.Sprintf(format, args...)})
}

// warnOfRelaxations names each soft rule that placed pods go against. A pod that moves by choice is
// no worse off than it was, so it is not counted. Domains in which a machine could be bought count as empty.
func (p *planner) warnOfRelaxations() {
	type relaxation struct{ object, rule string }
	pods := map[relaxation]int{}
	p.state.Hope(true)
	defer p.state.Hope(false)
	for _, c := range p.state.Classes() {
		for _, r := range c.Residents() {
			if r.Arrival == 0 || p.state.Vouched(r) || p.placeholder(r.Pod) {
				continue
			}
			if pool := p.pools[r.Node.Pool]; pool != nil && !pool.KeepsSoftRules {
				continue
			}
			for _, rule := range p.state.Relaxed(r) {
				pods[relaxation{r.Pod.Subject(), rule}]++
			}
		}
	}
	for relaxed, count := range pods {
		p.addWarning(model.SoftRuleRelaxed, relaxed.object, "%s placed without the %s", podsAre(count), relaxed.rule)
	}
}

func podsAre(count int) string {
	if count == 1 {
		return "1 pod is"
	}
	return model.Counted(count, "pod") + " are"
}

func (p *planner) warnOfConcentration() {
	warned := map[*offer]bool{}
	for _, l := range p.launches {
		a := l.offer.account
		if l.node.Removed || warned[l.offer] || !a.concentrated(l.node.Machine) {
			continue
		}
		warned[l.offer] = true
		market, _ := l.node.Market()
		cause := "no other market could take its pods"
		if l.idle() {
			cause = "the pool's other markets have no room under it"
		}
		if g := l.offer.group; g != nil && l.idle() && (g.Min > 0 || g.Options.ZeroOrMax) {
			cause = "group " + g.Name + " must keep its size"
		}
		p.addWarning(model.SpotConcentrated, "nodepool/"+a.Name, "%s holds %.0f%% of the spot bill, over the cap of %d%%, as %s",
			spellMarket(l.node.Machine), 100*a.markets[market]/a.spotBill, a.MarketPercent, cause)
	}
}

// warnOfMissingRequests counts the pods on the pools' nodes that ask for no CPU at all, or no memory.
func (p *planner) warnOfMissingRequests() {
	pods := 0
	workloads := map[string]bool{}
	for _, c := range p.state.Classes() {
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
	p.addWarning(model.MissingRequests, "cluster",
		"%s without a request for CPU or memory (%s); each such container counts as 0.1 CPUs and 200 MiB, so the cost says little of what they need",
		podsAre(pods), example)
}

// warnOfOvercommitment names, for each pool, the worst of the machines that get pods.
func (p *planner) warnOfOvercommitment() {
	type excess struct {
		worst    *fit.Node
		ratio    float64
		machines int
	}
	pools := map[string]excess{}
	for _, n := range p.state.Nodes() {
		var limits int64
		receives := false
		for _, r := range n.Residents {
			limits += r.Class.Shape.MemoryLimit
			receives = receives || r.Arrival > 0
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
		p.addWarning(model.MemoryOvercommitted, "nodepool/"+pool,
			"memory limits add up to more than twice the memory of %s, and to %.0f times that of %s; raise the requests towards what the pods use",
			model.Counted(e.machines, "machine"), e.ratio, e.worst.Name)
	}
}
