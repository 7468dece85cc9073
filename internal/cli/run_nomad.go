package cli

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/spf13/pflag"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/nomad"
)

// addNomadFlag refuses the empty address that an unset variable gives, which would mean no Nomad at all.
func addNomadFlag(flags *pflag.FlagSet, address *string, usage string) {
	flags.Func("nomad", usage, func(value string) error {
		*address = value
		if value == "" {
			return errors.New("the address is empty")
		}
		return nil
	})
}

// findNomad goes by NOMAD_ADDR when no orchestrator is named, and the cloud or a pool is for Nomad.
func (f *runFlags) findNomad(pools []*v1alpha1.NodePool) error {
	forNomad := f.cloud.name == "local" || slices.ContainsFunc(pools, func(pool *v1alpha1.NodePool) bool { return pool.Spec.Nomad != nil })
	if !forNomad || f.nomadAddress != "" || f.kube.kubeconfig != "" {
		return nil
	}
	f.nomadAddress = os.Getenv("NOMAD_ADDR")
	if f.nomadAddress == "" {
		return errors.New("the cloud or a pool is for Nomad: give --nomad or set NOMAD_ADDR")
	}
	return nil
}

func connectNomad(ctx context.Context, address string, env orchestratorEnv) (*orchestrator, error) {
	if env.pools == nil {
		return nil, errors.New("--nomad needs -f with at least one NodePool")
	}
	cluster, err := nomad.Connect(ctx, nomad.Options{Address: address, Name: env.cluster, Pools: env.pools, Log: env.log})
	if err != nil {
		return nil, err
	}
	return &orchestrator{
		cluster:  cluster,
		store:    cluster.Store(),
		pools:    env.pools,
		reviewer: cluster,
		leader:   cluster.Leader,
		watch: func(ctx context.Context) error {
			cluster.Watch(ctx)
			return nil
		},
		lead: func(ctx context.Context, work func(context.Context) error) error {
			return cluster.Lead(ctx, env.identity, env.leaseDuration, work)
		},
	}, nil
}
