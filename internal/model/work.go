package model

import (
	"cmp"
	"time"
)

// Pod is one unit of work: a Kubernetes pod, or an allocation of a Nomad task group.
type Pod struct {
	// Name is "namespace/name" and unique in a snapshot.
	Name string `json:"name"`
	// UID tells a pod from a later one of the same name.
	UID string `json:"uid,omitempty"`
	// Shape is shared, by pointer, among identical pods.
	Shape   *Shape    `json:"-"`
	Created time.Time `json:"created,omitzero"`
	Ready   bool      `json:"ready,omitempty"`
	// Terminating pods still take room, but need no new home and count in no spread.
	Terminating bool `json:"terminating,omitempty"`
	// GraceEnds is when a terminating pod is killed, if the orchestrator says.
	GraceEnds time.Time `json:"graceEnds,omitzero"`
	// NotStarted pods have a node and have not begun to run on it. No disruption budget holds them.
	NotStarted bool `json:"notStarted,omitempty"`
	// HoldsDevices says that the pod's claims are allocated, and count among the taken devices of its node.
	HoldsDevices bool `json:"holdsDevices,omitempty"`
	// DeletionCost is the owner's own estimate of the harm in stopping this pod; 0 is usual.
	DeletionCost int32 `json:"deletionCost,omitempty"`
	// ProtectedUntil pins the pod's node until then.
	ProtectedUntil time.Time `json:"protectedUntil,omitzero"`
	// Pinned, if set, is a passing state of the pod's workload that forbids its eviction, such as a rollout.
	Pinned *Blocker `json:"pinned,omitempty"`

	// The rest is set on pending pods only.

	// NotBefore is when the pod starts to count as demand.
	NotBefore time.Time `json:"notBefore,omitzero"`
	// Nominated is the node that the scheduler, or an earlier plan, means the pod for.
	Nominated string `json:"nominated,omitempty"`
	// Unschedulable is the scheduler's own account of why it has found the pod no node, if it has given one.
	Unschedulable string `json:"unschedulable,omitempty"`
	// Behind names the pending pod before this one in a line. The scheduler gives up on a line at the first pod that it cannot place.
	Behind string `json:"behind,omitempty"`
	// Overtakes says that the scheduler may try the pod ahead of its line. It still holds up those behind it.
	Overtakes bool `json:"overtakes,omitempty"`
	// Refused, if set, is why nothing may be bought for the pod, whatever is on offer. A running pod that is set aside has it too.
	Refused *Blocker `json:"refused,omitempty"`
}

// Shape is all that identical pods have in common.
type Shape struct {
	Namespace string `json:"namespace"`
	Labels    Labels `json:"labels,omitempty"`
	// Owner is the workload, as "kind/namespace/name" with the kind in lower case. Bare pods have none.
	Owner string `json:"owner,omitempty"`
	// TaskGroup is set where one owner has several kinds of pod that are no replicas of each other.
	TaskGroup string `json:"taskGroup,omitempty"`
	// Requests are effective requests. The pod's slot and its volume slots are not among them.
	Requests Resources `json:"requests,omitempty"`
	// Assumed is the CPU and memory that the scheduler's scores add for requests that are missing.
	// Its filters do not count them. Purchases and moves do.
	Assumed Resources `json:"assumed,omitempty"`
	// Shrunk is the CPU and memory by which Requests fall short of the owner's template, as after a
	// resize in place. The pod's successor asks for them again.
	Shrunk Resources `json:"shrunk,omitempty"`
	// CorePhases are set if the pod reserves cores. Its MHz then depend on the machine, and Requests has those of a likely one.
	CorePhases CorePhases `json:"corePhases,omitempty"`
	// MemoryLimit is the sum of the memory limits that the pod has.
	MemoryLimit int64 `json:"memoryLimit,omitempty"`
	Priority    int32 `json:"priority,omitempty"`
	// NeverPreempts pods get no room from pods of lower priority.
	NeverPreempts bool `json:"neverPreempts,omitempty"`
	// Daemon pods belong to their node: they never move, and keep it only by an annotation or a disruption budget.
	Daemon bool `json:"daemon,omitempty"`
	// Gang names the set of pending pods that get all their machines or none.
	Gang string `json:"gang,omitempty"`
	// GangSize, if it is declared, is how many of the gang's pods must run for any to be of use. Those beyond it may
	// go without. All the pods of a gang have the same.
	GangSize int `json:"gangSize,omitempty"`

	// NodeRules must all hold on the pod's machine.
	NodeRules   []NodeRule   `json:"nodeRules,omitempty"`
	Preferences []Preference `json:"preferences,omitempty"`
	Tolerations []Toleration `json:"tolerations,omitempty"`
	Ports       []Port       `json:"ports,omitempty"`
	Volumes     []Volume     `json:"volumes,omitempty"`
	// VolumeClaims are those for which pods compete, wherever they run.
	VolumeClaims []VolumeClaim `json:"volumeClaims,omitempty"`
	// DeviceClaims are those that would be allocated for a new pod. Either all of them are Admin, or none.
	DeviceClaims []DeviceClaim `json:"deviceClaims,omitempty"`

	Affinity     []PodRule   `json:"affinity,omitempty"`
	AntiAffinity []PodRule   `json:"antiAffinity,omitempty"`
	Spreads      []Spread    `json:"spreads,omitempty"`
	DomainCaps   []DomainCap `json:"domainCaps,omitempty"`

	// WorstFit pods go to the emptiest node, although the cluster's scheduler Packs.
	WorstFit bool `json:"worstFit,omitempty"`
	// NewNodesOnly pods have been refused by the scheduler where Neap sees room, so only a node that is not ready yet may help them.
	NewNodesOnly bool `json:"newNodesOnly,omitempty"`

	// Unmodelled names a feature that the pod uses and Neap cannot reason about. Such a pod buys
	// nothing and is never moved by choice.
	Unmodelled string `json:"unmodelled,omitempty"`
	Guards     Guards `json:"guards,omitzero"`
}

// Preference is a soft rule on a machine's labels. A negative weight prefers those that do not match.
type Preference struct {
	Weight   int32    `json:"weight"`
	Selector Selector `json:"selector"`
}

// Port is a port on the machine itself. An empty IP means every address.
type Port struct {
	IP       string `json:"ip,omitempty"`
	Protocol string `json:"protocol"`
	Number   int32  `json:"number"`
}

// Volume takes one of a machine's VolumeSlots. Pods on one machine that name the same ID share
// the slot; an empty ID means that every pod of the shape has a volume of its own.
type Volume struct {
	Driver string `json:"driver"`
	ID     string `json:"id,omitempty"`
}

// PodRule draws a pod to, or keeps it from, the domains in which the selected pods run.
// A domain is the set of machines with one value of TopologyKey.
type PodRule struct {
	Selector    PodSelector `json:"selector"`
	TopologyKey string      `json:"topologyKey"`
	Soft        bool        `json:"soft,omitempty"`
	// Weight orders soft rules, from 1 to 100. With none, a rule is as heavy as any.
	Weight int32 `json:"weight,omitempty"`
}

// Spread bounds how unevenly the selected pods lie over domains.
type Spread struct {
	Selector    PodSelector `json:"selector"`
	TopologyKey string      `json:"topologyKey"`
	MaxSkew     int         `json:"maxSkew"`
	MinDomains  int         `json:"minDomains,omitempty"`
	// IgnoreNodeRules counts machines that the pod's own node rules exclude.
	IgnoreNodeRules bool `json:"ignoreNodeRules,omitempty"`
	// HonorTaints leaves out machines whose taints the pod does not tolerate.
	HonorTaints bool `json:"honorTaints,omitempty"`
	Soft        bool `json:"soft,omitempty"`
	// Weight orders soft rules, from 1 to 100. With none, a rule is as heavy as any.
	Weight int32 `json:"weight,omitempty"`
	// Targets, on a soft spread, take the place of MaxSkew: the most pods that each domain should
	// hold, by its label value. The entry "*" is for each domain that has none of its own.
	Targets map[string]int `json:"targets,omitempty"`
}

// Target returns the most pods that a domain should hold under a spread with Targets.
func (s *Spread) Target(domain string) int {
	if most, ok := s.Targets[domain]; ok {
		return most
	}
	return s.Targets["*"]
}

// DomainCap admits the pod only to a domain that holds fewer than Max of the selected pods.
// A machine that lacks TopologyKey does not admit it.
type DomainCap struct {
	Selector    PodSelector `json:"selector"`
	TopologyKey string      `json:"topologyKey"`
	Max         int         `json:"max"`
}

// Guards are the facts about a running pod that may forbid its eviction. Adapters have already
// applied the pod's own waivers; the planner applies the pool's switches.
type Guards struct {
	// Pinned is the annotation by which the pod refuses eviction, if any.
	Pinned string `json:"pinned,omitempty"`
	// RunToCompletion asks that the pod be left to finish.
	RunToCompletion bool `json:"runToCompletion,omitempty"`
	// Job pods would lose their progress, and are not evicted to save money. A pool that evicts jobs
	// lifts this guard, and RunToCompletion with it.
	Job bool `json:"job,omitempty"`
	// Everywhere pods are started on each node that is open, so they show no need for theirs.
	Everywhere bool `json:"everywhere,omitempty"`
	// Bare pods have no owner that would start them again.
	Bare bool `json:"bare,omitempty"`
	// OwnerGone pods name an owner that no longer exists.
	OwnerGone bool `json:"ownerGone,omitempty"`
	// LocalStorage is the name of a volume whose data would be lost, if any.
	LocalStorage string `json:"localStorage,omitempty"`
	// Ganged pods run together with others, all of which would have to start again.
	Ganged bool `json:"ganged,omitempty"`
	// System pods run the cluster itself. A disruption budget that covers one lifts this guard.
	System bool `json:"system,omitempty"`
	// Spared daemons are never evicted. They run until their machine is terminated.
	Spared bool `json:"spared,omitempty"`
	// MaxParallel, if above 0, is how many of its replicas the workload has said that drains may take at a time.
	MaxParallel int `json:"maxParallel,omitempty"`
	// MigratesDisk pods hand their data to a successor only if that finds room at once.
	MigratesDisk bool `json:"migratesDisk,omitempty"`
}

// DisruptionBudget limits how many of the selected pods may be evicted at once.
type DisruptionBudget struct {
	// Name is "namespace/name".
	Name     string      `json:"name"`
	Selector PodSelector `json:"selector"`
	Allowed  int         `json:"allowed"`
	// EvictUnready lets pods that are not ready go without counting against Allowed.
	EvictUnready bool `json:"evictUnready,omitempty"`
	// AllowsSurge says that one more ready replica would make the budget allow a disruption.
	AllowsSurge bool `json:"allowsSurge,omitempty"`
}

// CapacityRequest asks for room ahead of the pods that will use it, all or nothing.
type CapacityRequest struct {
	// Name is "namespace/name". The pods' shapes name the request as their Gang.
	Name string `json:"name"`
	// CheckOnly requests are met from existing room or not at all.
	CheckOnly bool `json:"checkOnly,omitempty"`
	// Booked requests have been granted: their room is kept, and nothing more is bought for them.
	Booked bool   `json:"booked,omitempty"`
	Pods   []*Pod `json:"pods"`
}

// Bulk puts compute and memory on one scale, on which 1,000 of compute is worth 4 GiB.
func Bulk(compute, memory int64) int64 { return compute + memory/(4<<30/1000) }

// LargestFirst is the order of evictions. A scheduler that spreads pods leaves scraps of room
// everywhere, which only the small ones can still use.
func LargestFirst(a, b *Shape) int {
	return cmp.Compare(Bulk(b.Requests[CPU], b.Requests[Memory]), Bulk(a.Requests[CPU], a.Requests[Memory]))
}

// criticalPriority is that of system-cluster-critical.
const criticalPriority = 2_000_000_000

// Critical pods are the last to leave a node, as the rest may need them in order to stop.
func (s *Shape) Critical() bool { return s.Priority >= criticalPriority }

// agentSize is more than all the agents of a node ask for. The clock rate is that of as many cores.
var agentSize = Resources{CPU: 8000, Memory: 32 << 30, Cores: 8, MHz: 24_000, Pods: 32}

// BeyondAgents returns a resource of which some daemons ask for more than a node's agents would, or "".
// Everyone's machines would have to be many times larger for their sake.
func BeyondAgents(requests Resources) (beyond Resource) {
	for name, most := range agentSize {
		if requests[name] > most && (beyond == "" || name < beyond) {
			beyond = name
		}
	}
	return beyond
}

// Outsized reports whether a daemon is beyond the size of agents all by itself, and is not critical.
func (s *Shape) Outsized() bool { return !s.Critical() && BeyondAgents(s.Requests) != "" }

// Finite reports whether pods of the shape are expected to end by themselves.
func (s *Shape) Finite() bool { return s.Guards.Job || s.Guards.RunToCompletion }

// Workload names the pods that are replicas of each other. It is empty for a bare pod.
func (s *Shape) Workload() string {
	if s.TaskGroup == "" {
		return s.Owner
	}
	return s.Owner + "." + s.TaskGroup
}

// IsWork reports whether a pod would have to move if its node went: it is neither a daemon nor ending.
func (p *Pod) IsWork() bool { return !p.Terminating && !p.Shape.Daemon }

// Subject names the pod's workload or, if it has none, the pod, as the Object of a Blocker or a Warning.
func (p *Pod) Subject() string { return cmp.Or(p.Shape.Workload(), "pod/"+p.Name) }
