package azure

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/provider/groupcloud"
	"github.com/neap/neap/internal/provider/nodegroup"
)

// The states of provisioning that all resources share.
const (
	creating  = "Creating"
	deleting  = "Deleting"
	succeeded = "Succeeded"
	failed    = "Failed"
	canceled  = "Canceled"
)

func ended(state string) bool { return state == succeeded || state == failed || state == canceled }

// scaleSet is a virtual machine scale set, as far as Neap reads it.
type scaleSet struct {
	ID, Name, Location, Etag string
	Zones                    []string
	Tags                     tags
	SKU                      struct {
		Name, Tier string
		Capacity   int
	}
	Properties struct {
		ProvisioningState, OrchestrationMode string
		Overprovision                        bool
		PriorityMixPolicy                    json.RawMessage
		SKUProfile                           struct{ VMSizes []struct{ Name string } }
		VirtualMachineProfile                *struct {
			Priority       string
			OSProfile      struct{ WindowsConfiguration json.RawMessage }
			StorageProfile struct {
				OSDisk    struct{ DiskSizeGB int64 }
				DataDisks []struct{}
			}
		}
	}
}

func (s *scaleSet) agentPool() string {
	return cmp.Or(s.Tags.get(tagAgentPool), s.Tags.get("poolName"))
}

func (s *scaleSet) flexible() bool { return s.Properties.OrchestrationMode == "Flexible" }

func (s *scaleSet) spot() bool {
	profile := s.Properties.VirtualMachineProfile
	return profile != nil && (profile.Priority == "Spot" || profile.Priority == "Low")
}

// group is one of the cluster's scale sets. It is a groupcloud.Group.
type group struct {
	sets *scaleSets
	*scaleSet
	resourceGroup string
	// pool is nil outside AKS. lockedDown says that AKS lets nobody else write to the scale set.
	pool       *agentPool
	lockedDown bool
	state      groupcloud.State
}

func (g *group) setState(state groupcloud.State) {
	state.Target = g.SKU.Capacity
	state.Busy = !ended(g.Properties.ProvisioningState)
	if g.Properties.VirtualMachineProfile == nil {
		state.Held = "it has no profile from which to make machines"
	}
	if g.Properties.Overprovision {
		state.Warnings = append(state.Warnings, "overprovisioning is on, so Azure starts spare machines and deletes them, perhaps once they have work: turn it off")
	}
	if g.pool != nil {
		g.pool.restrain(&state, g.lockedDown, g.sets.readOnly)
	}
	g.state = state
}

func (g *group) State() groupcloud.State { return g.state }

func (g *group) path(rest ...string) string {
	return g.sets.in(g.resourceGroup, append([]string{"Microsoft.Compute", "virtualMachineScaleSets", g.Name}, rest...)...)
}

// machine is a member of either kind of set.
type machine struct {
	ID, Name, InstanceID string
	Zones                []string
	SKU                  struct{ Name string }
	Properties           struct {
		ProvisioningState, Priority string
		TimeCreated                 time.Time
		HardwareProfile             struct{ VMSize string }
		OSProfile                   struct{ ComputerName string }
		InstanceView                struct{ Statuses []fault }
	}
}

func (g *group) Members(ctx context.Context) (members []groupcloud.Member, _ error) {
	path := g.path("virtualMachines")
	query := version(computeVersion)
	query.Set("$expand", "instanceView")
	if g.flexible() {
		path = g.sets.in(g.resourceGroup, "Microsoft.Compute", "virtualMachines")
		query.Set("$filter", "'virtualMachineScaleSet/id' eq "+quoted(g.ID))
	}
	machines, err := list[machine](ctx, g.sets.arm, path, query)
	for _, vm := range machines {
		// One that is all but deleted is listed with no id.
		if vm.ID != "" {
			members = append(members, g.member(vm))
		}
	}
	return members, err
}

func (g *group) member(vm machine) groupcloud.Member {
	m := groupcloud.Member{Name: vm.InstanceID}
	m.Instance = cloud.Instance{ID: "azure://" + vm.ID, State: cloud.Running, Created: vm.Properties.TimeCreated}
	m.MachineType = cmp.Or(vm.Properties.HardwareProfile.VMSize, vm.SKU.Name)
	if len(vm.Zones) == 1 {
		m.Zone = zoneName(g.Location, vm.Zones[0])
	}
	if g.sets.nomad {
		m.ID = "azure:///" + g.resourceGroup + "/" + vm.Name
	}
	if g.lockedDown {
		m.Name = vm.Properties.OSProfile.ComputerName
	} else if g.flexible() {
		m.Name = vm.Name
	}
	// In a set that mixes priorities, only the member knows its own.
	spot := g.spot() && (g.Properties.PriorityMixPolicy == nil || vm.Properties.Priority == "Spot")
	m.CapacityType = capacityType(spot)

	power, failure := vm.status()
	poweredOn := power == "running" || power == "starting"
	switch state := vm.Properties.ProvisioningState; {
	case state == deleting:
		m.State = cloud.Stopping
	case state == creating:
		m.State = cloud.Starting
		m.Undelivered = !poweredOn
	case state == failed && !poweredOn && (failure.Kind != cloud.Invalid || power == "" && vm.isNew()):
		// A machine that has run may fail too, as when an extension does, and Azure may then say nothing of its power.
		// Any that could be such a one counts as delivered, and is drained before it goes.
		m.State = cloud.Starting
		m.Undelivered = true
		m.Failure = failure
	default:
		m.Reclaimed = spot && strings.HasPrefix(power, "dealloca")
	}
	return m
}

// isNew reports whether a machine is too young to have been given work. Of one with no statuses nothing is known.
func (vm machine) isNew() bool {
	return len(vm.Properties.InstanceView.Statuses) > 0 && time.Since(vm.Properties.TimeCreated) < 2*time.Minute
}

// status returns the state of a machine's power, if it has any, and why its provisioning failed, if it did.
func (vm machine) status() (power string, failure *cloud.Error) {
	failure = classify("", vm.Name+" could not be provisioned")
	for _, status := range vm.Properties.InstanceView.Statuses {
		if state, ok := strings.CutPrefix(status.Code, "PowerState/"); ok {
			power = state
		} else if code, ok := strings.CutPrefix(status.Code, "ProvisioningState/failed/"); ok {
			failure = classify(code, status.Message)
		}
	}
	return power, failure
}

func capacityType(spot bool) cloud.CapacityType {
	if spot {
		return cloud.Spot
	}
	return cloud.OnDemand
}

func (g *group) Describe(ctx context.Context, described *cloud.Group) {
	if err := g.describeTemplate(ctx, described); err != nil {
		nodegroup.Warn(described, "it cannot grow from zero: %v", err)
	}
	if err := g.describeGrowth(ctx, described); err != nil {
		nodegroup.Warn(described, "the outcome of its growth cannot be read: %v", err)
	}
}
