package cli

import (
	"context"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/kube"
	"github.com/neap/neap/internal/model"
)

// kubeRunFlags say which Kubernetes cluster Neap runs on, and where in it.
type kubeRunFlags struct {
	kubeconfig, namespace string
}

func (f *kubeRunFlags) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&f.kubeconfig, "kubeconfig", "", kubeconfigUsage)
	flags.StringVar(&f.namespace, "namespace", metav1.NamespaceSystem, "the `namespace` of Neap's lease and ledger, the same for every replica")
}

func (f *kubeRunFlags) connect(ctx context.Context, config *rest.Config, env orchestratorEnv, provider cloud.Provider, settings model.Settings) (*orchestrator, error) {
	options := kube.Options{
		Namespace: f.namespace, Files: env.pools, ClassKinds: classKindsOf(provider),
		ExpendableBelow: settings.ExpendableBelow, Shadow: env.readOnly, Log: env.log,
	}
	cluster, err := kube.New(config, options)
	if err != nil {
		return nil, err
	}
	if !env.readOnly {
		if err := cluster.Store().Check(ctx); err != nil {
			return nil, err
		}
	}
	if err := cluster.Read(ctx); err != nil {
		return nil, err
	}
	return &orchestrator{
		cluster: cluster, store: cluster.Store(), pools: cluster, reviewer: cluster, leader: cluster.Leader, watch: cluster.Watch,
		lead: func(ctx context.Context, work func(context.Context) error) error {
			return cluster.Lead(ctx, env.identity, env.leaseDuration, work)
		},
	}, nil
}
