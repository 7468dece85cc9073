package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/pflag"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/engine/adapter"
	"github.com/neap/neap/internal/market"
	"github.com/neap/neap/internal/model"
)

// checkOptional is check for a command that can do without a cloud.
func (c *cloudFlags) checkOptional() (err error) {
	if c.name != "" {
		return c.check()
	}
	for name, owned := range c.owners {
		owned.VisitAll(func(flag *pflag.Flag) {
			if flag.Changed {
				err = fmt.Errorf("--%s needs --cloud %s", flag.Name, name)
			}
		})
	}
	return err
}

// survey is what a cloud sells and runs, read once.
type survey struct {
	offer     market.Input
	instances []cloud.Instance
	limits    cloud.Limits
}

func surveyCloud(ctx context.Context, provider cloud.Provider, config adapter.Config) (*survey, error) {
	_, launches := provider.(cloud.Launcher)
	_, creates := provider.(cloud.GroupCreator)
	s := &survey{offer: market.Input{Pools: config.Pools, Types: map[string][]cloud.MachineType{}, GroupsOnly: !launches, CreatesGroups: creates}}
	if len(config.Pools) == 0 {
		s.offer.Pools = market.ImpliedPools()
		s.offer.Implied = true
	}
	var err error
	if seller, ok := provider.(cloud.Catalog); ok {
		for _, pool := range s.offer.Pools {
			asked, found := market.CloudPool(pool, config.Classes)
			if ref := pool.Spec.NodeClassRef; !found {
				return nil, fmt.Errorf("NodePool %s: spec.nodeClassRef: there is no %s %q", pool.Name, ref.Kind, ref.Name)
			}
			s.offer.Types[pool.Name], err = seller.MachineTypes(ctx, asked)
			if err != nil {
				return nil, fmt.Errorf("list the machine types of pool %s: %w", pool.Name, err)
			}
		}
	}
	if grouper, ok := provider.(cloud.Grouper); ok {
		if err := s.readGroups(ctx, grouper); err != nil {
			return nil, err
		}
	}
	if limiter, ok := provider.(cloud.Limiter); ok {
		s.limits, err = limiter.Limits(ctx)
		if err != nil {
			return nil, fmt.Errorf("read the cloud's limits: %w", err)
		}
	}
	return s, nil
}

func (s *survey) readGroups(ctx context.Context, grouper cloud.Grouper) (err error) {
	s.offer.Groups, err = grouper.Groups(ctx)
	if err != nil {
		return fmt.Errorf("list groups: %w", err)
	} else if len(s.offer.Groups) == 0 {
		return nil
	}
	s.offer.Upcoming = cloud.CheckerOf(grouper).IsUpcoming
	s.instances, err = grouper.Instances(ctx)
	if err != nil {
		return fmt.Errorf("list instances: %w", err)
	}
	pricer, prices := grouper.(cloud.Pricer)
	for i, group := range s.offer.Groups {
		if !prices || group.Template == nil || group.Template.Price > 0 {
			continue
		}
		template := *group.Template
		template.Price, err = pricer.Price(ctx, group)
		if err != nil && !errors.Is(err, errors.ErrUnsupported) {
			return fmt.Errorf("price group %s: %w", group.Name, err)
		}
		s.offer.Groups[i].Template = &template
	}
	return nil
}

// apply puts each node in its instance's group, and tightens the settings by the cloud's limits.
func (s *survey) apply(cluster *model.Cluster, settings *model.Settings) {
	groups := map[string]string{}
	for _, instance := range s.instances {
		groups[instance.ID] = instance.Group
	}
	cluster.Nodes = slices.Clone(cluster.Nodes)
	for i, node := range cluster.Nodes {
		cluster.Nodes[i] = new(*node)
		cluster.Nodes[i].Group = cmp.Or(groups[node.ProviderID], node.Group)
	}
	*settings = market.Tighten(*settings, s.limits)
}
