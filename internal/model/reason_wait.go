package model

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
	// AwaitingPreemption pods buy nothing, as the scheduler is already making room for them.
	AwaitingPreemption Reason = "AwaitingPreemption"
)

// What is in store for a pod that is not refused.
const (
	// Running pods have a node, and keep it.
	Running Reason = "Running"
	// RoomExists pods fit on a node that is ready.
	RoomExists Reason = "RoomExists"
	// NodeComing pods fit on a machine that is on its way, or that the plan buys.
	NodeComing Reason = "NodeComing"
	// ScaleUpDelayed pods do not count as demand yet.
	ScaleUpDelayed Reason = "ScaleUpDelayed"
)

// Why a machine is bought, if not for waiting work.
const (
	BelowFloor  Reason = "BelowFloor"
	ForHeadroom Reason = "Headroom"
)
