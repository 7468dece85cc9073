package model

// Why the controller gives up a machine that no plan removed.
const (
	// FailedToJoin machines did not become ready nodes in time.
	FailedToJoin Reason = "FailedToJoin"
	// NoLongerNeeded machines were still undelivered when their work went away.
	NoLongerNeeded Reason = "NoLongerNeeded"
	// InstanceGone machines were taken away by the cloud or by someone else.
	InstanceGone Reason = "InstanceGone"
	// NodeGone machines outlived their node.
	NodeGone Reason = "NodeGone"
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
