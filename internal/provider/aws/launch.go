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

// launcher buys single instances through instant fleets, and says when one has drifted from its class.
// It keeps nothing between calls: all that a repeat needs is in the stored order.
type launcher struct {
	cluster   string
	nomad     bool
	ec2       *ec2.Client
	classes   *classResolver
	catalog   *catalog
	templates *launchTemplates
	inventory *inventory
}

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
	o := order{Format: orderFormat, Subnets: map[string]string{}, Tags: l.instanceTags(c, req)}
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
			name, err := l.templates.ensure(ctx, c, image, req)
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
		o.Reservations, err = l.reservationsFor(ctx, c, req.Choices)
		if err != nil {
			return nil, err
		}
	}
	l.templates.sweep(ctx)
	return json.Marshal(o)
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

func (l *launcher) reservationsFor(ctx context.Context, c *class, choices []cloud.Choice) ([]string, error) {
	all, err := l.catalog.reservations(ctx, c)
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

func (l *launcher) Launch(ctx context.Context, req cloud.LaunchRequest) (started []cloud.Instance, err error) {
	if req.Prepared == nil {
		req.Prepared, err = l.Prepare(ctx, req)
		if err != nil {
			return nil, err
		}
	}
	var o order
	if err := json.Unmarshal(req.Prepared, &o); err != nil || o.Format != orderFormat || len(req.Choices) == 0 {
		return l.settle(ctx, req, nodegroup.Invalid("the stored launch request is not in format %d", orderFormat))
	}
	out, err := l.ec2.CreateFleet(ctx, o.fleetRequest(req))
	if len(o.Reservations) > 0 {
		l.catalog.reserved.expire()
	}
	code := codeOf(err)
	if missingTemplate(code) {
		l.templates.forgetDeleted(o)
	}
	switch {
	case code == "IdempotentParameterMismatch", code == "IdempotentCallInProgress":
		// The token is in use, so machines that are not listed yet may be on their way.
		return l.settle(ctx, req, err)
	case missingTemplate(code) && slices.ContainsFunc(o.Templates, l.templates.fresh):
		return nil, &cloud.Error{Kind: cloud.Throttled, Message: "EC2 does not know the new launch template yet"}
	case err != nil:
		if _, refused := cloud.Definite(classify(err)); refused {
			return l.settle(ctx, req, classify(err))
		}
		return nil, classify(err)
	}
	if slices.ContainsFunc(out.Errors, func(e ec2types.CreateFleetError) bool { return missingTemplate(aws.ToString(e.ErrorCode)) }) {
		l.templates.forgetDeleted(o)
	}
	started, complete := l.fleetInstances(out, req, o)
	switch {
	case !complete || len(started) < req.Count && len(out.Errors) == 0:
		return l.settle(ctx, req, errors.New("the fleet's reply does not account for every instance"))
	case len(started) < req.Count:
		return started, fleetRefusal(out.Errors, req, o)
	}
	return started, nil
}

// settle finds what earlier calls with the token started. A refusal of this call says nothing of
// them: the first may have succeeded, its reply been lost, and the credentials have expired since.
func (l *launcher) settle(ctx context.Context, req cloud.LaunchRequest, cause error) ([]cloud.Instance, error) {
	found, err := l.inventory.describe(ctx, filter("tag:"+tagCluster, l.cluster), filter("tag:"+tagToken, req.Token))
	if err != nil {
		// Neither error is wrapped, lest it pass for a definite refusal.
		return nil, fmt.Errorf("%s; and looking for its instances: %s", cause.Error(), err.Error())
	}
	var started []cloud.Instance
	for _, described := range found {
		started = append(started, l.inventory.instance(described))
	}
	if len(started) >= req.Count {
		return started, nil
	}
	return started, cause
}

func (l *launcher) fleetInstances(out *ec2.CreateFleetOutput, req cloud.LaunchRequest, o order) (started []cloud.Instance, complete bool) {
	for _, set := range out.Instances {
		machineType, zone := o.zoneOf(set.LaunchTemplateAndOverrides)
		machineType = cmp.Or(string(set.InstanceType), machineType)
		zone = cmp.Or(aws.ToString(set.AvailabilityZone), zone)
		template := o.templateOf(machineType)
		if zone == "" || template < 0 {
			return nil, false
		}
		for _, id := range set.InstanceIds {
			instance, known := l.inventory.launched.get(id)
			if !known {
				instance = cloud.Instance{
					ID: providerID(zone, id), State: cloud.Starting, Pool: req.Pool.Name, Token: req.Token, Created: time.Now(),
					Choice:   cloud.Choice{MachineType: machineType, Zone: zone, CapacityType: req.Choices[0].CapacityType},
					Revision: o.Tags[tagRevision] + "/" + o.Templates[template].Image,
				}
				l.inventory.launched.put(id, instance)
			}
			started = append(started, instance)
		}
	}
	return started, true
}

// Drift compares an instance with the class as it resolves now, which is at most a minute old.
func (l *launcher) Drift(ctx context.Context, pool cloud.Pool, instance cloud.Instance) (string, error) {
	revision, imageID, launchedByNeap := strings.Cut(instance.Revision, "/")
	if !launchedByNeap {
		return "", nil
	}
	c, err := l.classes.resolve(ctx, pool)
	if err != nil {
		return "", err
	}
	if revision != c.revision {
		return fmt.Sprintf("%s %s has changed", classKind, c.name), nil
	}
	all, err := l.catalog.readHardware(ctx)
	if err != nil {
		return "", err
	}
	if now, ok := c.imageFor(all.types[instance.MachineType]); ok && now.id != imageID {
		return fmt.Sprintf("the image is now %s, not %s", now.id, imageID), nil
	}
	return "", nil
}
