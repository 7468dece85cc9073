package aws

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/provider/nodegroup"
)

func (l *launcher) Prepare(ctx context.Context, req cloud.LaunchRequest) ([]byte, error) {
	if req.Count < 1 || len(req.Choices) == 0 || req.Token == "" {
		return nil, nodegroup.Invalid("a launch needs a token, a count and choices")
	}
	c, err := l.classes.resolve(ctx, req.Pool)
	if err != nil {
		return nil, err
	}
	all, err := l.catalog.readHardware(ctx)
	if err != nil {
		return nil, err
	}
	choices := c.usable(req.Choices, all)
	if len(choices) == 0 {
		return nil, nodegroup.Invalid("%s %s has a subnet and an image for none of the choices", classKind, c.name)
	}
	o := order{Tags: l.instanceTags(c, req)}
	if req.Choices[0].CapacityType == cloud.Reserved {
		if err := l.addReservations(ctx, &o, c, choices); err != nil {
			return nil, err
		}
	}
	profile, err := l.profiles.of(ctx, c)
	if err != nil {
		return nil, err
	}
	need := map[string]int{}
	for _, choice := range choices {
		t := all.types[choice.MachineType]
		need[choice.Zone] = cmp.Or(need[choice.Zone], l.addressesOf(c, t))
		if !o.hasRoomFor(t.name) {
			continue
		}
		image, _ := c.imageFor(t)
		name, err := l.templates.ensure(ctx, blueprint{class: c, machine: t, image: image, profile: profile}, req)
		if err != nil {
			return nil, err
		}
		o.add(t.name, name, image.id)
	}
	o.setFleets(l.addresses.spread(c, req, need))
	l.templates.sweep(ctx)
	return json.Marshal(o)
}

// usable returns the choices that the class can launch in one request.
func (c *class) usable(choices []cloud.Choice, all hardware) (usable []cloud.Choice) {
	for _, choice := range choices {
		_, suited := c.setUp(all.types[choice.MachineType])
		// The instances of a cluster placement group are all in one zone.
		strays := c.placement.Strategy == ec2types.PlacementStrategyCluster && len(usable) > 0 && choice.Zone != usable[0].Zone
		if suited && !strays && len(c.subnets[choice.Zone]) > 0 {
			usable = append(usable, choice)
		}
	}
	return usable
}

// addressesOf is how many of a subnet's IPv4 addresses a full node takes.
func (l *launcher) addressesOf(c *class, t instanceType) int {
	if l.nomad || c.ipv6() {
		return 1
	}
	return int(c.maxPods(t))
}

func (l *launcher) instanceTags(c *class, req cloud.LaunchRequest) map[string]string {
	tags := map[string]string{"Name": l.cluster + "/" + req.Pool.Name}
	maps.Copy(tags, c.Tags)
	maps.Copy(tags, map[string]string{
		tagCluster: l.cluster, tagPool: req.Pool.Name, tagToken: req.Token,
		tagRevision: c.revision, tagCapacityType: string(req.Choices[0].CapacityType),
	})
	if !l.nomad {
		tags[tagOwnedPrefix+cmp.Or(c.EKS.Name, l.cluster)] = "owned"
	}
	return tags
}

// addReservations names those that have room for the choices, and are of the same kind as the best.
func (l *launcher) addReservations(ctx context.Context, o *order, c *class, choices []cloud.Choice) error {
	all, err := l.catalog.reservationsOf(ctx, c)
	if err != nil {
		return err
	}
	var open reservations
	for _, choice := range choices {
		open = append(open, all.at(typeInZone{choice.MachineType, choice.Zone})...)
	}
	open = slices.DeleteFunc(open, func(r reservation) bool { return r.available == 0 })
	if len(open) == 0 {
		return &cloud.Error{Kind: cloud.NoCapacity, Message: "no capacity reservation has room for these choices"}
	}
	o.ReservationType = fleetReservationTypes[open[0].kind]
	for _, r := range open {
		if r.kind == open[0].kind {
			o.Reservations = append(o.Reservations, r.id)
		}
	}
	return nil
}
