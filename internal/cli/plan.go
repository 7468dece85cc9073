package cli

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/neap/neap/internal/contain"
	"github.com/neap/neap/internal/lever"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/report"
)

type planFlags struct {
	sources *sourceFlags
	output  *outputFlag
	levers  bool
	page    string
}

func newPlanCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan",
		Short: "Show what Neap would buy and remove, and what it would cost",
		Long: `Plan reads manifests, a dump or a live cluster, and shows where Neap would take it: waiting
times and rate budgets count as passed, and protections hold. It writes nothing.

The exit status is 3 if the plan was printed but some work cannot run.`,
		Example: `  neap plan -f manifests/
  neap plan -f dump.json --report saving.html
  helm template shop ./chart | neap plan -f - --catalog prices.csv
  neap plan --kubeconfig ~/.kube/config --cloud aws -o json
  neap plan --nomad http://127.0.0.1:4646 -f pools.yaml -f new-job.nomad
  neap plan -f snapshot.json`,
	}
	f := &planFlags{sources: addSourceFlags(cmd), output: addOutputFlag(cmd, "table", "json", "yaml")}
	cmd.Flags().BoolVar(&f.levers, "levers", false, "also say what arm64, spot and lifting each protection would save; each takes a plan of its own")
	cmd.Flags().StringVar(&f.page, "report", "", "write one self-contained HTML page, with the levers, to this `file`")
	// A shell turns -f *.yaml into one flag and further arguments.
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) > 0 && len(f.sources.files) == 0 {
			return fmt.Errorf("files are given with -f, as in: neap plan -f %s", args[0])
		}
		f.sources.files = append(f.sources.files, args...)
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return f.run(cmd) }
	return cmd
}

func (f *planFlags) run(cmd *cobra.Command) error {
	reporting := cmd.Flags().Changed("report")
	if reporting {
		if err := checkReportPath(f.page); err != nil {
			return err
		}
	}
	source, err := f.sources.read(cmd)
	if err != nil {
		return err
	}
	started := time.Now()
	snap, outcome, err := source.plan(cmd.ErrOrStderr())
	if err != nil {
		return err
	}
	made := outcome.Plan
	result := struct {
		*model.Plan
		Seconds float64 `json:"seconds"`
	}{made, time.Since(started).Seconds()}

	if f.levers || reporting {
		made.Further = source.weighLevers(cmd.ErrOrStderr(), snap, made)
	}
	if f.output.format != "table" {
		source.disclose(cmd.ErrOrStderr(), made)
	}
	if err := f.output.print(cmd.OutOrStdout(), result, func() string { return report.Plan(snap, made, source.prices) }); err != nil {
		return err
	}
	if reporting {
		page := report.Page{Snapshot: snap, Plan: made, Prices: source.prices, Notes: source.notes(), Version: version()}
		if err := writeReport(f.page, page.WriteHTML); err != nil {
			return err
		}
	}
	if len(made.Unschedulable) > 0 {
		return errIncomplete
	}
	return nil
}

func (s *source) weighLevers(errOut io.Writer, snap *model.Snapshot, plan *model.Plan) []model.Lever {
	bar := newProgress(errOut)
	defer bar.clear()
	levers := []model.Lever{}
	steps := lever.Steps(snap, plan, s.market)
	for i, step := range steps {
		bar.show(fmt.Sprintf("weighing lever %d of %d", i+1, len(steps)))
		weighed, err := step.Weigh(snap)
		if err != nil {
			fmt.Fprintf(errOut, "warning: the lever %s is left out, as no plan for it passed the verifier: %v\n", weighed.Lever, err)
			continue
		}
		levers = append(levers, weighed)
	}
	lever.Sort(levers)
	return levers
}

func (s *source) plan(warnings io.Writer) (*model.Snapshot, *contain.Outcome, error) {
	snap, err := s.snapshot(warnings)
	if err != nil {
		return nil, nil, err
	}
	const plea = "which is a fault in Neap; please report it with the output of `neap snapshot`"
	outcome, err := contain.Plan(snap)
	if err != nil {
		return nil, nil, fmt.Errorf("no plan passed the verifier, %s: %w", plea, err)
	}
	if outcome.Fault != nil {
		fmt.Fprintf(warnings, "warning: the first plan was dropped, %s: %v\n", plea, outcome.Fault)
	}
	return snap, outcome, nil
}

// disclose says what the figures leave out or make up, beside an output that people may not read.
func (s *source) disclose(w io.Writer, plan *model.Plan) {
	for _, warning := range plan.Warnings {
		if slices.Contains([]model.Reason{model.WorkNotCounted, model.NodeNotCounted, model.PriceEstimated}, warning.Reason) {
			fmt.Fprintln(w, "warning:", report.Printable(warning.Object+": "+warning.Detail))
		}
	}
	fmt.Fprint(w, s.prices.Text(plan.Cost))
}
