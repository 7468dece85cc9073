package model

// Reason is the typed cause of a decision. One set feeds plans, explanations, events and metrics.
// Where Cluster Autoscaler has a name for a cause, it is used here.
type Reason string

// Why a node is removed.
const (
	Empty         Reason = "Empty"
	Underutilized Reason = "Underutilized"
	Drifted       Reason = "Drifted"
	Expired       Reason = "Expired"
	Unhealthy     Reason = "Unhealthy"
	Interrupted   Reason = "Interrupted"
)

// Forced reports whether a removal for this reason goes ahead whatever protects the node.
func (r Reason) Forced() bool { return r == Interrupted || r == Unhealthy }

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
)

// Why a pod keeps its node.
const (
	ControllerNotFound       Reason = "ControllerNotFound"
	NotReplicated            Reason = "NotReplicated"
	LocalStorageRequested    Reason = "LocalStorageRequested"
	NotSafeToEvictAnnotation Reason = "NotSafeToEvictAnnotation"
	UnmovableKubeSystemPod   Reason = "UnmovableKubeSystemPod"
	NotEnoughPdb             Reason = "NotEnoughPdb"
)

// Why a pod waits, or an offering is passed over.
const (
	NoOfferingFits      Reason = "NoOfferingFits"
	LimitReached        Reason = "LimitReached"
	NotModelled         Reason = "NotModelled"
	Expendable          Reason = "Expendable"
	SchedulingGated     Reason = "SchedulingGated"
	VolumeUnavailable   Reason = "VolumeUnavailable"
	GangIncomplete      Reason = "GangIncomplete"
	OfferingUnavailable Reason = "OfferingUnavailable"
	BackedOff           Reason = "BackedOff"
	NewNodesNotTaken    Reason = "NewNodesNotTaken"
)

// Why a machine is bought, if not for waiting work.
const (
	BelowFloor  Reason = "BelowFloor"
	ForHeadroom Reason = "Headroom"
)
