package aws

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/provider/nodegroup"
)

// consistencyLag is how long a read may miss a write: AWS advises allowing up to five minutes.
const consistencyLag = 5 * time.Minute

func (p *provider) describe(ctx context.Context, filters ...ec2types.Filter) ([]ec2types.Instance, error) {
	return collect(ctx, ec2.NewDescribeInstancesPaginator(p.ec2, &ec2.DescribeInstancesInput{Filters: filters, MaxResults: aws.Int32(1000)}),
		func(page *ec2.DescribeInstancesOutput) (instances []ec2types.Instance) {
			for _, reservation := range page.Reservations {
				instances = append(instances, reservation.Instances...)
			}
			return instances
		})
}

// describeByID uses a filter, because one unknown id among InstanceIds fails the whole call.
func (p *provider) describeByID(ctx context.Context, ids []string) (map[string]ec2types.Instance, error) {
	found, err := p.describe(ctx, filter("instance-id", ids...))
	byID := map[string]ec2types.Instance{}
	for _, described := range found {
		byID[aws.ToString(described.InstanceId)] = described
	}
	return byID, err
}

func stateOf(described ec2types.Instance) ec2types.InstanceStateName {
	return cmp.Or(described.State, &ec2types.InstanceState{}).Name
}

func gone(described ec2types.Instance) bool {
	return stateOf(described) == ec2types.InstanceStateNameTerminated
}

func (p *provider) instance(described ec2types.Instance) cloud.Instance {
	id := aws.ToString(described.InstanceId)
	tags := tagMap(described.Tags)
	zone := aws.ToString(cmp.Or(described.Placement, &ec2types.Placement{}).AvailabilityZone)
	listedIn, _ := p.members.get(id)
	instance := cloud.Instance{
		ID: providerID(zone, id), Group: cmp.Or(tags[tagGroup], listedIn), Created: aws.ToTime(described.LaunchTime),
		Choice: cloud.Choice{MachineType: string(described.InstanceType), Zone: zone, CapacityType: cloud.OnDemand},
		// A stopped instance counts as running: it stays, with its disks, until it is terminated.
		State: cloud.Running,
	}
	if _, removed := p.removed.get(id); removed || gone(described) || stateOf(described) == ec2types.InstanceStateNameShuttingDown {
		instance.State = cloud.Stopping
	} else if stateOf(described) == ec2types.InstanceStateNamePending {
		instance.State = cloud.Starting
	}
	if described.InstanceLifecycle == ec2types.InstanceLifecycleTypeSpot {
		instance.CapacityType = cloud.Spot
	} else if described.CapacityReservationId != nil && tags[tagCapacityType] == string(cloud.Reserved) {
		instance.CapacityType = cloud.Reserved
	}
	if tags[tagCluster] == p.Cluster && tags[tagToken] != "" && instance.Group == "" {
		instance.Pool = tags[tagPool]
		instance.Token = tags[tagToken]
		instance.Revision = tags[tagRevision] + "/" + aws.ToString(described.ImageId)
	}
	return instance
}

func (p *provider) Instances(ctx context.Context) ([]cloud.Instance, error) {
	instances, err := p.groupMembers(ctx)
	if err != nil || p.Cluster == "" {
		return instances, err
	}
	launched, err := p.describe(ctx, filter("tag:"+tagCluster, p.Cluster))
	if err != nil {
		return nil, err
	}
	for _, described := range launched {
		if instance := p.instance(described); !gone(described) && instance.Token != "" {
			instances = append(instances, instance)
		}
	}
	return instances, nil
}

// groupMembers takes membership from Auto Scaling and the rest from EC2, which alone knows spot from on-demand.
func (p *provider) groupMembers(ctx context.Context) ([]cloud.Instance, error) {
	groups, err := p.discover(ctx)
	if err != nil {
		return nil, err
	}
	details := map[string]ec2types.Instance{}
	for names := range slices.Chunk(slices.Sorted(maps.Keys(groups)), batchSize) {
		found, err := p.describe(ctx, filter("tag:"+tagGroup, names...))
		if err != nil {
			return nil, err
		}
		for _, described := range found {
			details[aws.ToString(described.InstanceId)] = described
		}
	}
	var instances []cloud.Instance
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		for _, member := range groups[name].Instances {
			id := aws.ToString(member.InstanceId)
			zone := aws.ToString(member.AvailabilityZone)
			state, counted := p.memberState(member)
			described, known := details[id]
			if !counted || gone(described) {
				continue
			}
			p.members.put(id, name)
			instance := cloud.Instance{ID: providerID(zone, id), Group: name, Choice: cloud.Choice{MachineType: aws.ToString(member.InstanceType), Zone: zone}}
			if known {
				instance = p.instance(described)
			}
			if instance.State != cloud.Stopping {
				instance.State = state
			}
			instances = append(instances, instance)
		}
	}
	return instances, nil
}

// lookup returns ErrNotFound for an instance that EC2 does not know, unless it may only be too new.
func (p *provider) lookup(ctx context.Context, providerID string) (cloud.Instance, map[string]string, error) {
	id, err := ec2ID(providerID)
	if err != nil {
		return cloud.Instance{}, nil, err
	}
	described, found, err := p.lookups.do(ctx, id)
	switch {
	case err != nil:
		return cloud.Instance{}, nil, err
	case found && !gone(described):
		return p.instance(described), tagMap(described.Tags), nil
	case found:
		p.launched.forget(id)
		p.members.forget(id)
	}
	if instance, ok := p.launched.get(id); ok {
		return instance, nil, nil
	}
	if group, ok := p.members.get(id); ok {
		return cloud.Instance{ID: providerID, State: cloud.Starting, Group: group}, nil, nil
	}
	return cloud.Instance{}, nil, fmt.Errorf("%s: %w", id, cloud.ErrNotFound)
}

func (p *provider) Instance(ctx context.Context, id string) (cloud.Instance, error) {
	instance, _, err := p.lookup(ctx, id)
	return instance, err
}

func (p *provider) Terminate(ctx context.Context, providerID string) error {
	instance, tags, err := p.lookup(ctx, providerID)
	if err != nil || instance.State == cloud.Stopping {
		return err
	}
	id, _ := ec2ID(providerID)
	if instance.Group != "" {
		return p.terminateMember(ctx, instance.Group, id)
	}
	// An instance that another autoscaler launched for this very cluster may have been adopted.
	adoptable := tags[tagCluster] == "" && tags[tagOwnedPrefix+p.Cluster] == "owned"
	if instance.Token == "" && tags[tagCluster] != p.Cluster && !adoptable {
		return nodegroup.Invalid("%s is not tagged as an instance of the cluster %s", id, p.Cluster)
	}
	failure, _, err := p.terminations.do(ctx, id)
	return cmp.Or(err, failure)
}

func (p *provider) terminateByID(ctx context.Context, ids []string) (map[string]error, error) {
	_, err := p.ec2.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: ids})
	_, refused := cloud.Definite(classify(err))
	switch {
	case refused && len(ids) > 1:
		// One protected or unknown instance fails the call for the others.
		failures := map[string]error{}
		for _, id := range ids {
			_, failures[id] = p.terminateByID(ctx, []string{id})
		}
		return failures, nil
	case codeOf(err) == "InvalidInstanceID.NotFound":
		// It was seen or launched a moment ago, so this is lag and the call is worth repeating.
		return nil, err
	}
	return nil, classify(err)
}
