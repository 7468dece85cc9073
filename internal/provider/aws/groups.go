package aws

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/provider/memo"
	"github.com/neap/neap/internal/provider/nodegroup"
)

const (
	// failureWindow is how long a failed launch explains a group that is short of its target.
	failureWindow = 30 * time.Minute
	// clockSlack allows for the difference between this machine's clock and AWS's.
	clockSlack = 2 * time.Second
	// priceWait is how long a listing of groups waits for the first prices.
	priceWait = 10 * time.Second
)

// scalingGroups reads and resizes the cluster's Auto Scaling groups. It is the provider's cloud.Grouper.
type scalingGroups struct {
	region     string
	discovery  discovery
	log        *slog.Logger
	scaling    *autoscaling.Client
	prices     *priceSource
	templates  *groupTemplates
	nodegroups *nodegroups

	// locks are held from the read of a group to the write that rests on it.
	locks nodegroup.Locks
	// missed holds the named groups that were lately reported as not found.
	missed memo.Recent[struct{}]
	// Auto Scaling is eventually consistent, so what was just done is remembered.
	removed memo.Recent[struct{}]  // members terminated, by EC2 id
	grown   memo.Recent[time.Time] // by group
	// protected has what Neap has protected from scale-in and not yet released, by group. An entry changes only under its group's lock.
	protected memo.Recent[protection]
}

func newScalingGroups(opts Options, api clients, found discovery, prices *priceSource, templates *groupTemplates) *scalingGroups {
	return &scalingGroups{
		region: opts.Region, discovery: found, log: opts.Log, scaling: api.scaling, prices: prices, templates: templates,
		nodegroups: newNodegroups(opts, api),
		missed:     memo.Recent[struct{}]{TTL: time.Hour},
		removed:    memo.Recent[struct{}]{TTL: consistencyLag},
		grown:      memo.Recent[time.Time]{TTL: failureWindow},
		protected:  memo.Recent[protection]{TTL: unusedLife},
	}
}

func (s *scalingGroups) Groups(ctx context.Context) ([]cloud.Group, error) {
	found, err := s.discover(ctx)
	if err != nil {
		return nil, err
	}
	for name := range s.discovery.named {
		if _, told := s.missed.Get(name); found[name] == nil && !told {
			s.missed.Put(name, struct{}{})
			s.log.Warn("--aws-group names no Auto Scaling group of this region", "group", name, "region", s.region)
		}
	}
	if len(found) == 0 {
		return nil, nil
	}
	// Groups can do without prices, and a network that drops calls to the Pricing API must not stall them.
	brief, cancel := context.WithTimeout(ctx, priceWait)
	defer cancel()
	list, unpriced := s.prices.read(brief)
	var groups []cloud.Group
	for _, name := range slices.Sorted(maps.Keys(found)) {
		g := found[name]
		s.release(ctx, name)
		group := g.sizes
		group.Pool = g.tags[tagPool]
		group.Options, group.Warnings = nodegroup.ParseOptions(nodegroup.WithPrefix(g.tags, templateTagPrefix+"autoscaling-options/"))
		group.Warnings = append(group.Warnings, g.warnings()...)
		// One group that cannot be described must not hide the others.
		warn := func(err error) { group.Warnings = append(group.Warnings, err.Error()) }
		if unpriced != nil {
			warn(fmt.Errorf("it has no price: %w", unpriced))
		}
		group.Template, err = s.templates.describe(ctx, g, list, warn)
		if err != nil {
			warn(fmt.Errorf("it cannot grow from zero: %w", err))
		}
		group.Failure, err = s.failure(ctx, g)
		if err != nil {
			warn(fmt.Errorf("its launch failures cannot be read: %w", err))
		}
		groups = append(groups, group)
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return groups, nil
}

func (g *scalingGroup) warnings() (warnings []string) {
	if len(g.AvailabilityZones) > 1 && !g.suspended("AZRebalance") {
		warnings = append(warnings, "AZRebalance is on, so AWS may terminate busy instances to even out the zones: suspend that process")
	}
	if g.weighted {
		warnings = append(warnings, "its capacity is weighted and does not count instances, so Neap does not resize it")
	}
	return warnings
}

// memberState returns false for an instance that does not count towards the target and is not on its way out.
func (s *scalingGroups) memberState(member asgtypes.Instance) (cloud.InstanceState, bool) {
	_, removed := s.removed.Get(aws.ToString(member.InstanceId))
	switch stage, _, _ := strings.Cut(string(member.LifecycleState), ":"); {
	case slices.Contains([]string{"Terminated", "Warmed", "Detaching", "Detached", "EnteringStandby", "Standby"}, stage):
		return "", false
	case stage == "Terminating" || removed:
		return cloud.Stopping, true
	case stage == "Pending":
		return cloud.Starting, true
	}
	return cloud.Running, true
}

func (s *scalingGroups) delivered(g *scalingGroup) (count int) {
	for _, member := range g.Instances {
		if state, counted := s.memberState(member); counted && state != cloud.Stopping {
			count++
		}
	}
	return count
}

// withGroup reads a group and acts on it while no other caller does.
func (s *scalingGroups) withGroup(ctx context.Context, name string, act func(*scalingGroup) error) error {
	unlock, err := s.locks.Lock(ctx, name)
	if err != nil {
		return err
	}
	defer unlock()
	g, err := s.readGroup(ctx, name)
	if err != nil {
		return err
	}
	return act(g)
}

func (s *scalingGroups) setTarget(ctx context.Context, group string, target int) error {
	_, err := s.scaling.SetDesiredCapacity(ctx, &autoscaling.SetDesiredCapacityInput{AutoScalingGroupName: &group, DesiredCapacity: new(int32(target))})
	return classify(err)
}

func (s *scalingGroups) Grow(ctx context.Context, group string, from, to int) error {
	return s.withGroup(ctx, group, func(g *scalingGroup) error {
		if must, err := nodegroup.MustGrow(g.sizes, from, to); !must {
			return err
		}
		s.grown.Put(group, time.Now().Add(-clockSlack))
		return s.setTarget(ctx, group, to)
	})
}

// Cancel has no compare-and-set to rely on. If an instance lands as the target falls, the group
// picks a victim by its own policy, often the oldest. So every instance in service is protected
// first, and stays so for a while: a launch can show up late, and Terminate is not hindered by it.
func (s *scalingGroups) Cancel(ctx context.Context, group string, from, to int) error {
	return s.withGroup(ctx, group, func(g *scalingGroup) error {
		if must, err := nodegroup.MustCancel(g.sizes, s.delivered(g), from, to); !must {
			return err
		}
		if err := s.protect(ctx, g); err != nil {
			return err
		}
		g, err := s.readGroup(ctx, group)
		if err != nil {
			return err
		}
		if must, err := nodegroup.MustCancel(g.sizes, s.delivered(g), from, to); !must {
			return err
		}
		if err := s.setTarget(ctx, group, to); err != nil {
			return err
		}
		g, err = s.readGroup(ctx, group)
		if err != nil {
			return errors.New("reading the lowered target back: " + err.Error()) // not a refusal: the write is done
		}
		if s.delivered(g) <= to {
			return nil
		}
		if err := s.setTarget(ctx, group, from); err != nil {
			return errors.New("restoring the target: " + err.Error())
		}
		return fmt.Errorf("an instance joined %s during the call: %w", group, cloud.ErrConflict)
	})
}

func (s *scalingGroups) terminateMember(ctx context.Context, group, id string) error {
	err := s.withGroup(ctx, group, func(g *scalingGroup) error {
		i := slices.IndexFunc(g.Instances, func(member asgtypes.Instance) bool { return aws.ToString(member.InstanceId) == id })
		if i < 0 {
			return fmt.Errorf("%s is tagged as a member of %s, which does not list it", id, group)
		}
		switch state, counted := s.memberState(g.Instances[i]); {
		case state == cloud.Stopping:
			return nil
		case !counted:
			return nodegroup.Invalid("%s is %s in %s", id, g.Instances[i].LifecycleState, group)
		case g.weighted:
			return nodegroup.Invalid("the capacity of %s is weighted", group)
		}
		// Each call lowers the target, so the SDK must not repeat one whose reply was lost. At the
		// group's own minimum AWS refuses to lower it, and a broken instance can only be replaced.
		_, err := s.scaling.TerminateInstanceInAutoScalingGroup(ctx, &autoscaling.TerminateInstanceInAutoScalingGroupInput{
			InstanceId: &id, ShouldDecrementDesiredCapacity: new(aws.ToInt32(g.DesiredCapacity) > aws.ToInt32(g.MinSize)),
		}, func(o *autoscaling.Options) {
			o.Retryer = aws.NopRetryer{}
			o.RetryMaxAttempts = 0
		})
		if err == nil {
			s.removed.Put(id, struct{}{})
		}
		return classify(err)
	})
	if errors.Is(err, cloud.ErrNotFound) {
		// It is the group that was not found. The instance is still there.
		return nodegroup.Invalid("%s belongs to %s, which is not one of the cluster's groups", id, group)
	}
	return err
}
