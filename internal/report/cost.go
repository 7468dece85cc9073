package report

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/neap/neap/internal/lever"
	"github.com/neap/neap/internal/model"
)

// protections says what the protected nodes cost, unless the levers are to say more.
func (p *planPage) protections() {
	stays := slices.DeleteFunc(staysOf(p.snap, p.plan), func(stay Stay) bool { return !stay.Protection })
	if len(stays) == 0 || len(p.plan.Further) > 0 {
		return
	}
	var rows [][]string
	for _, stay := range stays {
		rows = append(rows, []string{string(stay.Reason), strconv.Itoa(stay.Nodes), hourly(stay.Hourly), monthly(stay.Hourly), model.Some(stay.Objects)})
	}
	p.section("Protections keep these nodes; --levers says what lifting each would save")
	p.table([]string{"PROTECTION", ">NODES", ">PER HOUR", ">PER MONTH", "FOR"}, rows)
}

func (p *planPage) pools(bill Bill) {
	if bill.NodesBefore == 0 {
		return
	}
	var rows [][]string
	for _, pool := range bill.Pools {
		rows = append(rows, []string{
			pool.Name, fmt.Sprintf("%d → %d", pool.NodesBefore, pool.NodesAfter),
			monthly(pool.Before), monthly(pool.After), monthly(pool.Saving()), strconv.Itoa(pool.Evictions),
		})
	}
	p.section("By pool, a month")
	p.longTable([]string{"POOL", ">NODES", ">BEFORE", ">AFTER", ">SAVING", ">EVICTIONS"}, rows)
}

func (p *planPage) cost(bill Bill) {
	cost := p.plan.Cost
	row := func(name string, amount float64, note string) []string {
		return []string{name, hourly(amount), monthly(amount), note}
	}
	rows := [][]string{row("Before", cost.Before, ""), row("After", cost.After, "")}
	evictions := model.Counted(bill.Evictions, "eviction")
	switch saving := bill.Saving(); {
	case saving > 0 && bill.Others.NodesBefore > 0:
		rows = append(rows, row("Saving", saving, bill.Percent()+" of the cost with the other nodes, for "+evictions))
	case saving > 0:
		rows = append(rows, row("Saving", saving, bill.Percent()+", for "+evictions))
	case saving < 0 && bill.Evictions > 0:
		rows = append(rows, row("Increase", -saving, "with "+evictions))
	case saving < 0 && cost.Before > 0:
		rows = append(rows, row("Increase", -saving, ""))
	}
	if cost.LowerBound > 0 {
		rows = append(rows, row("Lower bound", cost.LowerBound, "no fleet of these types runs this work for less"))
	}
	if others := bill.Others; others.NodesBefore > 0 {
		rows = append(rows, row("Other nodes", others.Before, "an estimate for "+model.Counted(others.NodesBefore, "node")+" that no pool owns"))
	}
	if cost.Estimated {
		p.section("Cost, at estimated prices")
	} else {
		p.section("Cost")
	}
	p.table([]string{"", ">PER HOUR", ">PER MONTH", ""}, rows)
}

func (p *planPage) levers() {
	if len(p.plan.Further) == 0 {
		return
	}
	p.section("What each further step would save by itself")
	var rows [][]string
	for _, l := range p.plan.Further {
		if l.NotOnOffer {
			rows = append(rows, []string{string(l.Lever), "?", "?", "?", lever.Title(l.Lever) + ": not weighed, as no such machine is on offer"})
			continue
		}
		rows = append(rows, []string{string(l.Lever), hourly(l.Saving), monthly(l.Saving), fmt.Sprintf("%+d", l.Evictions), lever.Title(l.Lever)})
	}
	p.table([]string{"LEVER", ">PER HOUR", ">PER MONTH", ">EVICTIONS", "STEP"}, rows)
	for _, l := range p.plan.Further {
		if l.Saving == 0 {
			continue
		}
		p.section("  %s", l.Lever)
		if len(l.Workloads) > 0 {
			p.line("    For %s", model.Some(l.Workloads))
		}
		p.line("    In %s:", l.Where)
		p.line("      %s", l.Configuration)
	}
}
