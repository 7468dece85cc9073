package cli

import (
	"context"
	"errors"

	"github.com/neap/neap/internal/nomad"
)

func connectNomad(ctx context.Context, address string, env orchestratorEnv) (*orchestrator, error) {
	if env.pools == nil {
		return nil, errors.New("--nomad needs -f with at least one NodePool")
	}
	cluster, err := nomad.Connect(ctx, nomad.Options{Address: address, Name: env.cluster, Pools: env.pools, Log: env.log})
	if err != nil {
		return nil, err
	}
	return &orchestrator{
		cluster: cluster,
		store:   cluster.Store(),
		pools:   env.pools,
		watch: func(ctx context.Context) error {
			cluster.Watch(ctx)
			return nil
		},
		lead: func(ctx context.Context, work func(context.Context) error) error {
			return cluster.Lead(ctx, env.identity, env.leaseDuration, work)
		},
	}, nil
}
