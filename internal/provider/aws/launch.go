package aws

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/provider/nodegroup"
)

const (
	orderFormat = 1
	// maxFleetTypes and maxOverrides keep a fleet request, and the order stored for it, small.
	maxFleetTypes = 60
	maxOverrides  = 300
)

// order is all that a fleet request takes from outside its cloud.LaunchRequest. EC2 refuses a
// changed request under the same token, so fleetRequest must stay the same for a given Format.
type order struct {
	Format       int               `json:"format"`
	Templates    []orderTemplate   `json:"templates"`
	Subnets      map[string]string `json:"subnets"` // by zone
	Reservations []string          `json:"reservations,omitempty"`
	Tags         map[string]string `json:"tags"`
}

type orderTemplate struct {
	Name  string   `json:"name"`
	Image string   `json:"image"`
	Types []string `json:"types"`
}

func (o *order) templateOf(machineType string) int {
	return slices.IndexFunc(o.Templates, func(t orderTemplate) bool { return slices.Contains(t.Types, machineType) })
}

func (p *provider) Prepare(ctx context.Context, req cloud.LaunchRequest) ([]byte, error) {
	if req.Count < 1 || len(req.Choices) == 0 || req.Token == "" {
		return nil, nodegroup.Invalid("a launch needs a token, a count and choices")
	}
	c, err := p.class(ctx, req.Pool)
	if err != nil {
		return nil, err
	}
	all, err := p.readHardware(ctx)
	if err != nil {
		return nil, err
	}
	o := order{Format: orderFormat, Subnets: map[string]string{}, Tags: p.instanceTags(c, req)}
	types := 0
	for _, choice := range req.Choices {
		t := all.types[choice.MachineType]
		subnet, inZone := c.subnets[choice.Zone]
		image, bootable := c.imageFor(t)
		if !inZone || !bootable {
			continue
		}
		o.Subnets[choice.Zone] = aws.ToString(subnet.SubnetId)
		if o.templateOf(t.name) >= 0 || types == maxFleetTypes {
			continue
		}
		types++
		i := slices.IndexFunc(o.Templates, func(known orderTemplate) bool { return known.Image == image.id })
		if i < 0 {
			name, err := p.launchTemplate(ctx, c, image, req)
			if err != nil {
				return nil, err
			}
			i = len(o.Templates)
			o.Templates = append(o.Templates, orderTemplate{Name: name, Image: image.id})
		}
		o.Templates[i].Types = append(o.Templates[i].Types, t.name)
	}
	if types == 0 {
		return nil, nodegroup.Invalid("%s %s has a subnet and an image for none of the choices", classKind, c.name)
	}
	if req.Choices[0].CapacityType == cloud.Reserved {
		o.Reservations, err = p.reservationsFor(ctx, c, req.Choices)
		if err != nil {
			return nil, err
		}
	}
	p.sweepTemplates(ctx)
	return json.Marshal(o)
}

func (p *provider) instanceTags(c *class, req cloud.LaunchRequest) map[string]string {
	tags := map[string]string{"Name": p.Cluster + "/" + req.Pool.Name}
	maps.Copy(tags, c.Tags)
	maps.Copy(tags, map[string]string{
		tagCluster: p.Cluster, tagPool: req.Pool.Name, tagToken: req.Token,
		tagRevision: c.revision, tagCapacityType: string(req.Choices[0].CapacityType),
	})
	if !p.Nomad {
		tags[tagOwnedPrefix+cmp.Or(c.EKS.Name, p.Cluster)] = "owned"
	}
	return tags
}

func (p *provider) reservationsFor(ctx context.Context, c *class, choices []cloud.Choice) ([]string, error) {
	all, err := p.reservations(ctx, c)
	if err != nil {
		return nil, err
	}
	var ids []string
	for _, choice := range choices {
		for _, reservation := range reservationsOf(all, typeInZone{choice.MachineType, choice.Zone}) {
			ids = append(ids, aws.ToString(reservation.CapacityReservationId))
		}
	}
	if len(ids) == 0 {
		return nil, &cloud.Error{Kind: cloud.NoCapacity, Message: "no capacity reservation is active for these choices"}
	}
	return ids, nil
}

func tagList(tags map[string]string) []ec2types.Tag {
	var list []ec2types.Tag
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		list = append(list, ec2types.Tag{Key: &key, Value: new(tags[key])})
	}
	return list
}

func (o *order) fleetRequest(req cloud.LaunchRequest) *ec2.CreateFleetInput {
	input := &ec2.CreateFleetInput{
		Type:                        ec2types.FleetTypeInstant,
		ClientToken:                 &req.Token,
		TargetCapacitySpecification: &ec2types.TargetCapacitySpecificationRequest{TotalTargetCapacity: new(int32(req.Count))},
	}
	for _, kind := range []ec2types.ResourceType{ec2types.ResourceTypeInstance, ec2types.ResourceTypeVolume, ec2types.ResourceTypeFleet} {
		input.TagSpecifications = append(input.TagSpecifications, ec2types.TagSpecification{ResourceType: kind, Tags: tagList(o.Tags)})
	}
	overrides := make([][]ec2types.FleetLaunchTemplateOverridesRequest, len(o.Templates))
	rank := 0
	for _, choice := range req.Choices {
		if i, subnet := o.templateOf(choice.MachineType), o.Subnets[choice.Zone]; i >= 0 && subnet != "" && rank < maxOverrides {
			overrides[i] = append(overrides[i], ec2types.FleetLaunchTemplateOverridesRequest{
				InstanceType: ec2types.InstanceType(choice.MachineType), SubnetId: &subnet, AvailabilityZone: &choice.Zone, Priority: new(float64(rank)),
			})
			rank++
		}
	}
	for i, template := range o.Templates {
		if len(overrides[i]) > 0 {
			input.LaunchTemplateConfigs = append(input.LaunchTemplateConfigs, ec2types.FleetLaunchTemplateConfigRequest{
				LaunchTemplateSpecification: &ec2types.FleetLaunchTemplateSpecificationRequest{LaunchTemplateName: &template.Name, Version: new("1")},
				Overrides:                   overrides[i],
			})
		}
	}
	switch target := input.TargetCapacitySpecification; req.Choices[0].CapacityType {
	case cloud.Spot:
		target.DefaultTargetCapacityType = ec2types.DefaultTargetCapacityTypeSpot
		input.SpotOptions = &ec2types.SpotOptionsRequest{AllocationStrategy: ec2types.SpotAllocationStrategyCapacityOptimizedPrioritized}
	case cloud.Reserved:
		// With no fallback, a full reservation is a refusal and never a machine at the on-demand price.
		target.DefaultTargetCapacityType = ec2types.DefaultTargetCapacityTypeReservedCapacity
		input.ReservedCapacityOptions = &ec2types.ReservedCapacityOptionsRequest{
			AllocationStrategy:        ec2types.ReservedCapacityAllocationStrategyPrioritized,
			ReservationTypes:          []ec2types.FleetReservationType{ec2types.FleetReservationTypeOnDemandCapacityReservation},
			CapacityReservationTarget: &ec2types.FleetCapacityReservationTargetRequest{CapacityReservationIds: o.Reservations},
		}
	default:
		target.DefaultTargetCapacityType = ec2types.DefaultTargetCapacityTypeOnDemand
		input.OnDemandOptions = &ec2types.OnDemandOptionsRequest{AllocationStrategy: ec2types.FleetOnDemandAllocationStrategyPrioritized}
	}
	return input
}

func (p *provider) Launch(ctx context.Context, req cloud.LaunchRequest) (started []cloud.Instance, err error) {
	if req.Prepared == nil {
		req.Prepared, err = p.Prepare(ctx, req)
		if err != nil {
			return nil, err
		}
	}
	var o order
	if err := json.Unmarshal(req.Prepared, &o); err != nil || o.Format != orderFormat || len(req.Choices) == 0 {
		return p.settle(ctx, req, nodegroup.Invalid("the stored launch request is not in format %d", orderFormat))
	}
	out, err := p.ec2.CreateFleet(ctx, o.fleetRequest(req))
	if len(o.Reservations) > 0 {
		p.reserved.expire()
	}
	switch code := codeOf(err); {
	case code == "IdempotentParameterMismatch", code == "IdempotentCallInProgress":
		// The token is in use, so machines that are not listed yet may be on their way.
		return p.settle(ctx, req, err)
	case missingTemplate(code) && p.templateLags(o):
		return nil, &cloud.Error{Kind: cloud.Throttled, Message: "EC2 does not know the new launch template yet"}
	case err != nil:
		if _, refused := cloud.Definite(classify(err)); refused {
			return p.settle(ctx, req, classify(err))
		}
		return nil, classify(err)
	}
	if slices.ContainsFunc(out.Errors, func(e ec2types.CreateFleetError) bool { return missingTemplate(aws.ToString(e.ErrorCode)) }) {
		p.templateLags(o)
	}
	started, complete := p.fleetInstances(out, req, o)
	switch {
	case !complete || len(started) < req.Count && len(out.Errors) == 0:
		return p.settle(ctx, req, errors.New("the fleet's reply does not account for every instance"))
	case len(started) < req.Count:
		return started, fleetRefusal(out.Errors, req, o)
	}
	return started, nil
}

// settle finds what earlier calls with the token started. A refusal of this call says nothing of
// them: the first may have succeeded, its reply been lost, and the credentials have expired since.
func (p *provider) settle(ctx context.Context, req cloud.LaunchRequest, cause error) ([]cloud.Instance, error) {
	found, err := p.describe(ctx, filter("tag:"+tagCluster, p.Cluster), filter("tag:"+tagToken, req.Token))
	if err != nil {
		// Neither error is wrapped, lest it pass for a definite refusal.
		return nil, fmt.Errorf("%s; and looking for its instances: %s", cause.Error(), err.Error())
	}
	var started []cloud.Instance
	for _, described := range found {
		started = append(started, p.instance(described))
	}
	if len(started) >= req.Count {
		return started, nil
	}
	return started, cause
}

// zoneOf finds the zone of an override in a reply, which may name only its subnet.
func (o *order) zoneOf(reply *ec2types.LaunchTemplateAndOverridesResponse) (machineType, zone string) {
	if reply == nil || reply.Overrides == nil {
		return "", ""
	}
	zone = aws.ToString(reply.Overrides.AvailabilityZone)
	for candidate, subnet := range o.Subnets {
		if subnet == aws.ToString(reply.Overrides.SubnetId) {
			zone = candidate
		}
	}
	return string(reply.Overrides.InstanceType), zone
}

func (p *provider) fleetInstances(out *ec2.CreateFleetOutput, req cloud.LaunchRequest, o order) (started []cloud.Instance, complete bool) {
	for _, set := range out.Instances {
		machineType, zone := o.zoneOf(set.LaunchTemplateAndOverrides)
		machineType = cmp.Or(string(set.InstanceType), machineType)
		zone = cmp.Or(aws.ToString(set.AvailabilityZone), zone)
		template := o.templateOf(machineType)
		if zone == "" || template < 0 {
			return nil, false
		}
		for _, id := range set.InstanceIds {
			instance, known := p.launched.get(id)
			if !known {
				instance = cloud.Instance{
					ID: providerID(zone, id), State: cloud.Starting, Pool: req.Pool.Name, Token: req.Token, Created: time.Now(),
					Choice:   cloud.Choice{MachineType: machineType, Zone: zone, CapacityType: req.Choices[0].CapacityType},
					Revision: o.Tags[tagRevision] + "/" + o.Templates[template].Image,
				}
				p.launched.put(id, instance)
			}
			started = append(started, instance)
		}
	}
	return started, true
}

// fleetRefusal sums up a fleet's errors, of which there is one for each override that was tried.
// An instant fleet never tries again, so even a throttled or failed override is settled for good:
// it counts as sold out, and a new token gets the next try.
func fleetRefusal(faults []ec2types.CreateFleetError, req cloud.LaunchRequest, o order) error {
	byKind := map[cloud.ErrorKind]*cloud.Error{}
	for _, fault := range faults {
		code := aws.ToString(fault.ErrorCode)
		kind, known := kindOf(code)
		if kind == cloud.Throttled || strings.HasPrefix(code, "Internal") || strings.HasSuffix(code, "Unavailable") {
			kind = cloud.NoCapacity
		} else if !known {
			kind = cloud.Invalid
		}
		if byKind[kind] == nil {
			byKind[kind] = &cloud.Error{Kind: kind, Message: code + ": " + aws.ToString(fault.ErrorMessage)}
		}
		machineType, zone := o.zoneOf(fault.LaunchTemplateAndOverrides)
		choice := cloud.Choice{MachineType: machineType, Zone: zone, CapacityType: req.Choices[0].CapacityType}
		if slices.Contains(req.Choices, choice) && !slices.Contains(byKind[kind].Choices, choice) {
			byKind[kind].Choices = append(byKind[kind].Choices, choice)
		}
	}
	// One type that does not suit the image must not make a sold-out zone look like a broken class.
	refusal := cmp.Or(byKind[cloud.Quota], byKind[cloud.NoCapacity], byKind[cloud.Invalid])
	for _, kind := range []cloud.ErrorKind{cloud.NoCapacity, cloud.Invalid} {
		if other := byKind[kind]; other != nil && other != refusal {
			refusal.Choices = append(refusal.Choices, other.Choices...)
			refusal.Message += "; " + other.Message
		}
	}
	return refusal
}
