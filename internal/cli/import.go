package cli

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/neap/neap/internal/manifest"
	"github.com/neap/neap/internal/migrate"
	"github.com/neap/neap/internal/policy"
	"github.com/neap/neap/internal/report"
)

func newImportCommand() *cobra.Command {
	var files []string
	cmd := &cobra.Command{
		Use:   "import [-f PATH]... [-- CLUSTER-AUTOSCALER-FLAGS]",
		Short: "Turn another autoscaler's configuration into Neap's",
		Long: `Import reads Karpenter's NodePools, EC2NodeClasses and Deployment, a Cluster Autoscaler Deployment or
command line with its priority ConfigMap, or Nomad Autoscaler's cluster policies.

It prints NodePools and node classes. Comments above them list every setting that was not carried
over or works otherwise, and the flags for neap run. It reads no cluster and changes nothing.

Where a lost setting would change a node's image, its bootstrap or where work runs, the document gets an
annotation that kubectl and Neap refuse until it is deleted, and the exit status is 1.`,
		Example: `  kubectl get nodepools.karpenter.sh,ec2nodeclasses -o yaml | neap import -f - > pools.yaml
  kubectl -n kube-system get deployments,configmaps -o yaml | neap import -f - > pools.yaml
  neap import -- --cloud-provider=aws --nodes=1:20:workers --scale-down-unneeded-time=5m
  neap import -f policies/ > pools.yaml`,
	}
	cmd.Flags().StringArrayVarP(&files, "filename", "f", nil, "a `path` to read: a file, a folder or -; may be repeated")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var words []string
		if dash := cmd.ArgsLenAtDash(); dash >= 0 {
			words = migrate.Words(strings.Join(args[dash:], " "))
			args = args[:dash]
		}
		result, err := importAll(slices.Concat(files, args), words, cmd.InOrStdin())
		if err != nil {
			return err
		}
		for _, note := range result.Notes {
			switch {
			case note.Refused:
				fmt.Fprintln(cmd.ErrOrStderr(), "unresolved:", report.Printable(note.String()))
			case !note.Changed:
				fmt.Fprintln(cmd.ErrOrStderr(), "not carried over:", report.Printable(note.String()))
			}
		}
		if err := result.Write(cmd.OutOrStdout()); err != nil {
			return err
		}
		return result.Err()
	}
	return cmd
}

// A saved command line is a script, or starts with the program or with a flag, after any comments.
var commandLine = regexp.MustCompile(`\A(#!(?s:.*)cluster-autoscaler|(\s*#.*\n)*\s*((exec )?\S*cluster-autoscaler\s+(\\\s+)?)?--[a-z])`)

func importAll(paths, words []string, stdin io.Reader) (*migrate.Result, error) {
	result := &migrate.Result{}
	var lines [][]string
	if len(words) > 0 {
		lines = append(lines, words)
	}
	in := manifest.Input{Divert: func(name string, head []byte, file io.Reader) (bool, error) {
		isPolicy := policy.HasScaling(head)
		if !isPolicy && !commandLine.Match(head) {
			return false, nil
		}
		data, err := io.ReadAll(io.LimitReader(file, manifest.MaxObjectBytes))
		if err == nil && isPolicy {
			return true, result.NomadAutoscaler(name, data)
		}
		lines = append(lines, migrate.Words(string(data)))
		return true, err
	}}
	if err := in.ReadPaths(paths, stdin); err != nil {
		return nil, err
	}
	if err := result.Karpenter(in.Peers); err != nil {
		return nil, err
	}
	if err := result.CompleteKarpenter(in.Objects); err != nil {
		return nil, err
	}
	lines = append(lines, migrate.CommandLines(in.Objects)...)
	switch {
	case len(lines) > 1:
		return nil, errors.New("the input has more than one Cluster Autoscaler; import one at a time")
	case len(lines) == 1:
		if err := result.ClusterAutoscaler(lines[0], in.Peers); err != nil {
			return nil, err
		}
	case len(result.Pools)+len(result.Classes)+len(result.Notes) == 0:
		return nil, errors.New("there is nothing to import: give Karpenter's NodePools, Cluster Autoscaler's Deployment or " +
			"Nomad Autoscaler's policies with -f, or Cluster Autoscaler's flags after --")
	}
	return result, result.Buffers(&in)
}
