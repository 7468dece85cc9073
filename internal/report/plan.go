package report

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/neap/neap/internal/model"
)

// maxRows keeps the plan for a large cluster readable. Its JSON has everything.
const maxRows = 40

type planPage struct {
	page
	snap  *model.Snapshot
	plan  *model.Plan
	nodes map[string]*model.Node
	pods  map[string]*model.Pod
}

// Plan says what to buy and for whom, what goes and what stays, what cannot run, and the cost.
func Plan(s *model.Snapshot, plan *model.Plan, prices Prices) string {
	p := planPage{snap: s, plan: plan, nodes: map[string]*model.Node{}, pods: map[string]*model.Pod{}}
	for _, node := range s.Nodes {
		p.nodes[node.Name] = node
	}
	for _, pod := range s.AllPods() {
		p.pods[pod.Name] = pod
	}
	if len(plan.Launch)+len(plan.Remove) == 0 {
		p.section("Nothing to buy or remove.")
	}
	p.launches()
	p.placements()
	p.removals()
	p.kept()
	p.requests()
	p.unschedulable()
	p.warnings()
	p.protections()
	bill := BillOf(s, plan)
	p.pools(bill)
	p.cost(bill)
	p.levers()
	if note := prices.Text(plan.Cost); note != "" {
		p.WriteString("\n" + note)
	}
	return p.String()
}

func (p *planPage) longTable(headings []string, rows [][]string) {
	p.table(headings, rows[:min(len(rows), maxRows)])
	p.rest(len(rows))
}

func (p *planPage) rest(rows int) {
	if rows > maxRows {
		p.line("  and %s; -o json lists everything", model.Counted(rows-maxRows, "more row"))
	}
}

// workload names a pod's owner as namespace/name, or else the pod.
func (p *planPage) workload(name string) string {
	if pod := p.pods[name]; pod != nil && pod.Shape.Owner != "" {
		_, name, _ = strings.Cut(pod.Shape.Owner, "/")
	}
	return name
}

func (p *planPage) launches() {
	if len(p.plan.Launch) == 0 {
		return
	}
	type kind struct {
		pool   string
		key    model.Key
		labels string
	}
	groups := grouped(p.plan.Launch, func(l model.Launch) kind { return kind{l.Pool, l.Key, l.Labels.Spelled()} })
	total := func(launches []model.Launch) float64 { return float64(len(launches)) * launches[0].Price }
	slices.SortStableFunc(groups, func(a, b []model.Launch) int {
		return cmp.Or(cmp.Compare(total(b), total(a)), cmp.Compare(a[0].InstanceType, b[0].InstanceType), cmp.Compare(a[0].Zone, b[0].Zone))
	})
	var rows [][]string
	for _, launches := range groups {
		work := tally{}
		first := launches[0]
		for _, launch := range launches {
			for _, pod := range launch.Pods {
				work[p.workload(pod)]++
			}
			if len(launch.Pods) == 0 && launch.Reason != "" {
				work[string(launch.Reason)]++
			}
		}
		pool := first.Pool
		if within := cmp.Or(first.Group, first.Labels.Spelled()); within != "" {
			pool += " (" + within + ")"
		}
		rows = append(rows, []string{
			strconv.Itoa(len(launches)), first.InstanceType, cmp.Or(first.Zone, "any"), string(first.CapacityType), pool,
			hourly(total(launches)), work.String(),
		})
	}
	p.section("Buy %s", model.Counted(len(p.plan.Launch), "node"))
	p.longTable([]string{">COUNT", "TYPE", "ZONE", "CAPACITY", "POOL", ">PER HOUR", "FOR"}, rows)
}

func (p *planPage) placements() {
	if len(p.plan.Place) == 0 {
		return
	}
	var rows [][]string
	for _, placements := range grouped(p.plan.Place, func(place model.Placement) string { return place.Node }) {
		work := tally{}
		for _, place := range placements {
			work[p.workload(place.Pod)]++
		}
		rows = append(rows, []string{placements[0].Node, work.String()})
	}
	slices.SortFunc(rows, slices.Compare)
	p.section("Put %s on existing nodes", model.Counted(len(p.plan.Place), "pod"))
	p.longTable([]string{"NODE", "TAKES"}, rows)
}

func (p *planPage) describe(name string) []string {
	node := p.nodes[name]
	price := hourly(node.Price)
	if node.Pool == "" {
		price = "-"
	} else if node.Unpriced {
		price = "~" + price
	}
	return []string{name, cmp.Or(node.InstanceType, "-"), price}
}

func (p *planPage) removals() {
	if len(p.plan.Remove) == 0 {
		return
	}
	var rows [][]string
	for _, removal := range p.plan.Remove {
		work := tally{}
		for _, pod := range p.nodes[removal.Node].Pods {
			if pod.IsWork() {
				work[p.workload(pod.Name)]++
			}
		}
		rows = append(rows, append(p.describe(removal.Node), string(removal.Reason), cmp.Or(work.String(), "nothing")))
	}
	p.section("Remove %s", model.Counted(len(rows), "node"))
	p.longTable([]string{"NODE", "TYPE", ">PER HOUR", "REASON", "EVICTS"}, rows)
}

func (p *planPage) kept() {
	if len(p.plan.Keep) == 0 {
		return
	}
	p.section("Keep %s", model.Counted(len(p.plan.Keep), "node"))
	var rows [][]string
	if len(p.plan.Keep) > maxRows {
		for _, keeps := range grouped(p.plan.Keep, func(k model.Keep) model.Reason { return k.Reason }) {
			names := tally{}
			price := 0.0
			for _, keep := range keeps {
				names[keep.Node] = 1
				price += p.nodes[keep.Node].Price
			}
			rows = append(rows, []string{strconv.Itoa(len(keeps)), hourly(price), string(keeps[0].Reason), names.String()})
		}
		p.table([]string{">COUNT", ">PER HOUR", "REASON", "NODES"}, rows)
		p.line("  neap why node/NAME explains each")
		return
	}
	for _, keep := range p.plan.Keep {
		var detail string
		if len(keep.Blockers) > 0 {
			detail = keep.Blockers[0].Detail
			if object := keep.Blockers[0].Object; object != "" && object != "node/"+keep.Node {
				detail = object + ": " + detail
			}
		}
		if more := len(keep.Blockers) - 1; more > 0 {
			detail += " (and " + strconv.Itoa(more) + " more)"
		}
		rows = append(rows, append(p.describe(keep.Node), string(keep.Reason), detail))
	}
	p.table([]string{"NODE", "TYPE", ">PER HOUR", "REASON", "DETAIL"}, rows)
}

func (p *planPage) requests() {
	if len(p.plan.Requests) == 0 {
		return
	}
	var rows [][]string
	for _, answer := range p.plan.Requests {
		rows = append(rows, []string{answer.Request, map[bool]string{true: "yes", false: "no"}[answer.Met], answer.Detail})
	}
	p.section("Answer %s", model.Counted(len(rows), "provisioning request"))
	p.longTable([]string{"REQUEST", "MET", "DETAIL"}, rows)
}

func (p *planPage) unschedulable() {
	if len(p.plan.Unschedulable) == 0 {
		return
	}
	p.section("%s cannot run", model.Counted(len(p.plan.Unschedulable), "pod"))
	groups := grouped(p.plan.Unschedulable, func(u model.Unschedulable) model.Unschedulable {
		u.Pod = p.workload(u.Pod)
		return u
	})
	for _, pods := range groups[:min(len(groups), maxRows)] {
		first := pods[0]
		who := first.Pod
		if len(pods) > 1 {
			who += " and " + strconv.Itoa(len(pods)-1) + " more"
		}
		p.line("  %s: %s", who, first.Reason)
		p.line("    %s", first.Detail)
		if first.Remedy != "" {
			p.line("    What would help: %s", first.Remedy)
		}
	}
	p.rest(len(groups))
}

func (p *planPage) warnings() {
	warnings := p.plan.Warnings
	if len(warnings) == 0 {
		return
	}
	p.section("%s", model.Counted(len(warnings), "warning"))
	for _, c := range caveatsOf(warnings) {
		for _, w := range c.Examples {
			p.line("  %s: %s", w.Object, w.Reason)
			p.line("    %s", w.Detail)
		}
		if c.More > 0 {
			p.line("  and %d more with %s; -o json lists everything", c.More, c.Reason)
		}
	}
}
