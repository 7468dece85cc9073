package main

import (
	"errors"
	"reflect"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/manifest"
	"github.com/neap/neap/internal/market"
	"github.com/neap/neap/internal/model"
)

// wholeCatalog opts into every architecture and capacity type, as a Karpenter pool with no requirements does.
func wholeCatalog() *v1alpha1.NodePool {
	pool := market.ImpliedPools()[0]
	pool.Spec.Requirements = []v1alpha1.Requirement{
		{Key: model.LabelArch, Operator: corev1.NodeSelectorOpExists},
		{Key: model.LabelCapacityType, Operator: corev1.NodeSelectorOpExists},
	}
	return pool
}

// openPool gives Neap the pool that Karpenter gets. The input may bring its own, if that comes to the same.
func openPool(in *manifest.Input, types []cloud.MachineType) error {
	if len(in.Pools) == 0 {
		in.Pools = []*v1alpha1.NodePool{wholeCatalog()}
	}
	offer, err := in.Offer(types)
	if err != nil {
		return err
	}
	offerings := 0
	for _, t := range types {
		offerings += len(t.Offerings)
	}
	supply := market.New(offer).Supply(time.Time{})
	onlyRequirements := reflect.DeepEqual(in.Pools[0].Spec, v1alpha1.NodePoolSpec{Requirements: in.Pools[0].Spec.Requirements})
	if pool := supply.Pools[0]; len(in.Pools)+len(in.Groups) > 1 || !onlyRequirements || len(supply.Offerings) != offerings || pool.ArchOnRequest || pool.SpotOnRequest {
		return errors.New("both planners get one pool that allows the whole catalog; leave out NodeGroups, and any NodePool that allows less")
	}
	return nil
}
