package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/neap/neap/internal/kube"
	"github.com/neap/neap/internal/kube/translate"
)

func newAdoptCommand() *cobra.Command {
	var (
		f                   handoverFlags
		pool, karpenterPool string
	)
	cmd := &cobra.Command{
		Use:   "adopt (--karpenter-pool NAME | --pool NAME (NODE... | --selector SELECTOR))",
		Short: "Give running Kubernetes nodes to a pool",
		Long: `Adopt makes running nodes Neap's own without restarting anything on them. From then on
they are consolidated and replaced as the pool says.

Karpenter must be stopped first, and stay stopped. Its finalizer and its ownership are
taken off each node, and its finalizer off the node's claim. The claim itself is kept,
so that "neap release" can give the node back.

Nothing is changed unless every chosen node can be adopted.`,
		Example: `  # Take over a Karpenter pool, as the Neap pool of the same name
  neap adopt --karpenter-pool default --dry-run
  neap adopt --karpenter-pool default

  # Take over other nodes
  neap adopt --pool general --selector team=shop`,
		RunE: func(cmd *cobra.Command, names []string) error {
			if karpenterPool != "" {
				f.selector = translate.LabelKarpenterPool + "=" + karpenterPool
			}
			if pool == "" {
				pool = karpenterPool
			}
			if pool == "" || (len(names) > 0) == (f.selector != "") {
				return errors.New("give --karpenter-pool, or --pool with either node names or --selector")
			}
			if problems := validation.IsValidLabelValue(pool); len(problems) > 0 {
				return fmt.Errorf("--pool %q: %s", pool, strings.Join(problems, "; "))
			}
			cluster, err := f.connect("")
			if err != nil {
				return err
			}
			changes, err := cluster.Adoption(cmd.Context(), kube.Selection{Names: names, Selector: f.selector}, pool)
			if err != nil {
				return fmt.Errorf("nothing was changed: %w", err)
			}
			if err := cluster.CheckPool(cmd.Context(), pool); err != nil {
				cmd.PrintErrf("warning: %v; Neap leaves the nodes alone until it has that pool\n", err)
			}
			return f.apply(cmd, changes)
		},
	}
	f.addFlags(cmd.Flags())
	cmd.Flags().StringVar(&pool, "pool", "", "the `name` of the pool that the nodes join")
	cmd.Flags().StringVar(&karpenterPool, "karpenter-pool", "", "take the nodes of the Karpenter NodePool of this `name`")
	cmd.MarkFlagsMutuallyExclusive("karpenter-pool", "selector")
	return cmd
}
