package inventory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/model"
)

// Listing is the cloud's machines and groups. It does not change once it has been read.
type Listing struct {
	// Began is when the read began. What was written before then may still be missing, for up to Timers.ListLag.
	Began time.Time
	// Instances are oldest first, and Groups are sorted by name.
	Instances []cloud.Instance
	Groups    []cloud.Group
	// Upcoming has the groups that are still being created.
	Upcoming map[string]bool
}

// Group returns the group of that name, or nil.
func (l *Listing) Group(name string) *cloud.Group {
	i, found := slices.BinarySearchFunc(l.Groups, name, func(g cloud.Group, name string) int { return cmp.Compare(g.Name, name) })
	if !found {
		return nil
	}
	return &l.Groups[i]
}

// GroupsByInstance gives the name of each machine's group, which is "" if it has none.
func (l *Listing) GroupsByInstance() map[model.InstanceKey]string {
	groups := make(map[model.InstanceKey]string, len(l.Instances))
	for _, instance := range l.Instances {
		groups[model.KeyOf(instance.ID)] = instance.Group
	}
	return groups
}

// sameSupply reports whether two listings differ in nothing that a market is made from.
func (l *Listing) sameSupply(other *Listing) bool {
	return maps.Equal(l.Upcoming, other.Upcoming) && slices.EqualFunc(l.Groups, other.Groups, func(a, b cloud.Group) bool {
		a.Target = b.Target
		a.Failure = b.Failure
		return reflect.DeepEqual(a, b)
	})
}

func (l *Listing) readGroups(ctx context.Context, provider cloud.Provider) error {
	grouper, able := provider.(cloud.Grouper)
	if !able {
		return nil
	}
	groups, err := grouper.Groups(ctx)
	if err != nil {
		return fmt.Errorf("listing groups: %w", err)
	}
	l.Groups = slices.SortedFunc(slices.Values(groups), func(a, b cloud.Group) int { return cmp.Compare(a.Name, b.Name) })
	l.Upcoming = map[string]bool{}
	for _, g := range l.Groups {
		if cloud.CheckerOf(provider).IsUpcoming(g.Name) {
			l.Upcoming[g.Name] = true
		}
	}
	return nil
}

// priceGroups gives a price to each group whose template lacks one. It asks the provider for those
// that are not in prices, and adds them. It prices all that it can, whatever it returns.
func (l *Listing) priceGroups(ctx context.Context, provider cloud.Provider, prices map[string]float64) (failure error) {
	pricer, able := provider.(cloud.Pricer)
	if !able {
		return nil
	}
	for i := range l.Groups {
		g := &l.Groups[i]
		if g.Template == nil || g.Template.Price > 0 {
			continue
		}
		if _, known := prices[g.Name]; !known {
			price, err := pricer.Price(ctx, *g)
			if effect.Ignore(err, errors.ErrUnsupported) == nil {
				prices[g.Name] = price
			} else {
				failure = cmp.Or(failure, fmt.Errorf("pricing group %s: %w", g.Name, err))
			}
		}
		g.Template = new(*g.Template)
		g.Template.Price = prices[g.Name]
	}
	return failure
}

func (l *Listing) readInstances(ctx context.Context, provider cloud.Provider) error {
	instances, err := provider.Instances(ctx)
	if err != nil {
		return fmt.Errorf("listing instances: %w", err)
	}
	l.Instances = slices.Clone(instances)
	slices.SortFunc(l.Instances, func(a, b cloud.Instance) int {
		return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID))
	})
	return nil
}
