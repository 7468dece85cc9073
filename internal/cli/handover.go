package cli

import (
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/neap/neap/internal/kube"
)

// handoverFlags are what `neap adopt` and `neap release` have in common.
type handoverFlags struct {
	kubeconfig, selector string
	dryRun               bool
}

func (f *handoverFlags) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&f.kubeconfig, "kubeconfig", "", kubeconfigUsage)
	flags.StringVarP(&f.selector, "selector", "l", "", "choose nodes by this label `selector`")
	flags.BoolVar(&f.dryRun, "dry-run", false, "print the changes, and make none")
}

func (f *handoverFlags) connect(namespace string) (*kube.Handover, error) {
	config, err := loadKubeconfig(f.kubeconfig)
	if err != nil {
		return nil, err
	}
	return kube.NewHandover(config, namespace)
}

// apply makes the changes in order, and prints each.
func (f *handoverFlags) apply(cmd *cobra.Command, changes []kube.Change) error {
	out := cmd.OutOrStdout()
	if len(changes) == 0 {
		fmt.Fprintln(out, "There is nothing to change.")
	}
	for _, change := range changes {
		if f.dryRun {
			change.What += " (dry run)"
		} else if err := change.Apply(cmd.Context()); err != nil {
			return fmt.Errorf("%s: %w; run the command again to finish", change.Object, err)
		}
		fmt.Fprintf(out, "%s: %s\n", change.Object, change.What)
	}
	return nil
}
