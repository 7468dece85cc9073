package nomad

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/internal/model"
)

// standing is what is true of whole jobs for the moment, and may forbid moving their allocations.
type standing struct {
	rollouts map[jobKey]rollout
}

// pods returns the client's pods with their pins. Those that have none are shared with earlier views.
func (s standing) pods(client *client) []*model.Pod {
	pods := slices.Clone(client.base.Pods)
	for i, a := range client.allocs {
		if pin := s.pin(a, client); pin != nil {
			pods[i] = new(*a.pod)
			pods[i].Pinned = pin
		}
	}
	return pods
}

func (s standing) pin(a *allocation, client *client) *model.Blocker {
	pin := func(reason model.Reason, detail, remedy string) *model.Blocker {
		return &model.Blocker{Reason: reason, Object: "pod/" + a.pod.Name, Detail: detail, Remedy: remedy}
	}
	latest := s.rollouts[a.job]
	// Nomad updates no system job on an ineligible client, so there a wait would have no end.
	updatable := !a.pod.Shape.Daemon || client.eligible()
	switch {
	case latest.deployment != "":
		return pin(model.RolloutInProgress, "belongs to a job whose deployment is "+latest.deployment, "wait for the deployment to end")
	case a.pod.Terminating:
		// The rest is about a move that has yet to be made.
		return nil
	case latest.revision > a.revision && updatable:
		return pin(model.RolloutInProgress, fmt.Sprintf("runs version %d of its job, and would come back as a newer one", a.version),
			"finish the rollout, or revert the job")
	case a.awaitsDisk:
		return pin(model.DiskMigrating, "is waiting for its predecessor's disk", "wait for it to start")
	case a.frozen:
		return pin(model.NotEnoughPdb, "has a migrate.max_parallel of 0, which forbids moving it", "raise it")
	default:
		return nil
	}
}

// reviewPins marks as changed the clients that run a job whose standing has changed.
func (c *Cluster) reviewPins() {
	if len(c.repin) == 0 {
		return
	}
	for _, client := range c.clients {
		if slices.ContainsFunc(client.allocs, func(a *allocation) bool { return c.repin[a.job] }) {
			client.node = nil
		}
	}
	clear(c.repin)
}

// pinOf returns the strongest of a client's pins: the one that protect.Holds against the most reasons.
func (c *Cluster) pinOf(client *client, node *model.Node, claimants []string) *model.Blocker {
	pin := func(reason model.Reason, detail, remedy string) *model.Blocker {
		return &model.Blocker{Reason: reason, Object: "node/" + node.Name, Detail: detail, Remedy: remedy}
	}
	switch {
	case len(claimants) > 1:
		return pin(model.ClaimedByTwoPools, fmt.Sprintf("the pools %s claim it", strings.Join(claimants, " and ")),
			"tell the pools apart by class, datacenter or node pool")
	case len(client.dynamicVolumes) > 0:
		return pin(model.HoldsHostVolume, "it holds the dynamic host volume "+client.dynamicVolumes[0], "delete the volume with nomad volume delete")
	case node.State != model.Ready && client.irreplaceable() != nil:
		return pin(model.Disconnected, "it is out of reach, and "+client.irreplaceable().pod.Name+" is not to be replaced",
			"bring the client back, or stop the allocation")
	case client.stub.Status == api.NodeStatusDisconnected:
		// Nomad itself calls the client down once the last lost_after has passed.
		return pin(model.Disconnected, "it is disconnected, and the lost_after of its allocations has not passed", "bring the client back, or wait")
	case c.self.runsOn(node):
		return pin(model.RunsAutoscaler, "Neap runs on it", "run Neap on a client that is in no pool")
	case node.Labels[metaPrefix+metaDoNotDisrupt] == "true":
		return pin(model.ScaleDownDisabledAnnotation, "its meta has "+metaDoNotDisrupt, "take it out of the client's configuration")
	case node.Labels[metaPrefix+metaDoNotDisruptDotted] == "true":
		return pin(model.ScaleDownDisabledAnnotation, "its meta has "+metaDoNotDisruptDotted, "unset it with nomad node meta apply")
	default:
		return nil
	}
}

// irreplaceable returns an allocation that must not be started elsewhere if the client is lost, or nil.
func (c *client) irreplaceable() *allocation {
	for _, a := range c.allocs {
		if a.irreplaceable && !a.pod.Terminating {
			return a
		}
	}
	return nil
}

func refusesReplacement(group *api.TaskGroup) bool {
	replace := orElse(group.Disconnect, api.DisconnectStrategy{}).Replace
	return !orElse(replace, true) || orElse(group.PreventRescheduleOnLost, false) //nolint:staticcheck // Nomad 1.7 to 1.9 have the older field.
}

func (s self) runsOn(node *model.Node) bool {
	if s.allocID != "" {
		return slices.ContainsFunc(node.Pods, func(pod *model.Pod) bool { return pod.UID == s.allocID })
	}
	// The clients of the local provider share this host, which outlasts them.
	return s.hostname != "" && node.Labels[attrPrefix+"unique.hostname"] == s.hostname && !strings.HasPrefix(node.ProviderID, "local://")
}
