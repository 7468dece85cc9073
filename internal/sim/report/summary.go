// Package report presents the results of simulations: as text, and as one self-contained page.
package report

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/neap/neap/internal/sim"
)

// Report is one scenario, run under one pool configuration or under two.
type Report struct {
	Scenario string
	Duration time.Duration
	Runs     []Run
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
	money := func(v float64) string { return fmt.Sprintf("%.2f", v) }
	rate := func(v float64) string { return fmt.Sprintf("%.2f", v) }
	wait := func(v float64) string { return fmt.Sprintf("%.1f s", v) }
	row := func(name string, format func(float64) string, of func(*sim.Result) float64) Row {
		row := Row{Name: name}
		for _, run := range r.Runs {
			row.Values = append(row.Values, format(of(run.Result)))
		}
		if len(r.Runs) == 2 {
			if first, second := of(r.Runs[0].Result), of(r.Runs[1].Result); first > 0 && first != second {
				row.Change = fmt.Sprintf("%+.1f%%", 100*(second/first-1))
			}
		}
		return row
	}
	over := row("Bill above the bound", func(v float64) string { return fmt.Sprintf("%.1f%%", v) }, (*sim.Result).OverBoundPercent)
	over.Change = ""
	return []Row{
		row("Bill", money, func(r *sim.Result) float64 { return r.Cost }),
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
		row("Pods that never ran", count, func(r *sim.Result) float64 { return float64(r.NeverRan) }),
		row("Pending at the end", count, func(r *sim.Result) float64 { return float64(r.PendingAtEnd) }),
		row("Leaked", count, func(r *sim.Result) float64 { return float64(r.Leaked) }),
	}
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
	faults := strconv.Itoa(len(first.Faults)) + " faults"
	if len(first.Faults) == 1 {
		faults = "1 fault"
	}
	return fmt.Sprintf("%s simulated, seed %d, %s", Span(r.Duration), first.Seed, faults)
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
	failures := r.Failures()
	for _, failure := range failures {
		fmt.Fprintln(table, "FAILED", failure)
	}
	if len(failures) == 0 {
		fmt.Fprintln(table, "All eight invariants and every expectation held.")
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
