package cli

import (
	"context"
	"errors"

	"github.com/spf13/pflag"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/provider/externalgrpc"
)

type externalGRPCOption struct {
	config   string
	parallel int
}

func (o *externalGRPCOption) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.config, "externalgrpc-config", "", "the file that Cluster Autoscaler takes as --cloud-config, with the server's address and certificates")
	flags.IntVar(&o.parallel, "externalgrpc-parallel", 1, "the `number` of calls that the server is safe to take at once")
}

func (o *externalGRPCOption) open(_ context.Context, env cloudEnv) (cloud.Provider, error) {
	if o.config == "" {
		return nil, errors.New("--externalgrpc-config is required")
	}
	if o.parallel < 1 {
		return nil, errors.New("--externalgrpc-parallel must be at least 1")
	}
	options := externalgrpc.Options{ConfigFile: o.config, Parallel: o.parallel, ReadOnly: env.readOnly, Log: env.log}
	if env.kube != nil {
		client, err := corev1client.NewForConfig(env.kube)
		if err != nil {
			return nil, err
		}
		options.Nodes = client.Nodes()
	}
	return externalgrpc.Open(options)
}
