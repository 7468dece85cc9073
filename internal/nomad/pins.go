package nomad

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/internal/model"
)

// pods returns the client's pods with their pins. Those that have none are shared with earlier views.
func (r rollouts) pods(client *client) []*model.Pod {
	if len(client.allocs) == 0 {
		return nil
	}
	pods := make([]*model.Pod, len(client.allocs))
	for i, a := range client.allocs {
		pods[i] = a.pod
		if pin := r.pin(a, client); pin != nil {
			pods[i] = new(*a.pod)
			pods[i].Pinned = pin
		}
	}
	return pods
}

func (r rollouts) pin(a *allocation, client *client) *model.Blocker {
	pin := func(reason model.Reason, detail, remedy string) *model.Blocker {
		return &model.Blocker{Reason: reason, Object: "pod/" + a.pod.Name, Detail: detail, Remedy: remedy}
	}
	latest := r[a.job]
	// Nomad updates no system job on an ineligible client, so there a wait would have no end.
	updatable := !a.pod.Shape.Daemon || client.eligible()
	switch {
	case latest.deployment != "":
		return pin(model.RolloutInProgress, "belongs to a job whose deployment is "+latest.deployment, "wait for the deployment to end")
	case a.pod.Terminating:
		// The rest is about a move that has yet to be made.
		return nil
	case latest.revision > a.revision() && updatable:
		return pin(model.RolloutInProgress, fmt.Sprintf("runs version %d of its job, and would come back as a newer one", a.number),
			"finish the rollout, or revert the job")
	case a.awaitsDisk:
		return pin(model.DiskMigrating, "is waiting for its predecessor's disk", "wait for it to start")
	case !a.pod.Shape.Daemon && slices.ContainsFunc(pluginsIn(a.group), servesNode) && client.usesCSI():
		return pin(model.VolumeAttached, "is a CSI plugin that its client's volumes need in order to detach", "run node plugins as system jobs")
	case a.frozen():
		return pin(model.NotEnoughPdb, "has a migrate.max_parallel of 0, which forbids moving it", "raise it")
	default:
		return nil
	}
}

// pinOf returns the strongest of a client's pins: the one that protect.Holds against the most reasons.
func pinOf(client *client, node *model.Node, claimants []string, process self) *model.Blocker {
	pin := func(reason model.Reason, detail, remedy string) *model.Blocker {
		return &model.Blocker{Reason: reason, Object: "node/" + node.Name, Detail: detail, Remedy: remedy}
	}
	switch {
	case len(claimants) > 1:
		return pin(model.ClaimedByTwoPools, "is claimed by the pools "+strings.Join(claimants, " and "),
			"tell the pools apart by class, datacenter or node pool")
	case len(client.dynamicVolumes) > 0:
		return pin(model.HoldsHostVolume, "holds the dynamic host volume "+slices.Min(slices.Collect(maps.Keys(client.dynamicVolumes))),
			"delete the volume with nomad volume delete")
	case node.State != model.Ready && client.irreplaceable() != nil:
		return pin(model.Disconnected, "is out of reach, and "+client.irreplaceable().pod.Name+" is not to be replaced",
			"bring the client back, or stop the allocation")
	case client.stub.Status == api.NodeStatusDisconnected:
		// Nomad itself calls the client down once the last lost_after has passed.
		return pin(model.Disconnected, "is disconnected, and the lost_after of its allocations has not passed", "bring the client back, or wait")
	case process.runsOn(node):
		return pin(model.RunsAutoscaler, "is where Neap runs", "run Neap on a client that is in no pool")
	case node.Labels[metaPrefix+metaDoNotDisrupt] == "true":
		return pin(model.ScaleDownDisabledAnnotation, "has the meta "+metaDoNotDisrupt, "take it out of the client's configuration")
	case node.Labels[metaPrefix+metaDoNotDisruptDotted] == "true":
		return pin(model.ScaleDownDisabledAnnotation, "has the meta "+metaDoNotDisruptDotted, "unset it with nomad node meta apply")
	default:
		return nil
	}
}

// irreplaceable returns an allocation that must not be started elsewhere if the client is lost, or nil.
func (c *client) irreplaceable() *allocation {
	for _, a := range c.allocs {
		if a.group != nil && refusesReplacement(a.group) && !a.pod.Terminating {
			return a
		}
	}
	return nil
}

func (c *client) usesCSI() bool {
	return slices.ContainsFunc(c.allocs, func(a *allocation) bool { return slices.ContainsFunc(a.mounts(), mount.isCSI) })
}

func refusesReplacement(group *api.TaskGroup) bool {
	replace := orElse(group.Disconnect, api.DisconnectStrategy{}).Replace
	return !orElse(replace, true) || orElse(group.PreventRescheduleOnLost, false) //nolint:staticcheck // Nomad 1.7 to 1.9 have the older field.
}

// self tells the client on which this process runs. The zero value runs on none.
type self struct{ allocID, hostname string }

func thisProcess() self {
	hostname, _ := os.Hostname() // Without one, no client is taken for this host.
	return self{allocID: os.Getenv("NOMAD_ALLOC_ID"), hostname: hostname}
}

func (s self) runsOn(node *model.Node) bool {
	if s.allocID != "" {
		return slices.ContainsFunc(node.Pods, func(pod *model.Pod) bool { return pod.UID == s.allocID })
	}
	// The clients of the local provider share this host, which outlasts them.
	return s.hostname != "" && node.Labels[attrPrefix+"unique.hostname"] == s.hostname && !strings.HasPrefix(node.ProviderID, "local://")
}
