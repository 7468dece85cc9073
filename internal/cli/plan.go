package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/neap/neap/internal/contain"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/report"
)

func newPlanCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan",
		Short: "Show what Neap would buy and remove, and what it would cost",
		Long: `Plan reads manifests, a dump or a live cluster, and shows where Neap would take it: waiting
times and rate budgets count as passed, and protections hold. It writes nothing.

The exit status is 3 if the plan was printed but some work cannot run.`,
		Example: `  neap plan -f manifests/
  helm template shop ./chart | neap plan -f - --catalog prices.csv
  neap plan --kubeconfig ~/.kube/config --cloud aws -o json
  neap plan --nomad http://127.0.0.1:4646 -f pools.yaml -f new-job.nomad
  neap plan -f snapshot.json`,
	}
	sources := addSourceFlags(cmd)
	output := addOutputFlag(cmd, "table", "json", "yaml")
	// A shell turns -f *.yaml into one flag and further arguments.
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) > 0 && len(sources.files) == 0 {
			return fmt.Errorf("files are given with -f, as in: neap plan -f %s", args[0])
		}
		sources.files = append(sources.files, args...)
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		source, err := sources.read(cmd)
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

		source.disclose(cmd.ErrOrStderr(), output)
		if err := output.print(cmd.OutOrStdout(), result, func() string { return report.Plan(snap, made, source.simulated()) }); err != nil {
			return err
		}
		if len(made.Unschedulable) > 0 {
			return errIncomplete
		}
		return nil
	}
	return cmd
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

// disclose says that the prices are made up, where the output has no place to.
func (s *source) disclose(w io.Writer, output *outputFlag) {
	if s.simulated() && output.format != "table" {
		fmt.Fprintln(w, report.Simulated)
	}
}

// outputFlag is -o. Its first format, the default, is for people.
type outputFlag struct {
	format  string
	formats []string
}

func addOutputFlag(cmd *cobra.Command, formats ...string) *outputFlag {
	o := &outputFlag{format: formats[0], formats: formats}
	cmd.Flags().VarP(o, "output", "o", "one of "+strings.Join(formats, ", "))
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp))
	return o
}

func (o *outputFlag) String() string { return o.format }
func (o *outputFlag) Type() string   { return "format" }

func (o *outputFlag) Set(format string) error {
	o.format = strings.ToLower(format)
	if !slices.Contains(o.formats, o.format) {
		return fmt.Errorf("it must be one of %s", strings.Join(o.formats, ", "))
	}
	return nil
}

func (o *outputFlag) print(w io.Writer, value any, text func() string) (err error) {
	var data []byte
	switch o.format {
	case "json":
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(value)
	case "yaml":
		data, err = yaml.Marshal(value)
		if err != nil {
			return err
		}
	default:
		data = []byte(text())
	}
	_, err = w.Write(data)
	return err
}
