package aws

import (
	"cmp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/neap/neap/cloud"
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
