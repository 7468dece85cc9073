package cli

import (
	"cmp"
	"errors"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// sourceFlags say where `plan`, `why` and `snapshot` get their snapshot.
type sourceFlags struct {
	files                               []string
	catalog, kubeconfig, nomad, cluster string
	adopt, namespace                    string
	cloud                               *cloudFlags
	tuning                              *tuningFlags
	all                                 *pflag.FlagSet
}

func addSourceFlags(cmd *cobra.Command) *sourceFlags {
	f := &sourceFlags{all: pflag.NewFlagSet("source", pflag.ContinueOnError)}
	f.all.StringArrayVarP(&f.files, "filename", "f", nil, "a `path` to manifests, Nomad jobs or a snapshot: a file, a folder or -; may be repeated")
	f.all.StringVar(&f.catalog, "catalog", "", "a CSV `file` of machines and prices; without one, the prices are estimated or simulated")
	f.all.StringVar(&f.kubeconfig, "kubeconfig", "", "read the live cluster of this kubeconfig `file`")
	f.all.StringVar(&f.namespace, "namespace", metav1.NamespaceSystem, "with --kubeconfig, the `namespace` of the ledger, which has what earlier nodes taught")
	addNomadFlag(f.all, &f.nomad, "read the live Nomad cluster at this `address`")
	f.all.StringVar(&f.cluster, "cluster-name", "", "the `name` that marks this cluster's machines in the cloud")
	f.all.StringVar(&f.adopt, "adopt", "", "plan as if this `pool` owned every worker that is in none")
	f.cloud = addCloudFlags(f.all)
	tuning := pflag.NewFlagSet("tuning", pflag.ContinueOnError)
	f.tuning = addTuningFlags(tuning)
	tuning.VisitAll(func(flag *pflag.Flag) {
		// A plan shows the destination, so no waiting time bears on it.
		if !slices.Contains([]string{"timer", "no-steering", "unready-time"}, flag.Name) {
			f.all.AddFlag(flag)
		}
	})
	cmd.Flags().AddFlagSet(f.all)
	return f
}

// given returns a source flag that was set, other than the one named.
func (f *sourceFlags) given(except string) (name string) {
	f.all.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && flag.Name != except {
			name = flag.Name
		}
	})
	return name
}

func (f *sourceFlags) check() error {
	switch {
	case len(f.files) == 0 && f.kubeconfig == "" && f.nomad == "":
		return errors.New("there is nothing to read: give -f PATH, --kubeconfig FILE or --nomad ADDRESS")
	case f.kubeconfig == "" && f.all.Changed("namespace"):
		return errors.New("--namespace says where the ledger of a live cluster is, and needs --kubeconfig")
	case f.kubeconfig != "" && f.nomad != "":
		return errors.New("--kubeconfig and --nomad cannot go together")
	}
	return cmp.Or(f.cloud.checkOptional(), f.tuning.check())
}
