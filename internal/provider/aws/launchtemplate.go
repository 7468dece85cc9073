package aws

import (
	"cmp"
	"context"
	"encoding/base64"
	"log/slog"
	"maps"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/provider/aws/userdata"
	"github.com/neap/neap/internal/provider/memo"
	"github.com/neap/neap/internal/provider/nodegroup"
)

// launchTemplates makes the templates that fleets launch from, and deletes those that are out of use.
type launchTemplates struct {
	cluster string
	nomad   bool
	log     *slog.Logger
	ec2     *ec2.Client

	// inUse has, by name, when each template was made. None of these is ever deleted.
	inUse   memo.Recent[time.Time]
	sweeper sweeper
}

func newLaunchTemplates(opts Options, api clients) *launchTemplates {
	return &launchTemplates{
		cluster: opts.Cluster, nomad: opts.Nomad, log: opts.Log, ec2: api.ec2,
		inUse: memo.Recent[time.Time]{TTL: unusedLife}, sweeper: newSweeper(),
	}
}

// blueprint is how a class sets up instances of one type.
type blueprint struct {
	*class
	machine instanceType
	image   image
	// profile is a name or an ARN.
	profile string
}

// ensure makes sure of a template, and returns its name. The name follows from the
// contents, so a template is never changed and any process can make it again.
func (t *launchTemplates) ensure(ctx context.Context, b blueprint, req cloud.LaunchRequest) (string, error) {
	node := b.node(req, t.nomad)
	node.MaxPods = b.statedPods(b.machine)
	userData, err := node.Render()
	if err != nil {
		return "", nodegroup.Invalid("%s %s: %v", classKind, b.name, err)
	}
	ownTags := map[string]string{tagCluster: t.cluster, tagPool: req.Pool.Name}
	data := b.templateData(userData, ownTags)
	name := "neap-" + digest(t.cluster+digest(data))
	made, known := t.inUse.Get(name)
	if !known {
		_, err := t.ec2.CreateLaunchTemplate(ctx, &ec2.CreateLaunchTemplateInput{
			LaunchTemplateName: &name,
			LaunchTemplateData: data,
			TagSpecifications: []ec2types.TagSpecification{{
				ResourceType: ec2types.ResourceTypeLaunchTemplate,
				Tags:         tagList(ownTags),
			}},
		})
		if err != nil && codeOf(err) != "InvalidLaunchTemplateName.AlreadyExistsException" {
			return "", classify(err)
		}
		made = time.Now()
	}
	t.inUse.Put(name, made)
	return name, nil
}

// node is what the request's instances are to become, whatever their type. It holds no secret.
func (c *class) node(req cloud.LaunchRequest, nomad bool) userdata.Node {
	labels := map[string]string{model.LabelCapacityType: string(req.Choices[0].CapacityType)}
	maps.Copy(labels, req.Labels)
	return userdata.Node{Class: &c.AWSNodeClassSpec, Nomad: nomad, Labels: labels, Taints: req.Taints}
}

func (b blueprint) templateData(userData string, ownTags map[string]string) *ec2types.RequestLaunchTemplateData {
	// A fleet can tag its instances and their volumes, but only a template can tag their interfaces.
	interfaceTags := maps.Clone(ownTags)
	maps.Copy(interfaceTags, b.Tags)
	data := &ec2types.RequestLaunchTemplateData{
		ImageId:            &b.image.id,
		UserData:           new(base64.StdEncoding.EncodeToString([]byte(userData))),
		IamInstanceProfile: &ec2types.LaunchTemplateIamInstanceProfileSpecificationRequest{Name: &b.profile},
		MetadataOptions:    b.metadataOptions(),
		NetworkInterfaces:  b.interfaceRequests(b.machine),
		TagSpecifications:  []ec2types.LaunchTemplateTagSpecificationRequest{{ResourceType: ec2types.ResourceTypeNetworkInterface, Tags: tagList(interfaceTags)}},
	}
	if strings.HasPrefix(b.profile, "arn:") {
		data.IamInstanceProfile = &ec2types.LaunchTemplateIamInstanceProfileSpecificationRequest{Arn: &b.profile}
	}
	// A template with interfaces must have its security groups there.
	if len(data.NetworkInterfaces) == 0 {
		data.SecurityGroupIds = b.securityGroups
	}
	if b.placement.GroupId != nil {
		data.Placement = &ec2types.LaunchTemplatePlacementRequest{GroupId: b.placement.GroupId}
	}
	if b.DetailedMonitoring {
		data.Monitoring = &ec2types.LaunchTemplatesMonitoringRequest{Enabled: new(true)}
	}
	if b.NestedVirtualization {
		data.CpuOptions = &ec2types.LaunchTemplateCpuOptionsRequest{NestedVirtualization: ec2types.NestedVirtualizationSpecificationEnabled}
	}
	for _, disk := range b.disks(b.image) {
		data.BlockDeviceMappings = append(data.BlockDeviceMappings, diskRequest(disk))
	}
	return data
}

func (c *class) metadataOptions() *ec2types.LaunchTemplateInstanceMetadataOptionsRequest {
	options := &ec2types.LaunchTemplateInstanceMetadataOptionsRequest{
		HttpEndpoint:            ec2types.LaunchTemplateInstanceMetadataEndpointStateEnabled,
		HttpTokens:              ec2types.LaunchTemplateHttpTokensStateRequired,
		HttpPutResponseHopLimit: new(cmp.Or(c.Metadata.HopLimit, 1)),
		// An account may turn this on by default, and EC2 then refuses every tag with a slash in its key.
		InstanceMetadataTags: ec2types.LaunchTemplateInstanceMetadataTagsStateDisabled,
	}
	if c.Metadata.AllowV1 {
		options.HttpTokens = ec2types.LaunchTemplateHttpTokensStateOptional
	}
	if c.Metadata.IPv6 {
		options.HttpProtocolIpv6 = ec2types.LaunchTemplateInstanceMetadataProtocolIpv6Enabled
	}
	return options
}

func missingTemplate(code string) bool {
	return strings.HasPrefix(code, "InvalidLaunchTemplate") && strings.Contains(code, "NotFound")
}

// fresh reports whether a template is so new that EC2 may only be slow to learn of it.
func (t *launchTemplates) fresh(template orderTemplate) bool {
	made, ok := t.inUse.Get(template.Name)
	return ok && time.Since(made) < time.Minute
}

// forgetDeleted follows EC2's failure to find a template of an order. Someone has deleted any that is
// not fresh, and the next Prepare must make it again.
func (t *launchTemplates) forgetDeleted(o order) {
	for _, template := range o.Templates {
		if !t.fresh(template) {
			t.inUse.Forget(template.Name)
		}
	}
}

// sweep deletes the cluster's templates that are out of use.
func (t *launchTemplates) sweep(ctx context.Context) {
	t.sweeper.run(ctx, t.log, "launch templates", func(ctx context.Context) error {
		templates, err := collect(ctx, ec2.NewDescribeLaunchTemplatesPaginator(t.ec2, &ec2.DescribeLaunchTemplatesInput{
			Filters: []ec2types.Filter{filter("tag:"+tagCluster, t.cluster), filter("launch-template-name", "neap-*")},
		}), func(page *ec2.DescribeLaunchTemplatesOutput) []ec2types.LaunchTemplate { return page.LaunchTemplates })
		for _, template := range templates {
			if _, used := t.inUse.Get(aws.ToString(template.LaunchTemplateName)); !used && err == nil && time.Since(aws.ToTime(template.CreateTime)) > unusedLife {
				_, err = t.ec2.DeleteLaunchTemplate(ctx, &ec2.DeleteLaunchTemplateInput{LaunchTemplateId: template.LaunchTemplateId})
			}
		}
		return err
	})
}
