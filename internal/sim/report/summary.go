// Package report presents the results of simulations: as text, and as one self-contained page.
package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/sim"
)

// Report is one scenario, run under one pool configuration or under two.
type Report struct {
	Scenario string
	Duration time.Duration
	// Expects says that the scenario has expectations of its own.
	Expects bool
	Runs    []Run
}

// Run is a result, named after the pools that gave it.
type Run struct {
	Name string
	*sim.Result
}

// Row is one measure of every run. Change compares the second run with the first, if there are two.
type Row struct {
	Name   string
	Values []string
	Change string
}

// Rows returns the measures that a summary shows.
func (r Report) Rows() []Row {
	count := func(v float64) string { return strconv.Itoa(int(v)) }
	rate := func(v float64) string { return fmt.Sprintf("%.2f", v) }
	wait := func(v float64) string { return fmt.Sprintf("%.1f s", v) }
	row := func(name string, format func(float64) string, of func(*sim.Result) float64) Row {
		row := Row{Name: name}
		for _, run := range r.Runs {
			row.Values = append(row.Values, format(of(run.Result)))
		}
		if len(r.Runs) == 2 {
			row.Change = change(of(r.Runs[0].Result), of(r.Runs[1].Result), format)
		}
		return row
	}
	over := row("Bill above the bound", func(v float64) string { return fmt.Sprintf("%.1f%%", v) }, (*sim.Result).OverBoundPercent)
	if len(r.Runs) == 2 && over.Change != unchanged {
		over.Change = fmt.Sprintf("%+.1f pts", r.Runs[1].OverBoundPercent()-r.Runs[0].OverBoundPercent())
	}
	return []Row{
		row("Bill for the run", money, func(r *sim.Result) float64 { return r.Cost }),
		row("Lower bound", money, func(r *sim.Result) float64 { return r.LowerBound }),
		over,
		row("Median wait", wait, func(r *sim.Result) float64 { return r.WaitP50 }),
		row("99th-percentile wait", wait, func(r *sim.Result) float64 { return r.WaitP99 }),
		row("Most pods", count, func(r *sim.Result) float64 { return float64(r.PeakPods) }),
		row("Most nodes", count, func(r *sim.Result) float64 { return float64(r.PeakNodes) }),
		row("Machines launched", count, func(r *sim.Result) float64 { return float64(r.Launched) }),
		row("Machines removed", count, func(r *sim.Result) float64 { return float64(r.Removed) }),
		row("Evictions", count, func(r *sim.Result) float64 { return float64(r.Evictions) }),
		row("Evictions a pod-day", rate, func(r *sim.Result) float64 { return r.EvictionsPerPodDay }),
		row("The same, worst workload", rate, func(r *sim.Result) float64 { return r.WorstEvictionsPerDay }),
		row("Job pods evicted to save", count, func(r *sim.Result) float64 { return float64(r.JobEvictions) }),
		row("Outages", count, func(r *sim.Result) float64 { return float64(r.Outages) }),
		row("Pods deleted before they ran", count, func(r *sim.Result) float64 { return float64(r.NeverRan) }),
		row("Pending at the end", count, func(r *sim.Result) float64 { return float64(r.PendingAtEnd) }),
		row("Leaked", count, func(r *sim.Result) float64 { return float64(r.Leaked) }),
	}
}

func money(amount float64) string { return fmt.Sprintf("$%.2f", amount) }

const unchanged = "none"

// change is a percentage, or the difference itself where the first figure is too near nothing for one.
func change(first, second float64, format func(float64) string) string {
	switch {
	case format(first) == format(second):
		return unchanged
	case format(first) == format(0):
		return "+" + format(second)
	default:
		return fmt.Sprintf("%+.1f%%", 100*(second/first-1))
	}
}

// Comparison says in a sentence which of two runs is the cheaper, and at what harm. It is empty for one run.
func (r Report) Comparison() string {
	if len(r.Runs) != 2 {
		return ""
	}
	runs := slices.SortedStableFunc(slices.Values(r.Runs), func(a, b Run) int { return cmp.Compare(a.Cost, b.Cost) })
	cheap := runs[0]
	dear := runs[1]
	evictions := fmt.Sprintf("%s against %d", model.Counted(cheap.Evictions, "eviction"), dear.Evictions)
	if money(cheap.Cost) == money(dear.Cost) {
		return fmt.Sprintf("Both cost %s; %s makes %s.", money(cheap.Cost), cheap.Name, evictions)
	}
	sentence := fmt.Sprintf("The run with %s is cheaper by %s, or %.1f%%, with %s", cheap.Name, money(dear.Cost-cheap.Cost), 100*(1-cheap.Cost/dear.Cost), evictions)
	if unserved(cheap) > unserved(dear) {
		return sentence + ", but it runs less of the work, so the bills do not compare."
	}
	return sentence + "."
}

// unserved counts the pods that never had a node.
func unserved(run Run) int { return run.NeverRan + run.PendingAtEnd }

// Shortfalls says of each run that left work undone how much. No invariant forbids that, where a limit is the cause.
func (r Report) Shortfalls() []string {
	var lines []string
	for _, run := range r.Runs {
		if unserved(run) == 0 {
			continue
		}
		line := fmt.Sprintf("%d of %s never ran", unserved(run), model.Counted(run.Pods, "pod"))
		if len(r.Runs) > 1 {
			line = "With " + run.Name + ", " + line
		}
		lines = append(lines, line+".")
	}
	return lines
}

// Held says what held, if nothing failed.
func (r Report) Held() string {
	if r.Expects {
		return "All eight invariants and every expectation held."
	}
	return "All eight invariants held."
}

// Failures lists the invariants and the expectations that a result breaks.
func Failures(result *sim.Result) []string {
	var failures []string
	for _, violation := range result.Violations {
		failures = append(failures, violation.String())
	}
	for _, unmet := range result.Unmet {
		failures = append(failures, "Expectation: "+unmet)
	}
	return failures
}

// Failures lists those of every run, naming the run if there are several.
func (r Report) Failures() []string {
	var failures []string
	for _, run := range r.Runs {
		for _, failure := range Failures(run.Result) {
			if len(r.Runs) > 1 {
				failure = run.Name + ": " + failure
			}
			failures = append(failures, failure)
		}
	}
	return failures
}

// Subtitle says what was run.
func (r Report) Subtitle() string {
	first := r.Runs[0]
	return fmt.Sprintf("%s simulated, seed %d, %s", Span(r.Duration), first.Seed, model.Counted(len(first.Faults), "fault"))
}

// Span spells a length of time without its zero parts: 2h, 1h30m, 45s.
func Span(d time.Duration) string {
	seconds := int(d.Seconds())
	text := ""
	for i, part := range []int{seconds / 3600, seconds / 60 % 60, seconds % 60} {
		if part > 0 {
			text += strconv.Itoa(part) + "hms"[i:i+1]
		}
	}
	return cmp.Or(text, "0s")
}

// WriteText writes the summary for a terminal.
func (r Report) WriteText(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintf(table, "%s: %s\n\n", r.Scenario, r.Subtitle())
	if len(r.Runs) == 2 {
		fmt.Fprintf(table, "\t%s\t%s\tchange\n", r.Runs[0].Name, r.Runs[1].Name)
	}
	trace := Row{Name: "Trace"}
	for _, run := range r.Runs {
		trace.Values = append(trace.Values, run.TraceHash[:12])
	}
	for _, row := range append(r.Rows(), trace) {
		cells := append([]string{row.Name}, row.Values...)
		if len(r.Runs) == 2 {
			cells = append(cells, row.Change)
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	fmt.Fprintln(table)
	for _, line := range append(r.Shortfalls(), r.Comparison()) {
		if line != "" {
			fmt.Fprintln(table, line)
		}
	}
	failures := r.Failures()
	for _, failure := range failures {
		fmt.Fprintln(table, "FAILED", failure)
	}
	if len(failures) == 0 {
		fmt.Fprintln(table, r.Held())
	}
	return table.Flush()
}

// WriteSweep lists the seeds that failed, each with its first failure, and sums up the rest.
func WriteSweep(out io.Writer, scenario string, results []*sim.Result) error {
	var text strings.Builder
	var failed, faults, launched, evictions, outages, leaked, placeable int
	for _, result := range results {
		if failures := Failures(result); len(failures) > 0 {
			failed++
			fmt.Fprintf(&text, "FAILED seed %d: %s\n", result.Seed, failures[0])
		}
		faults += len(result.Faults)
		launched += result.Launched
		evictions += result.Evictions
		outages += result.Outages
		leaked += result.Leaked
		placeable += result.PlaceableAtEnd
	}
	fmt.Fprintf(&text, "%s: %d of %d seeds passed, with %d faults, %d machines launched and %d evictions; %d outages, %d leaked, %d placeable pods left pending\n",
		scenario, len(results)-failed, len(results), faults, launched, evictions, outages, leaked, placeable)
	_, err := io.WriteString(out, text.String())
	return err
}
