package effect

import (
	"time"

	"github.com/neap/neap/internal/model"
)

// EventKind says what happened. Where a peer has a name for an event, it is used here.
type EventKind string

// The kinds of event.
const (
	TriggeredScaleUp  EventKind = "TriggeredScaleUp"
	NotTriggerScaleUp EventKind = "NotTriggerScaleUp"
	// SchedulerDisagrees is recorded when a pod stays pending where Neap sees room, and is to get a new node.
	SchedulerDisagrees EventKind = "SchedulerDisagrees"
	// MachineLaunched is recorded once for each machine that the cloud delivers.
	MachineLaunched EventKind = "Launched"
	NodeReady       EventKind = "Ready"
	ScaleUpFailed   EventKind = "ScaleUpFailed"
	ScaleUpTimedOut EventKind = "ScaleUpTimedOut"
	// Compromised is a purchase that relaxes a soft rule, or puts too much in one spot market.
	Compromised EventKind = "Compromised"
	// ScaleDown is recorded when the removal of a node begins, and Terminated when its machine is gone.
	ScaleDown          EventKind = "ScaleDown"
	ScaleDownFailed    EventKind = "ScaleDownFailed"
	DisruptionBlocked  EventKind = "DisruptionBlocked"
	ProtectionOverride EventKind = "ProtectionOverridden"
	Evicted            EventKind = "Evicted"
	Terminated         EventKind = "Terminated"
	OrphanRemoved      EventKind = "OrphanRemoved"
	// Consolidated is recorded when a move to save money is over, with what it was to save and what it does.
	Consolidated EventKind = "Consolidated"
	// Retiring is recorded when the engine learns that an operator has retired or deleted a node.
	Retiring EventKind = "Retiring"
	// ClaimRestored is recorded when a claim that someone deleted is stored again.
	ClaimRestored EventKind = "ClaimRestored"
	GroupCreated  EventKind = "GroupCreated"
	GroupDeleted  EventKind = "GroupDeleted"
	// PlanRejected is recorded when the verifier drops a plan, or the planner panics.
	PlanRejected EventKind = "PlanRejected"
	// SetAside is recorded once on each workload, pool or node that plans then do without.
	SetAside EventKind = "SetAside"
	// DaemonCannotRun is recorded once for each daemon that lacks room on a node, or on new machines.
	DaemonCannotRun EventKind = "DaemonCannotRun"
)

// Event is one decision, or one outcome of it.
type Event struct {
	At   time.Time `json:"at"`
	Kind EventKind `json:"kind"`
	// Object is a kind and a name, such as "pod/NAMESPACE/NAME", "node/NAME", "nodeclaim/NAME", "nodepool/NAME" or "group/NAME".
	Object  string       `json:"object"`
	UID     string       `json:"-"`
	Pool    string       `json:"pool,omitempty"`
	Reason  model.Reason `json:"reason,omitempty"`
	Message string       `json:"message"`
	Warning bool         `json:"warning,omitempty"`
	// Claim is the name of the claim that Object stands for, and Workload that of its pod, as model.Pod.Subject spells it.
	Claim    string `json:"-"`
	Workload string `json:"-"`
	// Pods are those that a claim's machine is planned for.
	Pods []string `json:"-"`
}
