package model

// What a plan warns of.
const (
	// SoftRuleRelaxed pods are placed against one of their soft rules.
	SoftRuleRelaxed Reason = "SoftRuleRelaxed"
	// SchedulerDisagrees says that the scheduler finds no node for a pod for which Neap sees room.
	SchedulerDisagrees Reason = "SchedulerDisagrees"
	// MissingRequests pods are sized by a stand-in.
	MissingRequests Reason = "MissingRequests"
	// MemoryOvercommitted machines get pods whose memory limits add up to far more than they have.
	MemoryOvercommitted Reason = "MemoryOvercommitted"
	// DaemonOverQuota daemons get no room on new nodes, as a quota would refuse their pods.
	DaemonOverQuota Reason = "DaemonOverQuota"
	// RequestCapReached capacity requests are not planned for, as too much is requested at once.
	RequestCapReached Reason = "RequestCapReached"
	// WorkNotCounted objects run pods that the plan knows nothing of.
	WorkNotCounted Reason = "WorkNotCounted"
	// PriceEstimated machines are counted at a price that was guessed.
	PriceEstimated Reason = "PriceEstimated"
	// LabelNotOnOffer labels are asked for by pods that run, and no offering has them.
	LabelNotOnOffer Reason = "LabelNotOnOffer"
	// NodeNotCounted nodes are in no pool, so the costs leave them out.
	NodeNotCounted Reason = "NodeNotCounted"
	// ServiceOnOneNode workloads have several replicas, and would lose them all with one node.
	ServiceOnOneNode Reason = "ServiceOnOneNode"
	// DueNodeStays nodes have expired, drifted or been retired, and the plan cannot replace them.
	DueNodeStays Reason = "DueNodeStays"
	// TooFewValues launches leave the cloud fewer choices than their pool's minValues.
	TooFewValues Reason = "TooFewValues"
	// SpotConcentrated markets hold more of a pool's spot bill than it wants. It also keeps a node.
	SpotConcentrated Reason = "SpotConcentrated"
)

// What becomes of daemons that lack room.
const (
	// DaemonTooLarge daemons get no room on the new machines that are too small for them.
	DaemonTooLarge Reason = "DaemonTooLarge"
	// DaemonBlocked daemons get no room on new nodes, as the scheduler would put their pods on none.
	DaemonBlocked Reason = "DaemonBlocked"
	// DaemonWithoutRoom is why a daemon's pod waits, and why its node is replaced. Such a removal saves
	// nothing and nobody has ordered it, so it overrides no protection, and draws on rations.
	DaemonWithoutRoom Reason = "DaemonWithoutRoom"
)
