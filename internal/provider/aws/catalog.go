package aws

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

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

// catalog knows what the region sells, and what a node of each type has. It is the provider's cloud.Catalog.
type catalog struct {
	region  string
	nomad   bool
	ec2     *ec2.Client
	classes *classResolver
	prices  *priceSource

	hardware cache[hardware]
	// reserved must be expired after a launch into a reservation, which changes what is left of it.
	reserved cache[[]ec2types.CapacityReservation]
}

func newCatalog(opts Options, api clients, classes *classResolver, prices *priceSource) *catalog {
	return &catalog{
		region: opts.Region, nomad: opts.Nomad, ec2: api.ec2, classes: classes, prices: prices,
		hardware: cache[hardware]{ttl: 6 * time.Hour, stale: opts.Log},
		reserved: cache[[]ec2types.CapacityReservation]{ttl: time.Minute},
	}
}

func (cat *catalog) readHardware(ctx context.Context) (hardware, error) {
	return cat.hardware.get(ctx, "instance types", func(ctx context.Context) (hardware, error) {
		all := hardware{types: map[string]instanceType{}, zones: map[string][]string{}}
		infos, err := collect(ctx, ec2.NewDescribeInstanceTypesPaginator(cat.ec2, &ec2.DescribeInstanceTypesInput{MaxResults: aws.Int32(100)}),
			func(page *ec2.DescribeInstanceTypesOutput) []ec2types.InstanceTypeInfo { return page.InstanceTypes })
		if err != nil {
			return all, err
		}
		for _, info := range infos {
			if t, ok := newInstanceType(info); ok {
				all.types[t.name] = t
			}
		}
		offerings, err := collect(ctx, ec2.NewDescribeInstanceTypeOfferingsPaginator(cat.ec2, &ec2.DescribeInstanceTypeOfferingsInput{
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
func (cat *catalog) MachineTypes(ctx context.Context, pool cloud.Pool) ([]cloud.MachineType, error) {
	var c *class
	var reservations []ec2types.CapacityReservation
	var err error
	if pool.Class.Kind != "" {
		c, err = cat.classes.resolve(ctx, pool)
		if err != nil {
			return nil, err
		}
		reservations, err = cat.reservations(ctx, c)
		if err != nil {
			return nil, err
		}
	}
	all, err := cat.readHardware(ctx)
	if err != nil {
		return nil, err
	}
	list, err := cat.prices.read(ctx)
	if err != nil {
		return nil, err
	}
	var types []cloud.MachineType
	for _, name := range slices.Sorted(maps.Keys(all.types)) {
		machine, ok := cat.machineType(all.types[name], c)
		for _, zone := range all.zones[name] {
			machine.Offerings = append(machine.Offerings, offerings(typeInZone{name, zone}, c, list, reservations)...)
		}
		if ok && len(machine.Offerings) > 0 {
			types = append(types, machine)
		}
	}
	return types, nil
}

func (cat *catalog) machineType(t instanceType, c *class) (cloud.MachineType, bool) {
	machine := cloud.MachineType{Name: t.name, Labels: cat.wellKnownLabels(t)}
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
	machine.Allocatable = cat.allocatable(t, kubelet, rootGiB)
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
func (cat *catalog) reservations(ctx context.Context, c *class) ([]ec2types.CapacityReservation, error) {
	if len(c.CapacityReservations) == 0 {
		return nil, nil
	}
	active, err := cat.reserved.get(ctx, "", func(ctx context.Context) ([]ec2types.CapacityReservation, error) {
		return collect(ctx, ec2.NewDescribeCapacityReservationsPaginator(cat.ec2, &ec2.DescribeCapacityReservationsInput{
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
