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
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/ssm"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/provider/aws/awsclass"
	"github.com/neap/neap/internal/provider/memo"
	"github.com/neap/neap/internal/provider/nodegroup"
)

// classResolver turns node classes into the subnets, security groups and images that they select.
type classResolver struct {
	region, cluster string
	nomad           bool
	ec2             *ec2.Client
	eks             *eks.Client
	ssm             *ssm.Client

	// resolved is by name and spec, so an edit shows at once. Its classes are shared, and never changed.
	resolved memo.Cache[*class]
}

func newClassResolver(opts Options, api clients) *classResolver {
	return &classResolver{
		region: opts.Region, cluster: opts.Cluster, nomad: opts.Nomad, ec2: api.ec2, eks: api.eks, ssm: api.ssm,
		resolved: memo.Cache[*class]{TTL: time.Minute},
	}
}

func (r *classResolver) resolve(ctx context.Context, pool cloud.Pool) (*class, error) {
	if pool.Class.Kind != classKind {
		return nil, nodegroup.Invalid("the pool %s needs a nodeClassRef of kind %s to launch instances", pool.Name, classKind)
	}
	return r.resolved.Get(ctx, pool.Class.Name+digest(pool.Class.Spec), func(ctx context.Context) (*class, error) {
		c, err := decodeClass(pool.Class, r.nomad)
		if err != nil {
			return nil, nodegroup.Invalid("%s %s: %v", classKind, pool.Class.Name, err)
		}
		for _, step := range []func(context.Context, *class) error{r.resolveCluster, r.resolveSubnets, r.resolvePlacement, r.resolveSecurityGroups, r.resolveImages} {
			if err := step(ctx, c); err != nil {
				return nil, fmt.Errorf("%s %s: %w", classKind, c.name, err)
			}
		}
		return c, nil
	})
}

func (r *classResolver) resolveCluster(ctx context.Context, c *class) error {
	e := &c.EKS
	e.Name = cmp.Or(e.Name, r.cluster)
	_, ofEKS := awsclass.Latest(c.Bootstrap)
	lacksAddress := ofEKS && (e.Endpoint == "" || e.CertificateAuthority == "" || e.ServiceCIDR == "")
	lacksVersion := e.Version == "" && slices.ContainsFunc(c.wantedImages(), func(i v1alpha1.AWSImage) bool { return i.Alias != "" })
	if !lacksAddress && !lacksVersion {
		return nil
	}
	out, err := r.eks.DescribeCluster(ctx, &eks.DescribeClusterInput{Name: &e.Name})
	if err != nil {
		return classify(err)
	}
	if out.Cluster == nil || out.Cluster.CertificateAuthority == nil || out.Cluster.KubernetesNetworkConfig == nil {
		return fmt.Errorf("the EKS cluster %s is not ready", e.Name)
	}
	network := out.Cluster.KubernetesNetworkConfig
	e.Version = cmp.Or(e.Version, aws.ToString(out.Cluster.Version))
	e.Endpoint = cmp.Or(e.Endpoint, aws.ToString(out.Cluster.Endpoint))
	e.CertificateAuthority = cmp.Or(e.CertificateAuthority, aws.ToString(out.Cluster.CertificateAuthority.Data))
	e.ServiceCIDR = cmp.Or(e.ServiceCIDR, aws.ToString(network.ServiceIpv6Cidr), aws.ToString(network.ServiceIpv4Cidr))
	return nil
}

func selectorFilters(s v1alpha1.AWSSelector, idFilter string) []ec2types.Filter {
	if s.ID != "" {
		return []ec2types.Filter{filter(idFilter, s.ID)}
	}
	return tagFilters(s.Tags)
}

func describeSubnets(ctx context.Context, client *ec2.Client, filters ...ec2types.Filter) ([]ec2types.Subnet, error) {
	return collect(ctx, ec2.NewDescribeSubnetsPaginator(client, &ec2.DescribeSubnetsInput{Filters: filters}),
		func(page *ec2.DescribeSubnetsOutput) []ec2types.Subnet { return page.Subnets })
}

func (r *classResolver) resolveSubnets(ctx context.Context, c *class) error {
	byID := map[string]ec2types.Subnet{}
	for _, selector := range c.Subnets {
		subnets, err := describeSubnets(ctx, r.ec2, selectorFilters(selector, "subnet-id")...)
		if err != nil {
			return err
		}
		for _, subnet := range subnets {
			byID[aws.ToString(subnet.SubnetId)] = subnet
		}
	}
	if len(byID) == 0 {
		return nodegroup.Invalid("no subnet in %s matches", r.region)
	}
	c.subnets = map[string][]ec2types.Subnet{}
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		zone := aws.ToString(byID[id].AvailabilityZone)
		c.subnets[zone] = append(c.subnets[zone], byID[id])
	}
	return nil
}

// resolvePlacement follows resolveSubnets: a cluster placement group that has instances leaves only their zone.
func (r *classResolver) resolvePlacement(ctx context.Context, c *class) error {
	if c.PlacementGroup == nil {
		return nil
	}
	query := &ec2.DescribePlacementGroupsInput{GroupNames: []string{c.PlacementGroup.Name}}
	if c.PlacementGroup.ID != "" {
		query = &ec2.DescribePlacementGroupsInput{GroupIds: []string{c.PlacementGroup.ID}}
	}
	out, err := r.ec2.DescribePlacementGroups(ctx, query)
	if err != nil {
		return classify(err)
	}
	if len(out.PlacementGroups) == 0 || out.PlacementGroups[0].State != ec2types.PlacementGroupStateAvailable {
		return nodegroup.Invalid("the placement group %s is not available in %s", cmp.Or(c.PlacementGroup.ID, c.PlacementGroup.Name), r.region)
	}
	c.placement = out.PlacementGroups[0]
	if c.placement.Strategy != ec2types.PlacementStrategyCluster {
		return nil
	}
	members, err := describeInstances(ctx, r.ec2,
		filter("placement-group-name", aws.ToString(c.placement.GroupName)), filter("instance-state-name", "pending", "running"))
	if err != nil || len(members) == 0 {
		return err
	}
	zone := zoneOf(members[0])
	if len(c.subnets[zone]) == 0 {
		return nodegroup.Invalid("the placement group's instances are in %s, where no subnet matches", zone)
	}
	c.subnets = map[string][]ec2types.Subnet{zone: c.subnets[zone]}
	return nil
}

func (c *class) vpcs() (ids []string) {
	for _, subnet := range slices.Concat(slices.Collect(maps.Values(c.subnets))...) {
		ids = append(ids, aws.ToString(subnet.VpcId))
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

func (r *classResolver) resolveSecurityGroups(ctx context.Context, c *class) error {
	for _, selector := range c.SecurityGroups {
		filters := selectorFilters(selector, "group-id")
		if selector.Name != "" {
			// A name is unique only within a VPC.
			filters = []ec2types.Filter{filter("group-name", selector.Name), filter("vpc-id", c.vpcs()...)}
		}
		groups, err := collect(ctx, ec2.NewDescribeSecurityGroupsPaginator(r.ec2, &ec2.DescribeSecurityGroupsInput{Filters: filters}),
			func(page *ec2.DescribeSecurityGroupsOutput) []ec2types.SecurityGroup { return page.SecurityGroups })
		if err != nil {
			return err
		}
		for _, group := range groups {
			c.securityGroups = append(c.securityGroups, aws.ToString(group.GroupId))
		}
	}
	if len(c.securityGroups) == 0 {
		return nodegroup.Invalid("no security group in %s matches", r.region)
	}
	slices.Sort(c.securityGroups)
	c.securityGroups = slices.Compact(c.securityGroups)
	return nil
}
