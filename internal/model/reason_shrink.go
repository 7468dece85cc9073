package model

// Why a node stays, where Cluster Autoscaler has no name for it or means less by it.
const (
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
