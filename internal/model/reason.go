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
	Retired       Reason = "Retired"
	Unhealthy     Reason = "Unhealthy"
	Interrupted   Reason = "Interrupted"
)

// Forced reports whether a removal for this reason goes ahead whatever protects the node.
func (r Reason) Forced() bool { return r == Interrupted || r == Unhealthy }

// SavesMoney reports whether a removal for this reason has no other purpose than to lower the bill.
func (r Reason) SavesMoney() bool { return r == Empty || r == Underutilized }

// Replaces reports whether a removal for this reason is one by choice of a node that has to go.
func (r Reason) Replaces() bool { return r == Drifted || r == Expired || r == Retired }

// Planned reports whether plans and budgets know removals for this reason.
func (r Reason) Planned() bool { return r.Optional() || r.Replaces() || r.Forced() }

// Optional reports whether a removal for this reason can wait for ever. It then waits for jobs, and draws on rations.
func (r Reason) Optional() bool { return r.SavesMoney() || r == DaemonWithoutRoom }

// Listed returns the reason by which budgets and halts know a removal. A node that lacks room for a daemon has drifted from what its pool would buy.
func (r Reason) Listed() Reason {
	if r == DaemonWithoutRoom {
		return Drifted
	}
	return r
}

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
