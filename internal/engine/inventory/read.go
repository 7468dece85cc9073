package inventory

import (
	"context"
	"errors"
	"fmt"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/market"
)

func readLimits(ctx context.Context, provider cloud.Provider) (cloud.Limits, error) {
	limiter, able := provider.(cloud.Limiter)
	if !able {
		return cloud.Limits{}, nil
	}
	limits, err := limiter.Limits(ctx)
	return limits, effect.Ignore(err, errors.ErrUnsupported)
}

func readGPUs(ctx context.Context, provider cloud.Provider) (cloud.GPUs, error) {
	labeler, able := provider.(cloud.GPULabeler)
	if !able {
		return cloud.GPUs{}, nil
	}
	gpus, err := labeler.GPUs(ctx)
	return gpus, effect.Ignore(err, errors.ErrUnsupported)
}

// newInput starts a market's input with what the provider can do and has listed.
func newInput(provider cloud.Provider, l *Listing) market.Input {
	_, launches := provider.(cloud.Launcher)
	_, creates := provider.(cloud.GroupCreator)
	in := market.Input{
		Types: map[string][]cloud.MachineType{}, GroupsOnly: !launches, CreatesGroups: creates,
		Groups: l.Groups, Upcoming: func(group string) bool { return l.Upcoming[group] },
	}
	if cloner, able := provider.(cloud.GroupCloner); able {
		in.CloneSource = cloner.CloneSource()
	}
	return in
}

// Reading is what a cloud sells and runs at one moment.
type Reading struct {
	Offer  market.Input
	Limits cloud.Limits
	// Listing has instances only if it has groups: nothing else needs them.
	Listing Listing
}

// ReadOnce reads all that one plan needs of a cloud. With no later read to make up for a failure, it tolerates none.
// No pools stand for the default one.
func ReadOnce(ctx context.Context, provider cloud.Provider, config adapter.Config) (*Reading, error) {
	pools := config.Pools
	if len(pools) == 0 {
		pools = market.ImpliedPools()
	}
	types := map[string][]cloud.MachineType{}
	if seller, able := provider.(cloud.Catalog); able {
		for _, pool := range pools {
			asked, found := market.CloudPool(pool, config.Classes)
			if ref := pool.Spec.NodeClassRef; !found {
				return nil, fmt.Errorf("NodePool %s: spec.nodeClassRef: there is no %s %q", pool.Name, ref.Kind, ref.Name)
			}
			sold, err := seller.MachineTypes(ctx, asked)
			if err != nil {
				return nil, fmt.Errorf("listing the machine types of pool %s: %w", pool.Name, err)
			}
			types[pool.Name] = sold
		}
	}

	r := &Reading{}
	if err := r.Listing.readGroups(ctx, provider); err != nil {
		return nil, err
	}
	if len(r.Listing.Groups) > 0 {
		if err := r.Listing.readInstances(ctx, provider); err != nil {
			return nil, err
		}
	}
	if err := r.Listing.priceGroups(ctx, provider, map[string]float64{}); err != nil {
		return nil, err
	}
	limits, err := readLimits(ctx, provider)
	if err != nil {
		return nil, fmt.Errorf("reading the cloud's limits: %w", err)
	}
	r.Limits = limits
	r.Offer = newInput(provider, &r.Listing)
	r.Offer.Pools = pools
	r.Offer.Implied = len(config.Pools) == 0
	r.Offer.Types = types
	return r, nil
}
