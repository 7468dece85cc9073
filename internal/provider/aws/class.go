package aws

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	strictjson "sigs.k8s.io/json"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/provider/nodegroup"
)

const classKind = "AWSNodeClass"

// class is a node class with its selectors resolved.
type class struct {
	v1alpha1.AWSNodeClassSpec
	name string
	// revision changes with the spec as it was written, and with nothing that was resolved.
	revision       string
	subnets        map[string]ec2types.Subnet // by zone
	securityGroups []string
	images         []image
}

func digest(value any) string {
	text, _ := json.Marshal(value) // only plain data comes here
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:10])
}

func (p *provider) class(ctx context.Context, pool cloud.Pool) (*class, error) {
	if pool.Class.Kind != classKind {
		return nil, nodegroup.Invalid("the pool %s needs a nodeClassRef of kind %s to launch instances", pool.Name, classKind)
	}
	return p.classes.get(ctx, pool.Class.Name+digest(pool.Class.Spec), func(ctx context.Context) (*class, error) {
		c, err := decodeClass(pool.Class, p.Nomad)
		if err != nil {
			return nil, nodegroup.Invalid("%s %s: %v", classKind, pool.Class.Name, err)
		}
		for _, resolve := range []func(context.Context, *class) error{p.resolveCluster, p.resolveSubnets, p.resolveSecurityGroups, p.resolveImages} {
			if err := resolve(ctx, c); err != nil {
				return nil, fmt.Errorf("%s %s: %w", classKind, c.name, err)
			}
		}
		return c, nil
	})
}

func decodeClass(document cloud.NodeClass, nomad bool) (*class, error) {
	c := &class{name: document.Name}
	if len(document.Spec) == 0 {
		return nil, errors.New("it has no spec")
	}
	unknown, err := strictjson.UnmarshalStrict(document.Spec, &c.AWSNodeClassSpec)
	err = errors.Join(append(unknown, err)...)
	if err != nil {
		return nil, err
	}
	lasting := c.AWSNodeClassSpec
	lasting.CapacityReservations = nil
	c.revision = digest(lasting)

	native := v1alpha1.BootstrapAL2023
	if nomad {
		native = v1alpha1.BootstrapNomad
	}
	c.Bootstrap = cmp.Or(c.Bootstrap, native)
	if c.Bootstrap != native && c.Bootstrap != v1alpha1.BootstrapCustom {
		return nil, fmt.Errorf("bootstrap must be %s or Custom for this orchestrator, not %q", native, c.Bootstrap)
	}
	return c, c.check(nomad)
}

// check repeats the rules of the CRD, which a class in a file has not been through.
func (c *class) check(nomad bool) error {
	var faults []error
	require := func(ok bool, format string, args ...any) {
		if !ok {
			faults = append(faults, fmt.Errorf(format, args...))
		}
	}
	require(len(c.Subnets) > 0, "subnets is required")
	require(len(c.SecurityGroups) > 0, "securityGroups is required")
	require(c.InstanceProfile != "", "instanceProfile is required")
	require(len(c.Images) > 0 || c.Bootstrap == v1alpha1.BootstrapAL2023, "the %s bootstrap needs images", c.Bootstrap)
	require(c.EKS == v1alpha1.AWSCluster{} || c.Bootstrap == v1alpha1.BootstrapAL2023, "eks is for the AL2023 bootstrap")
	require(nomad || len(c.Nomad.Servers) == 0, "nomad.servers is for Nomad")
	require(c.Nomad.ConfigDir == "" || c.Bootstrap == v1alpha1.BootstrapNomad, "nomad.configDir is for the Nomad bootstrap")
	require(!nomad || c.Kubelet.MaxPods == 0 && len(c.Kubelet.KubeReserved)+len(c.Kubelet.SystemReserved) == 0, "kubelet is for Kubernetes")
	require(c.Kubelet.MaxPods >= 0, "kubelet.maxPods must be positive")
	require(c.Metadata.HopLimit >= 0 && c.Metadata.HopLimit <= 64, "metadataOptions.hopLimit must be from 1 to 64")
	for _, s := range slices.Concat(c.Subnets, c.SecurityGroups, c.CapacityReservations) {
		require((s.ID == "") != (len(s.Tags) == 0), "a selector needs either id or tags")
	}
	for _, i := range c.Images {
		require((i.ID == "") != (i.SSMParameter == ""), "an image needs either id or ssmParameter")
		require(slices.Contains([]string{"", "nvidia", "amd", "neuron"}, i.Accelerator), "accelerator must be nvidia, amd or neuron, not %q", i.Accelerator)
	}
	devices := map[string]bool{}
	for _, d := range c.Disks {
		require(d.SizeGiB > 0, "a disk needs sizeGiB")
		require(!devices[d.Device], "two disks have the device %q", d.Device)
		devices[d.Device] = true
	}
	for _, key := range slices.Sorted(maps.Keys(c.Tags)) {
		require(!strings.HasPrefix(key, "neap.dev/") && !strings.HasPrefix(key, "aws:") && !strings.HasPrefix(key, tagOwnedPrefix), "the tag %s is reserved", key)
	}
	if _, err := base64.StdEncoding.DecodeString(c.EKS.CertificateAuthority); err != nil {
		faults = append(faults, fmt.Errorf("eks.certificateAuthority: %w", err))
	}
	if c.Bootstrap != v1alpha1.BootstrapCustom {
		_, err := splitUserData(c.UserData)
		faults = append(faults, err)
	}
	return errors.Join(faults...)
}

func (p *provider) resolveCluster(ctx context.Context, c *class) error {
	e := &c.EKS
	e.Name = cmp.Or(e.Name, p.Cluster)
	complete := e.Endpoint != "" && e.CertificateAuthority != "" && e.ServiceCIDR != "" && (e.Version != "" || len(c.Images) > 0)
	if complete || c.Bootstrap != v1alpha1.BootstrapAL2023 {
		return nil
	}
	out, err := p.eks.DescribeCluster(ctx, &eks.DescribeClusterInput{Name: &e.Name})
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

func tagFilters(tags map[string]string) []ec2types.Filter {
	var filters []ec2types.Filter
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		if tags[key] == "*" {
			filters = append(filters, filter("tag-key", key))
		} else {
			filters = append(filters, filter("tag:"+key, tags[key]))
		}
	}
	return filters
}

func selectorFilters(s v1alpha1.AWSSelector, idFilter string) []ec2types.Filter {
	if s.ID != "" {
		return []ec2types.Filter{filter(idFilter, s.ID)}
	}
	return tagFilters(s.Tags)
}

func (p *provider) resolveSubnets(ctx context.Context, c *class) error {
	c.subnets = map[string]ec2types.Subnet{}
	for _, selector := range c.Subnets {
		subnets, err := collect(ctx, ec2.NewDescribeSubnetsPaginator(p.ec2, &ec2.DescribeSubnetsInput{Filters: selectorFilters(selector, "subnet-id")}),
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
		return nodegroup.Invalid("no subnet in %s matches", p.Region)
	}
	return nil
}

func (p *provider) resolveSecurityGroups(ctx context.Context, c *class) error {
	for _, selector := range c.SecurityGroups {
		groups, err := collect(ctx, ec2.NewDescribeSecurityGroupsPaginator(p.ec2, &ec2.DescribeSecurityGroupsInput{Filters: selectorFilters(selector, "group-id")}),
			func(page *ec2.DescribeSecurityGroupsOutput) []ec2types.SecurityGroup { return page.SecurityGroups })
		if err != nil {
			return err
		}
		for _, group := range groups {
			c.securityGroups = append(c.securityGroups, aws.ToString(group.GroupId))
		}
	}
	if len(c.securityGroups) == 0 {
		return nodegroup.Invalid("no security group in %s matches", p.Region)
	}
	slices.Sort(c.securityGroups)
	c.securityGroups = slices.Compact(c.securityGroups)
	return nil
}

// Drift compares an instance with the class as it resolves now, which is at most a minute old.
func (p *provider) Drift(ctx context.Context, pool cloud.Pool, instance cloud.Instance) (string, error) {
	revision, imageID, launchedByNeap := strings.Cut(instance.Revision, "/")
	if !launchedByNeap {
		return "", nil
	}
	c, err := p.class(ctx, pool)
	if err != nil {
		return "", err
	}
	if revision != c.revision {
		return fmt.Sprintf("%s %s has changed", classKind, c.name), nil
	}
	all, err := p.readHardware(ctx)
	if err != nil {
		return "", err
	}
	if now, ok := c.imageFor(all.types[instance.MachineType]); ok && now.id != imageID {
		return fmt.Sprintf("the image is now %s, not %s", now.id, imageID), nil
	}
	return "", nil
}
