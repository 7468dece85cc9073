package model

import "time"

// Pool is a NodePool with its defaults filled in and its schedules resolved for one moment.
// Its requirements, labels, taints and prices have gone into its offerings.
type Pool struct {
	Name string `json:"name"`
	// Weight orders pools: work goes to the heaviest that can take it. Equal pools compete on price.
	Weight int32  `json:"weight,omitempty"`
	Limits Limits `json:"limits,omitzero"`

	// OnDemandFloor is how many of the pool's nodes must be other than spot before spot is bought.
	OnDemandFloor int `json:"onDemandFloor,omitempty"`
	// SpotTypes is how many instance types the pool's spot nodes are spread over, at least.
	SpotTypes int `json:"spotTypes,omitempty"`
	// MarketPercent, if positive, is the most of the pool's spot bill that one Market should hold.
	MarketPercent int `json:"marketPercent,omitempty"`

	// MinValues has, by label, how many values a launch and its alternatives are to have between them.
	MinValues map[string]int `json:"minValues,omitempty"`

	// ArchOnRequest says that the pool offers several architectures and has opted into none. A pod
	// that names none gets the one that it runs on, or else DefaultArch.
	ArchOnRequest bool `json:"archOnRequest,omitempty"`
	// KeepsArch says that the pool has not opted into an architecture, though it may offer only one.
	// No pod that runs on another is moved into it by choice, unless the pod has asked for that.
	KeepsArch bool `json:"keepsArch,omitempty"`
	// SpotOnRequest says that spot is only for pods that name the capacity type, or run on spot already.
	SpotOnRequest bool `json:"spotOnRequest,omitempty"`
	// KeepsSoftRules has soft rules and memory limits shape purchases, and forbids moves that leave one worse off.
	KeepsSoftRules bool `json:"keepsSoftRules,omitempty"`
	// KeepsApart forbids moves that gather a workload from several nodes onto one, or from several zones into one.
	KeepsApart bool `json:"keepsApart,omitempty"`

	// MinNodes is the highest floor now in force: the fixed size, a schedule's or a metric policy's.
	MinNodes int `json:"minNodes,omitempty"`
	// Fixed pools hold exactly MinNodes nodes, and one more while a node is being replaced.
	Fixed bool `json:"fixed,omitempty"`
	// Headroom is room that stays free on the pool's nodes.
	Headroom []Headroom `json:"headroom,omitempty"`
	// Deleted pools stand in for one whose document is gone. They buy nothing, and give each node back once it is empty.
	Deleted bool `json:"deleted,omitempty"`
	// MaxNewGroups is how many more groups may be created for the pool.
	MaxNewGroups int `json:"maxNewGroups,omitempty"`

	Disruption Disruption `json:"disruption"`
}

// Limits cap a set of nodes, those on their way in or out included. What is nil or unlisted has no limit.
type Limits struct {
	Nodes      *int      `json:"nodes,omitempty"`
	HourlyCost *float64  `json:"hourlyCost,omitempty"`
	Resources  Resources `json:"resources,omitempty"`
}

// Headroom is room for Count pods of the given size.
type Headroom struct {
	Requests Resources `json:"requests"`
	Count    int       `json:"count"`
}

// Consolidation says which nodes a pool gives back.
type Consolidation string

// The consolidation policies.
const (
	WhenEmptyOrUnderutilized Consolidation = "WhenEmptyOrUnderutilized"
	WhenEmpty                Consolidation = "WhenEmpty"
	Never                    Consolidation = "Never"
)

// Disruption is when and how a pool's nodes may be removed.
type Disruption struct {
	Consolidation Consolidation `json:"consolidation"`
	// After is how long a node's pods must have stayed the same before it is consolidated.
	After time.Duration `json:"after,omitempty"`
	// ExpireAfter is a node's longest life; 0 means for ever.
	ExpireAfter time.Duration `json:"expireAfter,omitempty"`
	// TerminationGracePeriod, if set, is how long protections keep a node that is due.
	TerminationGracePeriod *time.Duration `json:"terminationGracePeriod,omitempty"`
	Paused                 bool           `json:"paused,omitempty"`
	// Budgets are those whose window is open.
	Budgets []Budget `json:"budgets,omitempty"`
	// BudgetsToCome says that the pool has others, whose window is not.
	BudgetsToCome bool `json:"budgetsToCome,omitempty"`
	// Order picks among nodes that are equally good to remove; it is a Nomad Autoscaler selector strategy.
	Order string `json:"order,omitempty"`

	// Ration is nil where evictions have no limit.
	Ration *Ration `json:"ration,omitempty"`

	// EvictJobs lets running jobs be evicted like any other pod.
	EvictJobs           bool `json:"evictJobs,omitempty"`
	ProtectLocalStorage bool `json:"protectLocalStorage,omitempty"`
	ProtectSystemPods   bool `json:"protectSystemPods,omitempty"`
	// CloseWhileProtected closes a node that only protected jobs keep, so that it empties as they end.
	CloseWhileProtected bool `json:"closeWhileProtected,omitempty"`

	DrainDeadline time.Duration `json:"drainDeadline"`
	// Force finishes a drain at its deadline, overriding protections; otherwise the drain is undone.
	Force bool `json:"force,omitempty"`
	// Surge starts the new pod of a single-replica workload before the old one is evicted.
	Surge bool `json:"surge,omitempty"`
	// LoadBalancerDelay is how long a node is out of service before its daemons are stopped.
	LoadBalancerDelay time.Duration `json:"loadBalancerDelay,omitempty"`
	// SpareDaemons leaves daemons running until their machine is terminated.
	SpareDaemons bool `json:"spareDaemons,omitempty"`
}

// HasGrace reports whether protections hold against a removal for the reason only for a time.
func (d *Disruption) HasGrace(reason Reason) bool {
	return d.TerminationGracePeriod != nil && reason.Replaces()
}

// Overrides reports whether a node is removed for the reason though its pods protect it.
func (s *Snapshot) Overrides(node *Node, rules *Disruption, reason Reason) bool {
	if !rules.HasGrace(reason) {
		return reason.Forced()
	}
	return s.Destination || !node.DueSince.IsZero() && s.Now.Sub(node.DueSince) >= *rules.TerminationGracePeriod
}

// Budget limits removals for the listed reasons or, with none listed, for every reason of choice.
type Budget struct {
	Reasons []Reason `json:"reasons,omitempty"`
	// AtOnce caps the nodes that are Closing or Leaving; PerHour caps those begun in the last hour.
	AtOnce  *Share `json:"atOnce,omitempty"`
	PerHour *Share `json:"perHour,omitempty"`
}

// Share is a number of nodes, or a percentage of a pool.
type Share struct {
	Value   int  `json:"value"`
	Percent bool `json:"percent,omitempty"`
}

// Of returns the share of a pool of that many nodes, rounded up.
func (s Share) Of(nodes int) int {
	if s.Percent {
		return (nodes*s.Value + 99) / 100
	}
	return s.Value
}

// GroupState says whether a group exists yet.
type GroupState string

// The states of a group.
const (
	GroupExisting GroupState = "Existing"
	// GroupUpcoming groups are being created. Neap keeps their size until they exist.
	GroupUpcoming GroupState = "Upcoming"
	// GroupTheoretical groups are created if a plan buys from them.
	GroupTheoretical GroupState = "Theoretical"
)

// Group is a set of like machines that the cloud keeps at a target size. It has one offering.
// Its size, to the planner, is the number of the snapshot's nodes that name it.
type Group struct {
	Name  string     `json:"name"`
	Pool  string     `json:"pool"`
	State GroupState `json:"state"`
	Min   int        `json:"min,omitempty"`
	Max   int        `json:"max"`
	// Priority orders the groups of a pool, as Weight orders pools.
	Priority int32        `json:"priority,omitempty"`
	Options  GroupOptions `json:"options,omitzero"`
}

// GroupOptions override the pool's settings for one group. What is nil is left to the pool.
type GroupOptions struct {
	// UtilizationThreshold keeps nodes whose CPU or memory is requested beyond this fraction.
	UtilizationThreshold *float64 `json:"utilizationThreshold,omitempty"`
	// GPUUtilizationThreshold takes its place on nodes with GPUs.
	GPUUtilizationThreshold *float64 `json:"gpuUtilizationThreshold,omitempty"`
	// IgnoreDaemonUtilization leaves daemons out of both.
	IgnoreDaemonUtilization bool `json:"ignoreDaemonUtilization,omitempty"`
	// UnneededTime takes the place of Disruption.After.
	UnneededTime *time.Duration `json:"unneededTime,omitempty"`
	// UnreadyTime takes the place of Settings.UnreadyTime.
	UnreadyTime *time.Duration `json:"unreadyTime,omitempty"`
	// ProvisionTime is how long a new machine has to join.
	ProvisionTime *time.Duration `json:"provisionTime,omitempty"`
	// ZeroOrMax groups are at their maximum size or empty.
	ZeroOrMax bool `json:"zeroOrMax,omitempty"`
}
