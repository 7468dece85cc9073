package aws

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/provider/nodegroup"
)

// launcher buys single instances through instant fleets, and says when one has drifted from its class.
// All that a repeat needs is in the stored order.
type launcher struct {
	cluster   string
	nomad     bool
	ec2       *ec2.Client
	classes   *classResolver
	catalog   *catalog
	templates *launchTemplates
	profiles  *instanceProfiles
	addresses *addressBook
	inventory *inventory
}

func (l *launcher) Launch(ctx context.Context, req cloud.LaunchRequest) (started []cloud.Instance, err error) {
	if req.Prepared == nil {
		req.Prepared, err = l.Prepare(ctx, req)
		if err != nil {
			return nil, err
		}
	}
	var o order
	if err := json.Unmarshal(req.Prepared, &o); err != nil || o.Format < firstFormat || o.Format > lastFormat || len(req.Choices) == 0 {
		return l.settle(ctx, req, nil, nodegroup.Invalid("the stored launch request is not in a format up to %d", lastFormat))
	}
	o.userData, err = l.introducingUserData(req)
	if err != nil {
		return l.settle(ctx, req, nil, nodegroup.Invalid("%s %s: %v", classKind, req.Pool.Class.Name, err))
	}
	started, err = l.launchFleets(ctx, req, o)
	if _, refused := cloud.Definite(err); refused || err == nil {
		l.addresses.settle(req.Token, started)
	}
	return started, err
}

// launchFleets makes each of the order's calls. One that was made before gives its first answer again.
func (l *launcher) launchFleets(ctx context.Context, req cloud.LaunchRequest, o order) (started []cloud.Instance, _ error) {
	var faults []ec2types.CreateFleetError
	for _, f := range o.fleets(req) {
		out, err := l.ec2.CreateFleet(ctx, o.fleetRequest(req, f))
		if len(o.Reservations) > 0 {
			l.catalog.reserved.Expire()
		}
		if err != nil {
			return l.callFailed(ctx, req, o, started, err)
		}
		for _, fault := range out.Errors {
			l.learnFrom(aws.ToString(fault.ErrorCode), o)
		}
		delivered, complete := l.fleetInstances(out, req, o)
		started = append(started, delivered...)
		faults = append(faults, out.Errors...)
		if !complete || len(delivered) < f.Count && len(out.Errors) == 0 {
			return l.settle(ctx, req, started, errors.New("the fleet's reply does not account for every instance"))
		}
	}
	if len(started) < req.Count {
		return started, fleetRefusal(faults, req, o)
	}
	return started, nil
}

// learnFrom forgets what an error shows to be out of date.
func (l *launcher) learnFrom(code string, o order) {
	switch {
	case missingTemplate(code):
		l.templates.forgetDeleted(o)
	case code == "InsufficientFreeAddressesInSubnet":
		l.classes.resolved.Expire()
	}
}

// callFailed follows a call that gave no fleet. Earlier calls of the order have started some instances.
func (l *launcher) callFailed(ctx context.Context, req cloud.LaunchRequest, o order, started []cloud.Instance, err error) ([]cloud.Instance, error) {
	code := codeOf(err)
	l.learnFrom(code, o)
	_, refused := cloud.Definite(classify(err))
	switch {
	case code == "IdempotentParameterMismatch", code == "IdempotentCallInProgress":
		// The token is in use, so machines that are not listed yet may be on their way.
		// A new leader's introduction token leads here too.
		return l.settle(ctx, req, started, err)
	case missingTemplate(code) && slices.ContainsFunc(o.Templates, l.templates.fresh):
		return started, &cloud.Error{Kind: cloud.Throttled, Message: "EC2 does not know the new launch template yet"}
	case refused:
		return l.settle(ctx, req, started, classify(err))
	}
	return started, classify(err)
}

// settle adds what earlier tries with the token started. A refusal of this one says nothing of
// them: the first may have succeeded, its reply been lost, and the credentials have expired since.
func (l *launcher) settle(ctx context.Context, req cloud.LaunchRequest, started []cloud.Instance, cause error) ([]cloud.Instance, error) {
	found, err := l.inventory.describe(ctx, filter("tag:"+tagCluster, l.cluster), filter("tag:"+tagToken, req.Token))
	if err != nil {
		// Neither error is wrapped, lest it pass for a definite refusal.
		return started, fmt.Errorf("%s; and looking for its instances: %s", cause.Error(), err.Error())
	}
	for _, described := range found {
		instance := l.inventory.instance(described)
		if !slices.ContainsFunc(started, func(known cloud.Instance) bool { return known.ID == instance.ID }) {
			started = append(started, instance)
		}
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
			instance, known := l.inventory.launched.Get(id)
			if !known {
				instance = cloud.Instance{
					ID: providerID(zone, id), State: cloud.Starting, Pool: req.Pool.Name, Token: req.Token, Created: time.Now(),
					Choice:   cloud.Choice{MachineType: machineType, Zone: zone, CapacityType: req.Choices[0].CapacityType},
					Revision: revisionOf(o.Tags[tagRevision], o.Templates[template].Image),
				}
				l.inventory.launched.Put(id, instance)
			}
			started = append(started, instance)
		}
	}
	return started, true
}
