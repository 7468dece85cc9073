package consolidate

import (
	"slices"
	"time"

	"github.com/neap/neap/internal/fit"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/plan/draft"
	"github.com/neap/neap/internal/plan/explain"
)

// A daemon's pod can run on one node only. If that is full, the node is replaced, as every new machine keeps room for its daemons.

// daemonPatience is how long a daemon's pod waits first. Pods that come and go often make room by themselves.
const daemonPatience = 2 * time.Minute

// makesRoom reports whether a node is to be replaced for the sake of a daemon's pod.
func makesRoom(d *draft.Draft, node *model.Node) bool {
	return slices.ContainsFunc(node.WaitingDaemons, func(pod *model.Pod) bool {
		return explain.Shortage(node, pod) != "" && AgainstMakingRoom(d, node, pod) == nil
	})
}

// AgainstMakingRoom says why a node is not replaced for a daemon's pod that lacks room on it, whatever protections and
// budgets allow, or returns nil.
func AgainstMakingRoom(d *draft.Draft, node *model.Node, pod *model.Pod) *model.Blocker {
	owner := pod.Shape.Owner
	against := func(detail, remedy string) *model.Blocker {
		return &model.Blocker{Reason: model.DaemonWithoutRoom, Object: "node/" + node.Name, Detail: detail, Remedy: remedy}
	}
	const byHand = "lower the daemon's requests, or give it a priority with which it preempts other pods"
	at := slices.IndexFunc(d.Snap.Daemons, func(daemon *model.Shape) bool { return daemon.Owner == owner })
	switch {
	case pod.Refused != nil:
		return pod.Refused
	case d.State.Daemons.Expendable(pod.Shape):
		return against("is not replaced for a daemon of so low a priority", "raise the daemon's priority, or lower --expendable-below")
	case d.Pool(node.Pool) == nil:
		return against("belongs to no pool", byHand)
	case node.State != model.Ready:
		return against("is not in service", "wait")
	case node.MadeRoom:
		return against("was itself bought to make room for a daemon", byHand+", or run neap retire node/"+node.Name)
	case slices.ContainsFunc(node.Pods, func(other *model.Pod) bool { return other.Shape.Owner == owner }):
		return against("still runs an earlier pod of "+owner, "roll the daemon out with maxSurge 0")
	case at < 0 || !fit.HoldsAlone(&model.Machine{Allocatable: d.Snap.Daemons[at].RequestsOn(&node.Machine), CoreMHz: node.CoreMHz}, pod.Shape):
		return against("is not replaced, as new machines keep less room than this pod asks for", "make the requests in the template of "+owner+" those of its pods")
	case !d.State.Daemons.Insists(node.Pool, at):
		return against("is not replaced, as its pool does not buy larger machines for daemons of this size", byHand)
	case !d.Snap.Destination && d.Snap.Now.Sub(pod.Created) < daemonPatience:
		return against("is replaced only once the pod has waited for "+daemonPatience.String(), "wait")
	default:
		return nil
	}
}

// crowdsDaemons objects to a machine that is bought to make room for a daemon, and is too small for its own.
func crowdsDaemons(bought []*draft.Launch) *model.Blocker {
	for _, l := range bought {
		if l.Offer.Profile.Cramped || !l.Offer.HoldsDaemons() {
			return &model.Blocker{
				Reason: model.NoPlaceToMovePods, Object: "nodepool/" + l.Node.Pool, Detail: "would buy " + l.Node.InstanceType + ", which is too small for its daemons",
				Remedy: "lower the daemons' requests, or allow only larger machines in the pool",
			}
		}
	}
	return nil
}
