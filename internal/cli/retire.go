package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/neap/neap/internal/kube"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/nomad"
)

// retireFlags are the flags of `neap retire`.
type retireFlags struct {
	kubeconfig string
	nomad      string
	cluster    string
	cancel     bool
}

// retirer is an orchestrator that can note on a node that it is to be replaced, or take the note back.
type retirer interface {
	// Retire returns the node as it was before.
	Retire(ctx context.Context, name string, retire bool) (*model.Node, error)
}

func newRetireCommand() *cobra.Command {
	f := &retireFlags{}
	cmd := &cobra.Command{
		Use:   "retire node/NAME...",
		Short: "Replace and drain a node, within its protections",
		Long: `Retire asks the running controller to replace a node. It buys whatever the node's work needs,
waits for that to be ready, drains the node in waves, and terminates its machine. Budgets,
pauses and protections all hold, and "neap why" says what the node waits for.

The command only leaves a note on the node, and returns at once.`,
		Example: `  neap retire node/ip-10-0-3-7
  neap why node/ip-10-0-3-7 --server http://127.0.0.1:8085
  neap retire node/ip-10-0-3-7 --cancel
  neap retire node/ip-10-0-3-7 --nomad "$NOMAD_ADDR"`,
		Args: cobra.MinimumNArgs(1),
		RunE: f.run,
	}
	cmd.Flags().StringVar(&f.kubeconfig, "kubeconfig", "", kubeconfigUsage)
	addNomadFlag(cmd.Flags(), &f.nomad, "the `address` of a Nomad server")
	cmd.Flags().StringVar(&f.cluster, "cluster-name", "", "the controller's cluster `name`, under which the request is kept for a Nomad client that is down")
	cmd.MarkFlagsMutuallyExclusive("kubeconfig", "nomad")
	cmd.Flags().BoolVar(&f.cancel, "cancel", false, "take the request back; a drain that has begun is undone")
	return cmd
}

func (f *retireFlags) run(cmd *cobra.Command, subjects []string) error {
	names := make([]string, len(subjects))
	for i, subject := range subjects {
		names[i] = strings.TrimPrefix(subject, "node/")
		if names[i] == "" || strings.Contains(names[i], "/") {
			return fmt.Errorf("%q is not node/NAME", subject)
		}
	}
	cluster, err := f.connect()
	if err != nil {
		return err
	}
	for _, name := range names {
		node, err := cluster.Retire(cmd.Context(), name, !f.cancel)
		if err != nil {
			return err
		}
		fmt.Fprintf(cmd.OutOrStdout(), "node/%s: %s\n", name, f.outcome(node))
		if pin := node.Pinned; pin != nil && !f.cancel {
			cmd.PrintErrf("warning: node/%s stays for as long as %s\n", name, pin.Detail)
		}
	}
	return nil
}

func (f *retireFlags) connect() (retirer, error) {
	if f.nomad != "" {
		return nomad.NewRetirer(nomad.Options{Address: f.nomad, Name: f.cluster})
	}
	config, err := loadKubeconfig(f.kubeconfig)
	if err != nil {
		return nil, err
	}
	return kube.NewRetirer(config)
}

func (f *retireFlags) outcome(before *model.Node) string {
	switch {
	case f.cancel && before.Retiring:
		return "no longer to be retired"
	case f.cancel:
		return "was not to be retired"
	case before.Retiring:
		return "is to be retired already"
	default:
		return "to be retired"
	}
}
