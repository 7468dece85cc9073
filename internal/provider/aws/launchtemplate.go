package aws

import (
	"cmp"
	"context"
	"encoding/base64"
	"log/slog"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/provider/nodegroup"
)

// templateLife is how long a launch template outlasts its last use. It is far longer than a
// stored request is retried.
const templateLife = 24 * time.Hour

// launchTemplates makes the templates that fleets launch from, and deletes those that are out of use.
type launchTemplates struct {
	cluster string
	nomad   bool
	log     *slog.Logger
	ec2     *ec2.Client

	// inUse has, by name, when each template was made. None of these is ever deleted.
	inUse   recent[time.Time]
	sweeps  cache[struct{}]
	started time.Time
}

func newLaunchTemplates(opts Options, api clients) *launchTemplates {
	return &launchTemplates{
		cluster: opts.Cluster, nomad: opts.Nomad, log: opts.Log, ec2: api.ec2,
		inUse: recent[time.Time]{ttl: templateLife}, sweeps: cache[struct{}]{ttl: time.Hour}, started: time.Now(),
	}
}

// ensure makes sure of a template, and returns its name. The name follows from the
// contents, so a template is never changed and any process can make it again.
func (t *launchTemplates) ensure(ctx context.Context, c *class, i image, req cloud.LaunchRequest) (string, error) {
	userData, err := c.userData(req, t.nomad)
	if err != nil {
		return "", nodegroup.Invalid("%s %s: %v", classKind, c.name, err)
	}
	data := c.templateData(i, userData)
	name := "neap-" + digest(t.cluster+digest(data))
	made, known := t.inUse.get(name)
	if !known {
		_, err := t.ec2.CreateLaunchTemplate(ctx, &ec2.CreateLaunchTemplateInput{
			LaunchTemplateName: &name,
			LaunchTemplateData: data,
			TagSpecifications: []ec2types.TagSpecification{{
				ResourceType: ec2types.ResourceTypeLaunchTemplate,
				Tags:         tagList(map[string]string{tagCluster: t.cluster, tagPool: req.Pool.Name}),
			}},
		})
		if err != nil && codeOf(err) != "InvalidLaunchTemplateName.AlreadyExistsException" {
			return "", classify(err)
		}
		made = time.Now()
	}
	t.inUse.put(name, made)
	return name, nil
}

func (c *class) templateData(i image, userData string) *ec2types.RequestLaunchTemplateData {
	data := &ec2types.RequestLaunchTemplateData{
		ImageId:            &i.id,
		UserData:           new(base64.StdEncoding.EncodeToString([]byte(userData))),
		IamInstanceProfile: &ec2types.LaunchTemplateIamInstanceProfileSpecificationRequest{Name: &c.InstanceProfile},
		SecurityGroupIds:   c.securityGroups,
		MetadataOptions: &ec2types.LaunchTemplateInstanceMetadataOptionsRequest{
			HttpEndpoint:            ec2types.LaunchTemplateInstanceMetadataEndpointStateEnabled,
			HttpTokens:              ec2types.LaunchTemplateHttpTokensStateRequired,
			HttpPutResponseHopLimit: new(cmp.Or(c.Metadata.HopLimit, 1)),
			// An account may turn this on by default, and EC2 then refuses every tag with a slash in its key.
			InstanceMetadataTags: ec2types.LaunchTemplateInstanceMetadataTagsStateDisabled,
		},
	}
	if strings.HasPrefix(c.InstanceProfile, "arn:") {
		data.IamInstanceProfile = &ec2types.LaunchTemplateIamInstanceProfileSpecificationRequest{Arn: &c.InstanceProfile}
	}
	if c.Metadata.AllowV1 {
		data.MetadataOptions.HttpTokens = ec2types.LaunchTemplateHttpTokensStateOptional
	}
	if ipv6 := strings.Contains(c.EKS.ServiceCIDR, ":"); ipv6 || c.PublicIP != nil {
		// A template with an interface must have its security groups there.
		primary := ec2types.LaunchTemplateInstanceNetworkInterfaceSpecificationRequest{
			DeviceIndex: aws.Int32(0), AssociatePublicIpAddress: c.PublicIP, Groups: c.securityGroups,
		}
		if ipv6 {
			primary.Ipv6AddressCount = aws.Int32(1)
		}
		data.SecurityGroupIds = nil
		data.NetworkInterfaces = append(data.NetworkInterfaces, primary)
	}
	for _, disk := range c.disks(i) {
		volume := &ec2types.LaunchTemplateEbsBlockDeviceRequest{
			VolumeSize: &disk.SizeGiB, VolumeType: ec2types.VolumeType(cmp.Or(disk.Type, "gp3")), Iops: disk.IOPS, Throughput: disk.Throughput,
			Encrypted: cmp.Or(disk.Encrypted, new(true)), DeleteOnTermination: new(true),
		}
		if disk.KMSKeyID != "" {
			volume.KmsKeyId = &disk.KMSKeyID
		}
		data.BlockDeviceMappings = append(data.BlockDeviceMappings, ec2types.LaunchTemplateBlockDeviceMappingRequest{DeviceName: &disk.Device, Ebs: volume})
	}
	return data
}

func missingTemplate(code string) bool {
	return strings.HasPrefix(code, "InvalidLaunchTemplate") && strings.Contains(code, "NotFound")
}

// fresh reports whether a template is so new that EC2 may only be slow to learn of it.
func (t *launchTemplates) fresh(template orderTemplate) bool {
	made, ok := t.inUse.get(template.Name)
	return ok && time.Since(made) < time.Minute
}

// forgetDeleted follows EC2's failure to find a template of an order. Someone has deleted any that is
// not fresh, and the next Prepare must make it again.
func (t *launchTemplates) forgetDeleted(o order) {
	for _, template := range o.Templates {
		if !t.fresh(template) {
			t.inUse.forget(template.Name)
		}
	}
}

// sweep deletes, at most hourly, the cluster's templates that are out of use: a region may
// have only so many. A process waits an hour first, for the requests that its predecessor stored.
func (t *launchTemplates) sweep(ctx context.Context) {
	if time.Since(t.started) < time.Hour {
		return
	}
	_, _ = t.sweeps.get(ctx, "", func(ctx context.Context) (struct{}, error) {
		templates, err := collect(ctx, ec2.NewDescribeLaunchTemplatesPaginator(t.ec2, &ec2.DescribeLaunchTemplatesInput{
			Filters: []ec2types.Filter{filter("tag:"+tagCluster, t.cluster), filter("launch-template-name", "neap-*")},
		}), func(page *ec2.DescribeLaunchTemplatesOutput) []ec2types.LaunchTemplate { return page.LaunchTemplates })
		for _, template := range templates {
			if _, used := t.inUse.get(aws.ToString(template.LaunchTemplateName)); !used && err == nil && time.Since(aws.ToTime(template.CreateTime)) > templateLife {
				_, err = t.ec2.DeleteLaunchTemplate(ctx, &ec2.DeleteLaunchTemplateInput{LaunchTemplateId: template.LaunchTemplateId})
			}
		}
		if err != nil {
			t.log.Warn("could not delete old launch templates", "error", err)
		}
		return struct{}{}, nil
	})
}
