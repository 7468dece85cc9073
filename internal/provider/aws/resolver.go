package aws

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/ssm"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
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
	resolved cache[*class]
}

func newClassResolver(opts Options, api clients) *classResolver {
	return &classResolver{
		region: opts.Region, cluster: opts.Cluster, nomad: opts.Nomad, ec2: api.ec2, eks: api.eks, ssm: api.ssm,
		resolved: cache[*class]{ttl: time.Minute},
	}
}

func (r *classResolver) resolve(ctx context.Context, pool cloud.Pool) (*class, error) {
	if pool.Class.Kind != classKind {
		return nil, nodegroup.Invalid("the pool %s needs a nodeClassRef of kind %s to launch instances", pool.Name, classKind)
	}
	return r.resolved.get(ctx, pool.Class.Name+digest(pool.Class.Spec), func(ctx context.Context) (*class, error) {
		c, err := decodeClass(pool.Class, r.nomad)
		if err != nil {
			return nil, nodegroup.Invalid("%s %s: %v", classKind, pool.Class.Name, err)
		}
		for _, step := range []func(context.Context, *class) error{r.resolveCluster, r.resolveSubnets, r.resolveSecurityGroups, r.resolveImages} {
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
	complete := e.Endpoint != "" && e.CertificateAuthority != "" && e.ServiceCIDR != "" && (e.Version != "" || len(c.Images) > 0)
	if complete || c.Bootstrap != v1alpha1.BootstrapAL2023 {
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

func (r *classResolver) resolveSubnets(ctx context.Context, c *class) error {
	c.subnets = map[string]ec2types.Subnet{}
	for _, selector := range c.Subnets {
		subnets, err := collect(ctx, ec2.NewDescribeSubnetsPaginator(r.ec2, &ec2.DescribeSubnetsInput{Filters: selectorFilters(selector, "subnet-id")}),
			func(page *ec2.DescribeSubnetsOutput) []ec2types.Subnet { return page.Subnets })
		if err != nil {
			return err
		}
		for _, subnet := range subnets {
			zone := aws.ToString(subnet.AvailabilityZone)
			if best, ok := c.subnets[zone]; !ok || aws.ToInt32(subnet.AvailableIpAddressCount) > aws.ToInt32(best.AvailableIpAddressCount) {
				c.subnets[zone] = subnet
			}
		}
	}
	if len(c.subnets) == 0 {
		return nodegroup.Invalid("no subnet in %s matches", r.region)
	}
	return nil
}

func (r *classResolver) resolveSecurityGroups(ctx context.Context, c *class) error {
	for _, selector := range c.SecurityGroups {
		groups, err := collect(ctx, ec2.NewDescribeSecurityGroupsPaginator(r.ec2, &ec2.DescribeSecurityGroupsInput{Filters: selectorFilters(selector, "group-id")}),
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

func (r *classResolver) resolveImages(ctx context.Context, c *class) error {
	wanted := c.Images
	if len(wanted) == 0 {
		wanted = recommendedImages(c.EKS.Version)
	}
	for _, want := range wanted {
		if want.ID == "" {
			out, err := r.ssm.GetParameter(ctx, &ssm.GetParameterInput{Name: &want.SSMParameter})
			if codeOf(err) == "ParameterNotFound" && len(c.Images) == 0 {
				continue // not every version has every variant
			} else if err != nil {
				return fmt.Errorf("%s: %w", want.SSMParameter, classify(err))
			}
			want.ID = aws.ToString(out.Parameter.Value)
		}
		out, err := r.ec2.DescribeImages(ctx, &ec2.DescribeImagesInput{ImageIds: []string{want.ID}})
		if err != nil {
			return classify(err)
		}
		if len(out.Images) == 0 {
			return nodegroup.Invalid("there is no image %s in %s", want.ID, r.region)
		}
		c.images = append(c.images, newImage(out.Images[0], want.Accelerator))
	}
	if len(c.images) == 0 {
		return nodegroup.Invalid("there is no recommended image for EKS %s", c.EKS.Version)
	}
	return nil
}
