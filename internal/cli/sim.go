package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/neap/neap/internal/sim"
	"github.com/neap/neap/internal/sim/report"
	"github.com/neap/neap/internal/sim/scenario"
)

type simCommand struct {
	seed                 uint64
	seeds, catalog, page string
	output               *outputFlag
	pools, compare       string
	trace                bool
	out, errOut          io.Writer
}

func newSimCommand() *cobra.Command {
	c := &simCommand{}
	cmd := &cobra.Command{
		Use:   "sim SCENARIO",
		Short: "Run a scenario on a virtual clock",
		Long: `Sim runs Neap's engine against a simulated cluster and cloud, with the demand and the faults
of a scenario file, and checks the invariants at every step. The same seed gives the same run.

It exits with 3 if an invariant, or one of the scenario's expectations, is broken.`,
		Example: `  neap sim scenarios/daily-wave.yaml --report day.html
  neap sim scenarios/daily-wave.yaml --compare scenarios/pools/when-empty.yaml
  neap sim scenarios/chaos.yaml --seeds 1-200
  neap sim scenarios/chaos.yaml --seed 17 --trace 2>trace.txt`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			c.out = cmd.OutOrStdout()
			c.errOut = cmd.ErrOrStderr()
			s, err := c.load(args[0])
			if err != nil {
				return err
			}
			if !cmd.Flags().Changed("seed") {
				c.seed = s.Seed
			}
			if cmd.Flags().Changed("seeds") {
				return c.sweep(cmd.Context(), s)
			}
			return c.run(cmd.Context(), s)
		},
	}
	flags := cmd.Flags()
	flags.Uint64Var(&c.seed, "seed", 0, "the `number` from which faults, latencies and ties are drawn (default: the scenario's, or 1)")
	flags.StringVar(&c.seeds, "seeds", "", "run every seed of a `range` such as 1-2000, and list those that fail")
	flags.StringVar(&c.catalog, "catalog", "", "a catalog `CSV` in place of the scenario's")
	flags.StringVar(&c.pools, "pools", "", "a `file` of NodePools and NodeGroups in place of the scenario's")
	flags.StringVar(&c.compare, "compare", "", "run again with the NodePools and NodeGroups of this `file`, and show both")
	c.output = addOutputFlag(cmd, "table", "json")
	flags.StringVar(&c.page, "report", "", "write one self-contained HTML page with charts to this `file`")
	flags.BoolVar(&c.trace, "trace", false, "print every write, binding, fault and event on standard error")
	for _, single := range []string{"seed", "compare", "report", "trace"} {
		cmd.MarkFlagsMutuallyExclusive("seeds", single)
	}
	return cmd
}

func (c *simCommand) load(path string) (*scenario.Scenario, error) {
	if c.page != "" {
		if err := checkReportPath(c.page); err != nil {
			return nil, err
		}
	}
	machines, err := readCatalog(c.catalog)
	if err != nil {
		return nil, err
	}
	s, err := scenario.Load(path, machines)
	if err != nil {
		return nil, err
	}
	c.warn(s)
	if c.pools != "" {
		return c.withPools(s, c.pools)
	}
	return s, nil
}

func (c *simCommand) withPools(s *scenario.Scenario, path string) (*scenario.Scenario, error) {
	other, err := s.WithPools(path)
	if err == nil {
		c.warn(other)
	}
	return other, err
}

func (c *simCommand) warn(s *scenario.Scenario) {
	for _, warning := range s.Warnings {
		fmt.Fprintln(c.errOut, "warning:", warning)
	}
}

func (c *simCommand) run(ctx context.Context, s *scenario.Scenario) error {
	// A simulation makes a day's garbage in a minute and keeps little, so memory buys it much time.
	if os.Getenv("GOGC") == "" {
		defer debug.SetGCPercent(debug.SetGCPercent(300))
	}
	variants := []*scenario.Scenario{s}
	names := []string{"own pools", filepath.Base(c.compare)}
	if c.pools != "" {
		names[0] = filepath.Base(c.pools)
		if names[0] == names[1] {
			names = []string{c.pools, c.compare}
		}
	}
	if c.compare != "" {
		other, err := c.withPools(s, c.compare)
		if err != nil {
			return err
		}
		variants = append(variants, other)
	}
	summary := report.Report{Scenario: s.Name, Duration: s.Duration, Expects: !reflect.ValueOf(s.Expect).IsZero()}
	for i, variant := range variants {
		result, err := c.play(ctx, variant)
		if err != nil {
			return err
		}
		summary.Runs = append(summary.Runs, report.Run{Name: names[i], Result: result})
	}
	if err := c.present(summary); err != nil {
		return err
	}
	if len(summary.Failures()) > 0 {
		return errIncomplete
	}
	return nil
}

func (c *simCommand) play(ctx context.Context, s *scenario.Scenario) (*sim.Result, error) {
	options := sim.Options{Seed: c.seed}
	if c.trace {
		trace := bufio.NewWriter(c.errOut)
		defer trace.Flush()
		options.Trace = trace
	} else {
		bar := newProgress(c.errOut)
		defer bar.clear()
		options.Progress = func(elapsed time.Duration) {
			bar.show(report.Span(elapsed) + " of " + report.Span(s.Duration) + " simulated")
		}
	}
	return sim.Run(ctx, s, options)
}

func (c *simCommand) present(summary report.Report) error {
	var err error
	switch {
	case c.output.format == "table":
		err = summary.WriteText(c.out)
	case len(summary.Runs) == 1:
		err = writeJSON(c.out, summary.Runs[0].Result)
	default:
		err = writeJSON(c.out, []*sim.Result{summary.Runs[0].Result, summary.Runs[1].Result})
	}
	if err != nil || c.page == "" {
		return err
	}
	return writeReport(c.page, summary.WriteHTML)
}

func (c *simCommand) sweep(ctx context.Context, s *scenario.Scenario) error {
	const maxSeeds = 1_000_000
	from, to, _ := strings.Cut(c.seeds, "-")
	first, errFirst := strconv.ParseUint(from, 10, 64)
	last, errLast := strconv.ParseUint(to, 10, 64)
	if errors.Join(errFirst, errLast) != nil || last < first || last-first >= maxSeeds {
		return fmt.Errorf("--seeds must be a range such as 1-2000, of at most %d seeds; got %q", maxSeeds, c.seeds)
	}
	count := int(last-first) + 1
	bar := newProgress(c.errOut)
	results, err := sim.Sweep(ctx, s, first, count, func(done int) { bar.show(fmt.Sprintf("%d of %d seeds", done, count)) })
	bar.clear()
	if err != nil {
		return err
	}
	if c.output.format == "json" {
		err = writeJSON(c.out, results)
	} else {
		err = report.WriteSweep(c.out, s.Name, results)
	}
	if err == nil && slices.ContainsFunc(results, func(r *sim.Result) bool { return !r.Passed() }) {
		return errIncomplete
	}
	return err
}
