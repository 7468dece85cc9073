package model

import "time"

// Why something is set aside. Each is a fault in Neap, and no fault of what is set aside.
const (
	// PlanRejected culprits were in a plan that the verifier rejected.
	PlanRejected Reason = "PlanRejected"
	// PlannerFailed culprits made the planner panic.
	PlannerFailed Reason = "PlannerFailed"
)

// CulpritKind is a kind of thing that a plan can do without.
type CulpritKind string

// The kinds of culprit.
const (
	// WorkloadCulprit is named as Pod.Subject has it.
	WorkloadCulprit CulpritKind = "Workload"
	PoolCulprit     CulpritKind = "Pool"
	// RemovalCulprit is the removal of one node, and has the node's name.
	RemovalCulprit CulpritKind = "Removal"
	// SearchCulprit is the whole search for removals, and BoundCulprit the proof of the lower bound. Neither has a name.
	SearchCulprit CulpritKind = "Search"
	BoundCulprit  CulpritKind = "Bound"
)

// Culprit is something that has a part in a faulty plan.
type Culprit struct {
	Kind CulpritKind `json:"kind"`
	Name string      `json:"name,omitempty"`
}

// Object spells the culprit as the Object of a Blocker or a Warning.
func (c Culprit) Object() string {
	switch c.Kind {
	case WorkloadCulprit:
		return c.Name
	case PoolCulprit:
		return "nodepool/" + c.Name
	case RemovalCulprit:
		return "node/" + c.Name
	default:
		return "cluster"
	}
}

// Aside is a culprit that plans do without, so that the rest can go ahead.
type Aside struct {
	Culprit
	Reason Reason `json:"reason"`
	// Fault is the verifier's finding, or the cause of the panic.
	Fault string `json:"fault"`
	// Until is when a plan is tried with the culprit again.
	Until time.Time `json:"until,omitzero"`
}
