package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/neap/neap/internal/kube"
)

// releaseFlags are the flags of `neap release`.
type releaseFlags struct {
	handoverFlags
	namespace string
	marksOnly bool
	wait      time.Duration
}

func newReleaseCommand() *cobra.Command {
	f := &releaseFlags{}
	cmd := &cobra.Command{
		Use:   "release [NODE... | --selector SELECTOR]",
		Short: "Give adopted Kubernetes nodes back, and lift Neap's cordons",
		Long: `Release is the way back from "neap adopt". Neap must be stopped first. No machine is
terminated and no pod is evicted.

Neap's cordons, taints, finalizers and load balancer labels are lifted, and a Deployment that
a drain had scaled up is scaled back. Each adopted node leaves its pool, and returns
to Karpenter if it came from there. Nodes that Neap launched keep running with their labels,
and are Neap's again if it restarts.

With no names and no selector, it applies to every node.`,
		Example: `  kubectl -n kube-system scale deployment neap --replicas=0
  neap release --wait 2m
  kubectl -n kube-system scale deployment karpenter --replicas=2`,
		RunE: f.run,
	}
	f.addFlags(cmd.Flags())
	cmd.Flags().StringVar(&f.namespace, "namespace", "", "the `namespace` of Neap's lease; by default all are searched")
	cmd.Flags().BoolVar(&f.marksOnly, "marks-only", false, "only lift cordons, taints and finalizers, and undo drains; give no node back")
	cmd.Flags().DurationVar(&f.wait, "wait", 0, "how long to wait for Neap to stop, and for machines that it launched to register")
	return cmd
}

func (f *releaseFlags) run(cmd *cobra.Command, names []string) error {
	if len(names) > 0 && f.selector != "" {
		return errors.New("give node names or --selector, not both")
	}
	ctx := cmd.Context()
	selection := kube.Selection{Names: names, Selector: f.selector}
	cluster, err := f.connect(f.namespace)
	if err != nil {
		return err
	}
	arriving, err := f.awaitQuiet(ctx, cluster)
	if err != nil {
		return fmt.Errorf("nothing was changed: %w", err)
	}
	changes, err := cluster.Reopening(ctx, selection)
	if err != nil {
		return err
	}
	if !f.marksOnly {
		returns, launched, err := cluster.Return(ctx, selection)
		if err != nil {
			return err
		}
		changes = append(changes, returns...)
		if len(launched) > 0 {
			defer cmd.PrintErrf("note: Neap launched these nodes, so no other autoscaler will remove them: %s\n", strings.Join(launched, ", "))
		}
	}
	if len(arriving) > 0 {
		defer cmd.PrintErrf("warning: these machines will register with Neap's taint; run this again once they have: %s\n", strings.Join(arriving, ", "))
	}
	return f.apply(cmd, changes)
}

// awaitQuiet returns an error if Neap does not stop in time, or else the machines still on their way.
func (f *releaseFlags) awaitQuiet(ctx context.Context, cluster *kube.Handover) (arriving []string, err error) {
	deadline := time.Now().Add(f.wait)
	interrupted := wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		err = cluster.CheckStopped(ctx)
		if err == nil {
			arriving, err = cluster.Arriving(ctx)
		}
		return err == nil && len(arriving) == 0 || time.Now().After(deadline), nil
	})
	return arriving, errors.Join(interrupted, err)
}
