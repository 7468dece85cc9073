package aws

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	asgtypes "github.com/aws/aws-sdk-go-v2/service/autoscaling/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/provider/aws/awslabels"
	"github.com/neap/neap/internal/provider/nodegroup"
)

// cloner makes managed node groups after an existing one. It is a nodegroup.Maker.
type cloner struct {
	*nodegroups
	ec2     *ec2.Client
	catalog *catalog
	groups  *scalingGroups
}

// cloneSource is the managed node group that a pool's new ones are made after.
type cloneSource struct {
	*ekstypes.Nodegroup
	// subnets are by zone.
	subnets map[string][]string
	rootGiB int32
}

func (c *cloner) source(ctx context.Context, name string) (*cloneSource, error) {
	managed, err := c.describe(ctx, name)
	if errors.Is(err, cloud.ErrNotFound) {
		return nil, nodegroup.Invalid("cloneFrom: the EKS cluster %s has no managed node group %q", c.cluster, name)
	} else if err != nil {
		return nil, err
	}
	s := &cloneSource{Nodegroup: managed, subnets: map[string][]string{}, rootGiB: aws.ToInt32(managed.DiskSize)}
	// EKS gives a custom image neither labels nor taints.
	if s.imageFor(instanceType{arch: "amd64"}) == "" {
		return nil, nodegroup.Invalid("cloneFrom: %s runs %s, and Neap clones only AL2023 and Bottlerocket", name, managed.AmiType)
	}
	if template := managed.LaunchTemplate; template != nil {
		spec, err := c.groups.templates.readTemplateVersion(ctx, &asgtypes.LaunchTemplateSpecification{LaunchTemplateId: template.Id, Version: template.Version})
		if err != nil {
			return nil, classify(err)
		}
		if spec.instanceType != "" {
			return nil, nodegroup.Invalid("cloneFrom: the launch template of %s sets an instance type, so a clone could have no other", name)
		}
		s.rootGiB = spec.rootGiB
	}
	subnets, err := describeSubnets(ctx, c.ec2, filter("subnet-id", managed.Subnets...))
	for _, subnet := range subnets {
		zone := aws.ToString(subnet.AvailabilityZone)
		s.subnets[zone] = append(s.subnets[zone], aws.ToString(subnet.SubnetId))
	}
	return s, err
}

// imageFor returns the image of the source's family that suits a type, or "" if EKS has none.
func (s *cloneSource) imageFor(t instanceType) ekstypes.AMITypes {
	family, _, _ := strings.Cut(string(s.AmiType), "_")
	parts := []string{family, map[string]string{"amd64": "x86_64", "arm64": "ARM_64"}[t.arch]}
	switch {
	case family != "AL2023" && family != "BOTTLEROCKET", family == "AL2023" && strings.HasPrefix(t.name, "a1."):
		return ""
	case t.accelerator != "":
		parts = append(parts, strings.ToUpper(t.accelerator))
	case family == "AL2023":
		parts = append(parts, "STANDARD")
	}
	if strings.HasSuffix(string(s.AmiType), "_FIPS") {
		parts = append(parts, "FIPS")
	}
	if image := ekstypes.AMITypes(strings.Join(parts, "_")); slices.Contains(image.Values(), image) {
		return image
	}
	return ""
}

// updatesFor keeps an update from taking more nodes than a clone may have, which EKS refuses.
func (s *cloneSource) updatesFor(size int32) *ekstypes.NodegroupUpdateConfig {
	if s.UpdateConfig == nil || aws.ToInt32(s.UpdateConfig.MaxUnavailable) <= size {
		return s.UpdateConfig
	}
	updates := *s.UpdateConfig
	updates.MaxUnavailable = &size
	return &updates
}

func capacityOnEKS(capacity cloud.CapacityType) ekstypes.CapacityTypes {
	if capacity == cloud.Spot {
		return ekstypes.CapacityTypesSpot
	}
	return ekstypes.CapacityTypesOnDemand
}

// machineTypes lists what a clone can be: any type that has an image, in the zones of its source.
func (c *cloner) machineTypes(ctx context.Context, cloneFrom string) (types []cloud.MachineType, _ error) {
	s, err := c.source(ctx, cloneFrom)
	if err != nil {
		return nil, err
	}
	all, err := c.catalog.readHardware(ctx)
	if err != nil {
		return nil, err
	}
	sold, err := c.catalog.MachineTypes(ctx, cloud.Pool{})
	for _, machine := range sold {
		t := all.types[machine.Name]
		machine.Allocatable = c.catalog.allocatable(t, &class{}, plainDisks(s.rootGiB))
		machine.Offerings = slices.DeleteFunc(machine.Offerings, func(sale cloud.Offering) bool { return s.subnets[sale.Zone] == nil })
		for i, sale := range machine.Offerings {
			machine.Offerings[i].Labels = map[string]string{awslabels.EBSZone: sale.Zone, labelEKSCapacity: string(capacityOnEKS(sale.CapacityType))}
		}
		if len(machine.Offerings) > 0 && s.imageFor(t) != "" {
			types = append(types, machine)
		}
	}
	return types, err
}

// Find implements nodegroup.Maker.
func (c *cloner) Find(ctx context.Context, group string) (nodegroup.Found, error) {
	managed, err := c.describe(ctx, group)
	if err != nil || !c.own(managed) {
		return nodegroup.Found{}, err
	}
	// A listing is to have it even if an earlier leader asked for it, and it has no Auto Scaling group yet.
	c.asked.Put(group, group)
	found := nodegroup.Found{Own: true, Empty: true, Leaving: managed.Status == ekstypes.NodegroupStatusDeleting}
	// EKS learns late of a target that was set on its Auto Scaling group.
	behind, err := c.groups.readGroups(ctx, tagQuery(map[string]string{tagEKSCluster: c.cluster, tagEKSNodegroup: group}))
	for _, g := range behind {
		found.Empty = found.Empty && g.sizes.Target == 0 && c.groups.delivered(g) == 0
	}
	found.Delete = func(ctx context.Context) error {
		c.settled.Forget(group)
		defer c.settled.Forget(group)
		_, err := c.eks.DeleteNodegroup(ctx, &eks.DeleteNodegroupInput{ClusterName: &c.cluster, NodegroupName: &group})
		return classify(err)
	}
	return found, err
}

// Make implements nodegroup.Maker.
func (c *cloner) Make(ctx context.Context, spec cloud.GroupSpec) error {
	s, err := c.source(ctx, spec.Pool.CloneFrom)
	if err != nil {
		return err
	}
	all, err := c.catalog.readHardware(ctx)
	if err != nil {
		return err
	}
	t := all.types[spec.Choice.MachineType]
	if s.imageFor(t) == "" || s.subnets[spec.Choice.Zone] == nil {
		return nodegroup.Invalid("a clone of %s cannot have %s in %s", spec.Pool.CloneFrom, spec.Choice.MachineType, spec.Choice.Zone)
	}
	input := &eks.CreateNodegroupInput{
		ClusterName: &c.cluster, NodegroupName: &spec.Name, NodeRole: s.NodeRole, Subnets: s.subnets[spec.Choice.Zone],
		AmiType: s.imageFor(t), InstanceTypes: []string{t.name}, CapacityType: capacityOnEKS(spec.Choice.CapacityType),
		ScalingConfig: &ekstypes.NodegroupScalingConfig{MinSize: new(int32(0)), DesiredSize: new(int32(0)), MaxSize: new(int32(spec.Max))},
		UpdateConfig:  s.updatesFor(int32(spec.Max)), Labels: maps.Clone(t.labels), Tags: map[string]string{},
	}
	// Its nodes are to have the labels by which its type was chosen.
	maps.Copy(input.Labels, nodegroup.NodeLabels(spec))
	for _, taint := range spec.Taints {
		input.Taints = append(input.Taints, ekstypes.Taint{Key: &taint.Key, Value: ifSet(taint.Value), Effect: ekstypes.TaintEffect(nodegroup.UpperEffect(taint.Effect))})
	}
	for key, value := range s.Tags {
		// Those of the tool that made the source would have that tool take the clone for its own.
		if !slices.ContainsFunc([]string{"aws:", autoscalerTagPrefix, "alpha.eksctl.io/", "eksctl."}, func(prefix string) bool { return strings.HasPrefix(key, prefix) }) {
			input.Tags[key] = value
		}
	}
	maps.Copy(input.Tags, map[string]string{tagCreated: spec.Name, tagPool: spec.Pool.Name, tagCluster: c.cluster})
	if template := s.LaunchTemplate; template != nil {
		input.LaunchTemplate = &ekstypes.LaunchTemplateSpecification{Id: template.Id, Version: template.Version}
	} else {
		input.DiskSize = s.DiskSize
		input.RemoteAccess = s.RemoteAccess
	}
	_, err = c.eks.CreateNodegroup(ctx, input)
	if err == nil {
		c.settled.Forget(spec.Name)
		c.asked.Put(spec.Name, spec.Name)
	}
	return classify(err)
}
