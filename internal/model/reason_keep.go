package model

// Why a node stays.
const (
	NotAutoscaled                Reason = "NotAutoscaled"
	ScaleDownDisabledAnnotation  Reason = "ScaleDownDisabledAnnotation"
	OwnedByAnotherAutoscaler     Reason = "OwnedByAnotherAutoscaler"
	ClaimedByTwoPools            Reason = "ClaimedByTwoPools"
	RunsAutoscaler               Reason = "RunsAutoscaler"
	NotUnneededLongEnough        Reason = "NotUnneededLongEnough"
	NotUnreadyLongEnough         Reason = "NotUnreadyLongEnough"
	NodeGroupMinSizeReached      Reason = "NodeGroupMinSizeReached"
	MinimalResourceLimitExceeded Reason = "MinimalResourceLimitExceeded"
	NotUnderutilized             Reason = "NotUnderutilized"
	NoPlaceToMovePods            Reason = "NoPlaceToMovePods"
	BlockedByPod                 Reason = "BlockedByPod"
	BlockedByOnCompletionPod     Reason = "BlockedByOnCompletionPod"
	CurrentlyBeingDeleted        Reason = "CurrentlyBeingDeleted"
	ClusterUnhealthy             Reason = "ClusterUnhealthy"
	Paused                       Reason = "Paused"
	BudgetExhausted              Reason = "BudgetExhausted"
	// HoldsHostVolume nodes have a volume whose data exists nowhere else.
	HoldsHostVolume Reason = "HoldsHostVolume"
	// Disconnected nodes are out of reach, and their work has asked to be waited for.
	Disconnected Reason = "Disconnected"
	// ConsolidationDisabled is a pool's policy of Never, or of WhenEmpty for a node with work.
	ConsolidationDisabled Reason = "ConsolidationDisabled"
	// NotReadyYet nodes are still on their way.
	NotReadyYet Reason = "NotReadyYet"
	// ReceivesPods nodes are where the plan sends waiting or moved work.
	ReceivesPods Reason = "ReceivesPods"
	// NotWorthDisruption nodes could go, for a saving that is too small or would end too soon.
	NotWorthDisruption Reason = "NotWorthDisruption"
	// RoomInDemand nodes could go, but hold room that their pool needed of late and will probably need again.
	RoomInDemand Reason = "RoomInDemand"
	// RationSpent workloads have been evicted to save money as often as their pool allows in a day.
	RationSpent Reason = "RationSpent"
	// AtomicScaleDownFailed nodes are in a group that goes whole or not at all.
	AtomicScaleDownFailed Reason = "AtomicScaleDownFailed"
	// NotUnneededOtherReason nodes were not reached before the search had spent its effort.
	NotUnneededOtherReason Reason = "NotUnneededOtherReason"
)

// Why a node stays, though its pods would fit elsewhere.
const (
	// SoftRuleWorsened moves would leave a soft rule, or a memory limit, worse off.
	SoftRuleWorsened Reason = "SoftRuleWorsened"
	// WorkloadGathered moves would put all of a workload on one node, or in one zone.
	WorkloadGathered Reason = "WorkloadGathered"
	// NotAgreed pods would get another architecture, or spot, and neither they nor the pool ask for that.
	NotAgreed Reason = "NotAgreed"
	// RoomContested moves would lose their new room to expendable pods, and their own pods could then land anywhere.
	RoomContested Reason = "RoomContested"
)

// Why a pod keeps its node.
const (
	ControllerNotFound       Reason = "ControllerNotFound"
	NotReplicated            Reason = "NotReplicated"
	LocalStorageRequested    Reason = "LocalStorageRequested"
	NotSafeToEvictAnnotation Reason = "NotSafeToEvictAnnotation"
	UnmovableKubeSystemPod   Reason = "UnmovableKubeSystemPod"
	NotEnoughPdb             Reason = "NotEnoughPdb"
	// GangMember pods would take the rest of their gang down with them.
	GangMember Reason = "GangMember"
	// LastReadyReplica pods are all that serves of a workload that has several replicas.
	LastReadyReplica Reason = "LastReadyReplica"
	// AwaitingSuccessors pods belong to a workload that has yet to recover from earlier evictions.
	AwaitingSuccessors Reason = "AwaitingSuccessors"
	// ToleratesCordon pods could come straight back to the node from which they were evicted.
	ToleratesCordon Reason = "ToleratesCordon"
	// RolloutInProgress pods would come back as another version than the one that runs.
	RolloutInProgress Reason = "RolloutInProgress"
)

// Why the controller holds a removal back.
const (
	// ReplacesOtherNodes keeps a new node until the nodes that it replaces have drained.
	ReplacesOtherNodes Reason = "ReplacesOtherNodes"
	// RemovalUndone keeps a node for a while after a failed attempt to remove it.
	RemovalUndone Reason = "RemovalUndone"
	// NoProgress halts consolidation for a while in a pool whose moves saved much less than was planned.
	NoProgress Reason = "NoProgress"
	// ReplacementsFailing halts drift and expiry while a pool's new machines do not join.
	ReplacementsFailing Reason = "ReplacementsFailing"
	// StateUnknown halts removals after a stale, partial or failed read.
	StateUnknown Reason = "StateUnknown"
)

// What a drain waits for, beside the protections.
const (
	PodTerminating  Reason = "PodTerminating"
	EvictionRefused Reason = "EvictionRefused"
	AwaitingSurge   Reason = "AwaitingSurge"
	VolumeAttached  Reason = "VolumeAttached"
	DiskMigrating   Reason = "DiskMigrating"
)
