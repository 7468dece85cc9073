package aws

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/neap/neap/cloud"
)

const (
	// An order is in the first format if that can express it, so that an earlier release can still repeat it.
	firstFormat = 1
	// lastFormat added further fleets, and the other kinds of reservation.
	lastFormat = 2
	// maxFleetTypes and maxOverrides keep a fleet request, and the order stored for it, small.
	maxFleetTypes = 60
	maxOverrides  = 300
	// maxTemplates is the most that EC2 takes in one fleet.
	maxTemplates = 50
)

// order is all that a fleet request takes from outside its cloud.LaunchRequest. EC2 refuses a
// changed request under the same token, so fleetRequest must stay the same for a given Format.
type order struct {
	Format    int             `json:"format"`
	Templates []orderTemplate `json:"templates"`
	// Subnets are those of the first fleet, by zone. It launches all that the Further ones do not.
	Subnets      map[string]string `json:"subnets"`
	Further      []fleet           `json:"further,omitempty"`
	Reservations []string          `json:"reservations,omitempty"`
	// ReservationType is the kind of all Reservations. It is on-demand if empty.
	ReservationType ec2types.FleetReservationType `json:"reservationType,omitempty"`
	Tags            map[string]string             `json:"tags"`

	// userData, if set, takes the place of the templates'. It holds a secret, and is made again for each try.
	userData *string
}

// fleet is the share of an order that one call launches.
type fleet struct {
	Count   int               `json:"count"`
	Subnets map[string]string `json:"subnets"` // by zone
	token   string
}

type orderTemplate struct {
	Name  string   `json:"name"`
	Image string   `json:"image"`
	Types []string `json:"types"`
}

func (o *order) templateOf(machineType string) int {
	return slices.IndexFunc(o.Templates, func(t orderTemplate) bool { return slices.Contains(t.Types, machineType) })
}

// hasRoomFor reports whether a type is not in the order yet, and can be added.
func (o *order) hasRoomFor(machineType string) bool {
	types := 0
	for _, template := range o.Templates {
		types += len(template.Types)
	}
	return o.templateOf(machineType) < 0 && types < maxFleetTypes && len(o.Templates) < maxTemplates
}

func (o *order) add(machineType, template, imageID string) {
	i := slices.IndexFunc(o.Templates, func(known orderTemplate) bool { return known.Name == template })
	if i < 0 {
		i = len(o.Templates)
		o.Templates = append(o.Templates, orderTemplate{Name: template, Image: imageID})
	}
	o.Templates[i].Types = append(o.Templates[i].Types, machineType)
}

// setFleets completes the order.
func (o *order) setFleets(fleets []fleet) {
	o.Subnets = fleets[0].Subnets
	o.Further = fleets[1:]
	o.Format = firstFormat
	if len(o.Further) > 0 || o.reservationType() != ec2types.FleetReservationTypeOnDemandCapacityReservation {
		o.Format = lastFormat
	}
}

func (o *order) reservationType() ec2types.FleetReservationType {
	return cmp.Or(o.ReservationType, ec2types.FleetReservationTypeOnDemandCapacityReservation)
}

// fleets returns the calls to make, each with a client token that follows from the request's.
func (o *order) fleets(req cloud.LaunchRequest) []fleet {
	fleets := []fleet{{Count: req.Count, Subnets: o.Subnets, token: req.Token}}
	for i, further := range o.Further {
		further.token = "neap-" + digest(fmt.Sprint(req.Token, "/", i))
		fleets[0].Count -= further.Count
		fleets = append(fleets, further)
	}
	return fleets
}

func (o *order) fleetRequest(req cloud.LaunchRequest, f fleet) *ec2.CreateFleetInput {
	input := &ec2.CreateFleetInput{
		Type:                        ec2types.FleetTypeInstant,
		ClientToken:                 &f.token,
		TargetCapacitySpecification: &ec2types.TargetCapacitySpecificationRequest{TotalTargetCapacity: new(int32(f.Count))},
	}
	for _, kind := range []ec2types.ResourceType{ec2types.ResourceTypeInstance, ec2types.ResourceTypeVolume, ec2types.ResourceTypeFleet} {
		input.TagSpecifications = append(input.TagSpecifications, ec2types.TagSpecification{ResourceType: kind, Tags: tagList(o.Tags)})
	}
	overrides := make([][]ec2types.FleetLaunchTemplateOverridesRequest, len(o.Templates))
	rank := 0
	for _, choice := range req.Choices {
		if i, subnet := o.templateOf(choice.MachineType), f.Subnets[choice.Zone]; i >= 0 && subnet != "" && rank < maxOverrides {
			overrides[i] = append(overrides[i], ec2types.FleetLaunchTemplateOverridesRequest{
				InstanceType: ec2types.InstanceType(choice.MachineType), SubnetId: &subnet, AvailabilityZone: &choice.Zone, Priority: new(float64(rank)),
			})
			rank++
		}
	}
	for i, template := range o.Templates {
		if len(overrides[i]) > 0 {
			input.LaunchTemplateConfigs = append(input.LaunchTemplateConfigs, ec2types.FleetLaunchTemplateConfigRequest{
				LaunchTemplateSpecification: &ec2types.FleetLaunchTemplateSpecificationRequest{
					LaunchTemplateName: &template.Name, Version: new("1"), LaunchTemplateSpecificationUserData: o.userData,
				},
				Overrides: overrides[i],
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
			ReservationTypes:          []ec2types.FleetReservationType{o.reservationType()},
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
	for _, f := range append([]fleet{{Subnets: o.Subnets}}, o.Further...) {
		for candidate, subnet := range f.Subnets {
			if subnet == aws.ToString(reply.Overrides.SubnetId) {
				zone = candidate
			}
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
