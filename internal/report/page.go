package report

import (
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/neap/neap/internal/lever"
	"github.com/neap/neap/internal/model"
)

//go:embed page.html
var pageSource string

var htmlPage = template.Must(template.New("page").Funcs(template.FuncMap{
	"monthly": monthly, "counted": model.Counted, "some": model.Some, "abs": math.Abs,
	"yearly": func(amount float64) string { return monthly(12 * amount) },
	"change": signedChange,
	"step":   lever.Title, "risk": lever.Risk, "meaning": meaningOf, "headline": headlineOf,
	"share": func(part, whole float64) string { return fmt.Sprintf("%.1f", 100*part/max(whole, 1e-9)) },
}).Parse(pageSource))

// Page is a plan as one document to send on.
type Page struct {
	Snapshot *model.Snapshot
	Plan     *model.Plan
	Prices   Prices
	// Notes say what was assumed of the input.
	Notes   []string
	Version string
}

// caveat is the warnings of one reason.
type caveat struct {
	Reason   model.Reason
	Examples []model.Warning
	More     int
}

func caveatsOf(warnings []model.Warning) []caveat {
	const shown = 5
	var caveats []caveat
	for _, alike := range grouped(warnings, func(w model.Warning) model.Reason { return w.Reason }) {
		examples := alike[:min(len(alike), shown)]
		caveats = append(caveats, caveat{Reason: alike[0].Reason, Examples: examples, More: len(alike) - len(examples)})
	}
	return caveats
}

// WriteHTML writes a page that has no script and loads nothing.
func (p Page) WriteHTML(out io.Writer) error {
	bill := BillOf(p.Snapshot, p.Plan)
	warnings := slices.Clone(p.Plan.Warnings)
	for _, u := range p.Plan.Unschedulable {
		warnings = append(warnings, model.Warning{Reason: cannotRun, Object: "pod/" + u.Pod, Detail: u.Detail})
	}
	var worthwhile []model.Lever
	var idle, unweighed []string
	for _, l := range p.Plan.Further {
		title := lever.Title(l.Lever)
		title = strings.ToLower(title[:1]) + title[1:]
		switch {
		case l.Saving > 0:
			worthwhile = append(worthwhile, l)
		case l.NotOnOffer:
			unweighed = append(unweighed, title)
		default:
			idle = append(idle, title)
		}
	}
	for i := range bill.Pools {
		bill.Pools[i].Kinds = largestKinds(bill.Pools[i].Kinds, max(2, mostKinds/len(bill.Pools)))
	}
	whole := bill.Whole()
	return htmlPage.Execute(out, struct {
		Page
		Bill      Bill
		Overrides bool
		Whole     Change
		Bound     float64
		Unweighed string
		Widest    float64
		PriceNote string
		Levers    []model.Lever
		Idle      string
		Stays     []Stay
		Caveats   []caveat
	}{
		Page: p, Bill: bill, Whole: whole, Bound: p.Plan.Cost.LowerBound + bill.Others.After, Unweighed: strings.Join(unweighed, "; "),
		Widest: max(whole.Before, whole.After), PriceNote: p.Prices.Note(p.Plan.Cost),
		Overrides: slices.ContainsFunc(p.Plan.Remove, func(r model.Removal) bool { return len(r.Overrides) > 0 }),
		Levers:    worthwhile, Idle: strings.Join(idle, "; "), Stays: staysOf(p.Snapshot, p.Plan), Caveats: caveatsOf(warnings),
	})
}

// mostKinds is about how many rows the fleet's table has for types, over all pools.
const mostKinds = 40

// largestKinds sums up all but those that cost the most, before or after.
func largestKinds(kinds []KindChange, most int) []KindChange {
	if len(kinds) <= most+1 {
		return kinds
	}
	slices.SortStableFunc(kinds, func(a, b KindChange) int { return cmp.Compare(max(b.Before, b.After), max(a.Before, a.After)) })
	rest := KindChange{InstanceType: model.Counted(len(kinds)-most, "other type"), CapacityType: model.OnDemand}
	for _, kind := range kinds[most:] {
		rest.add(kind.Change)
	}
	return append(kinds[:most], rest)
}
