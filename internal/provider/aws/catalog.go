package aws

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
)

// reservedShare prices a reservation, which is paid for whether or not it is used, at next to
// nothing, yet keeps the smaller of two reserved types the cheaper.
const reservedShare = 0.001

const (
	// labelEBSZone is what older volumes select on. The EBS driver puts it on every node.
	labelEBSZone = "topology.ebs.csi.aws.com/zone"
	labelZoneID  = "topology.k8s.aws/zone-id"
)

type typeInZone struct{ name, zone string }

// hardware is what the region has.
type hardware struct {
	types map[string]instanceType
	zones map[string][]string // by type, sorted
}

func (p *provider) readHardware(ctx context.Context) (hardware, error) {
	return p.hardware.get(ctx, "instance types", func(ctx context.Context) (hardware, error) {
		all := hardware{types: map[string]instanceType{}, zones: map[string][]string{}}
		infos, err := collect(ctx, ec2.NewDescribeInstanceTypesPaginator(p.ec2, &ec2.DescribeInstanceTypesInput{MaxResults: aws.Int32(100)}),
			func(page *ec2.DescribeInstanceTypesOutput) []ec2types.InstanceTypeInfo { return page.InstanceTypes })
		if err != nil {
			return all, err
		}
		for _, info := range infos {
			if t, ok := newInstanceType(info); ok {
				all.types[t.name] = t
			}
		}
		offerings, err := collect(ctx, ec2.NewDescribeInstanceTypeOfferingsPaginator(p.ec2, &ec2.DescribeInstanceTypeOfferingsInput{
			LocationType: ec2types.LocationTypeAvailabilityZone, MaxResults: aws.Int32(1000),
		}), func(page *ec2.DescribeInstanceTypeOfferingsOutput) []ec2types.InstanceTypeOffering {
			return page.InstanceTypeOfferings
		})
		for _, offering := range offerings {
			name := string(offering.InstanceType)
			all.zones[name] = append(all.zones[name], aws.ToString(offering.Location))
		}
		for _, zones := range all.zones {
			slices.Sort(zones)
		}
		return all, err
	})
}

// MachineTypes lists what the pool's class can launch. With no class, it lists the whole region as
// the default class would set it up.
func (p *provider) MachineTypes(ctx context.Context, pool cloud.Pool) ([]cloud.MachineType, error) {
	var c *class
	var reservations []ec2types.CapacityReservation
	var err error
	if pool.Class.Kind != "" {
		c, err = p.class(ctx, pool)
		if err != nil {
			return nil, err
		}
		reservations, err = p.reservations(ctx, c)
		if err != nil {
			return nil, err
		}
	}
	all, err := p.readHardware(ctx)
	if err != nil {
		return nil, err
	}
	list, err := p.readPrices(ctx)
	if err != nil {
		return nil, err
	}
	var types []cloud.MachineType
	for _, name := range slices.Sorted(maps.Keys(all.types)) {
		machine, ok := p.machineType(all.types[name], c)
		for _, zone := range all.zones[name] {
			machine.Offerings = append(machine.Offerings, offerings(typeInZone{name, zone}, c, list, reservations)...)
		}
		if ok && len(machine.Offerings) > 0 {
			types = append(types, machine)
		}
	}
	return types, nil
}

func (p *provider) machineType(t instanceType, c *class) (cloud.MachineType, bool) {
	machine := cloud.MachineType{Name: t.name, Labels: p.wellKnownLabels(t)}
	maps.Copy(machine.Labels, t.labels)
	kubelet := v1alpha1.AWSKubelet{}
	rootGiB := int32(defaultRootGiB)
	if c != nil {
		image, ok := c.imageFor(t)
		if !ok {
			return machine, false
		}
		kubelet = c.Kubelet
		rootGiB = c.disks(image)[0].SizeGiB
	}
	machine.Allocatable = p.allocatable(t, kubelet, rootGiB)
	return machine, machine.Allocatable.Cpu().Sign() > 0 && machine.Allocatable.Memory().Sign() > 0
}

func offerings(where typeInZone, c *class, list prices, reservations []ec2types.CapacityReservation) []cloud.Offering {
	labels := map[string]string{labelEBSZone: where.zone}
	if c != nil {
		subnet, ok := c.subnets[where.zone]
		if !ok {
			return nil
		}
		if subnet.AvailabilityZoneId != nil {
			labels[labelZoneID] = *subnet.AvailabilityZoneId
		}
	}
	var found []cloud.Offering
	for _, capacity := range []cloud.CapacityType{cloud.OnDemand, cloud.Spot} {
		if price := list.of(where, capacity); price > 0 {
			found = append(found, cloud.Offering{Zone: where.zone, CapacityType: capacity, Price: price, Labels: labels})
		}
	}
	if held := reservationsOf(reservations, where); len(held) > 0 && list.onDemand[where.name] > 0 {
		available := 0
		for _, reservation := range held {
			available += int(aws.ToInt32(reservation.AvailableInstanceCount))
		}
		found = append(found, cloud.Offering{
			Zone: where.zone, CapacityType: cloud.Reserved, Price: list.onDemand[where.name] * reservedShare, Available: &available, Labels: labels,
		})
	}
	return found
}

func reservationsOf(all []ec2types.CapacityReservation, where typeInZone) []ec2types.CapacityReservation {
	return slices.DeleteFunc(slices.Clone(all), func(r ec2types.CapacityReservation) bool {
		return typeInZone{aws.ToString(r.InstanceType), aws.ToString(r.AvailabilityZone)} != where
	})
}

// reservations returns the class's active On-Demand Capacity Reservations that a Linux node can use.
// The API has no filter by tag and fails on an id that has expired, so all are read and matched here.
func (p *provider) reservations(ctx context.Context, c *class) ([]ec2types.CapacityReservation, error) {
	if len(c.CapacityReservations) == 0 {
		return nil, nil
	}
	active, err := p.reserved.get(ctx, "", func(ctx context.Context) ([]ec2types.CapacityReservation, error) {
		return collect(ctx, ec2.NewDescribeCapacityReservationsPaginator(p.ec2, &ec2.DescribeCapacityReservationsInput{
			Filters: []ec2types.Filter{filter("state", "active"), filter("instance-platform", "Linux/UNIX"), filter("tenancy", "default")},
		}), func(page *ec2.DescribeCapacityReservationsOutput) []ec2types.CapacityReservation {
			return page.CapacityReservations
		})
	})
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", classKind, c.name, err)
	}
	return slices.DeleteFunc(slices.Clone(active), func(r ec2types.CapacityReservation) bool {
		picks := func(s v1alpha1.AWSSelector) bool {
			return s.ID == aws.ToString(r.CapacityReservationId) || s.ID == "" && hasTags(tagMap(r.Tags), s.Tags)
		}
		return r.ReservationType == ec2types.CapacityReservationTypeCapacityBlock || aws.ToBool(r.Interruptible) ||
			!slices.ContainsFunc(c.CapacityReservations, picks)
	}), nil
}

func tagMap(tags []ec2types.Tag) map[string]string {
	values := make(map[string]string, len(tags))
	for _, tag := range tags {
		values[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	return values
}

// hasTags takes a wanted value of "*" for any.
func hasTags(tags, wanted map[string]string) bool {
	for key, want := range wanted {
		if value, ok := tags[key]; !ok || want != "*" && value != want {
			return false
		}
	}
	return true
}
