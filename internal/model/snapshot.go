package model

import (
	"iter"
	"slices"
	"time"
)

// Snapshot is everything that a decision depends on. The same snapshot always gives the same plan.
type Snapshot struct {
	Now  time.Time `json:"now,omitzero"`
	Seed uint64    `json:"seed,omitempty"`
	// Destination plans as if every waiting time had passed and no budget limited the rate of
	// removals. Protections still hold.
	Destination bool `json:"destination,omitempty"`
	// GrowOnly plans for waiting work and floors alone. Such a plan has no Remove, Keep or LowerBound.
	GrowOnly bool `json:"growOnly,omitempty"`
	// Unbounded plans have no LowerBound either, which a controller works out apart from its scans.
	Unbounded bool `json:"unbounded,omitempty"`
	// Simulated says that the machines and their prices are made up. No decision rests on it.
	Simulated bool `json:"simulated,omitempty"`
	// SteersMoves says that evicted pods can be guided to the nodes planned for them.
	SteersMoves bool     `json:"steersMoves,omitempty"`
	Settings    Settings `json:"settings"`

	Cluster
	Supply
	History History `json:"history,omitzero"`
}

// Cluster is what an orchestrator runs and is asked to run. Lists are sorted by name.
type Cluster struct {
	Nodes   []*Node `json:"nodes,omitempty"`
	Pending []*Pod  `json:"pending,omitempty"`
	// Daemons run once on every machine that their node rules and tolerations allow.
	Daemons    []*Shape           `json:"daemons,omitempty"`
	Budgets    []DisruptionBudget `json:"budgets,omitempty"`
	Requests   []CapacityRequest  `json:"requests,omitempty"`
	Namespaces map[string]Labels  `json:"namespaces,omitempty"`
	// LeftOut is what the lists above lack, on purpose or because it may not be read. A plan repeats it among its warnings.
	LeftOut []Warning `json:"leftOut,omitempty"`
	// Packs says that the scheduler is Nomad's, which prefers the fullest node that has room for any shape but a WorstFit one.
	// Otherwise it prefers the emptiest.
	Packs bool `json:"packs,omitempty"`
	// DeviceMatcher is for whoever describes the machines on offer, and is nil in a cluster with no device class. No decision calls it.
	DeviceMatcher DeviceMatcher `json:"-"`
}

// Work yields the pods that wait, and then those on nodes.
func (c *Cluster) Work() iter.Seq[*Pod] {
	return func(yield func(*Pod) bool) {
		for _, pod := range c.Pending {
			if !yield(pod) {
				return
			}
		}
		for _, node := range c.Nodes {
			for _, pod := range node.Pods {
				if !yield(pod) {
					return
				}
			}
		}
	}
}

// AllPods returns, beside the work, the daemons that wait and the pods of capacity requests.
func (c *Cluster) AllPods() []*Pod {
	pods := slices.Clone(c.Pending)
	for _, node := range c.Nodes {
		pods = append(pods, node.Pods...)
		pods = append(pods, node.WaitingDaemons...)
	}
	for _, request := range c.Requests {
		pods = append(pods, request.Pods...)
	}
	return pods
}

// Expendable reports whether pods of the shape are work that buys nothing, and whose room others may take.
func (s *Snapshot) Expendable(shape *Shape) bool {
	return !shape.Daemon && shape.Priority < s.Settings.ExpendableBelow
}

// Preempts reports whether pods of the shape may take the room of expendable ones.
func (s *Snapshot) Preempts(shape *Shape) bool { return !shape.NeverPreempts && !s.Expendable(shape) }

// KeepsNode reports whether a running pod is work for which its node is paid.
func (s *Snapshot) KeepsNode(pod *Pod) bool {
	return pod.IsWork() && !s.Expendable(pod.Shape)
}

// NeedsHome reports whether a running pod comes back as demand when its node goes.
func (s *Snapshot) NeedsHome(pod *Pod) bool {
	return s.KeepsNode(pod) && !pod.Shape.Guards.Bare && !pod.Shape.Guards.OwnerGone
}

// Supply is what may be bought, and on which terms.
type Supply struct {
	Pools     []*Pool     `json:"pools,omitempty"`
	Groups    []*Group    `json:"groups,omitempty"`
	Offerings []*Offering `json:"offerings,omitempty"`
	Pledges   []Pledge    `json:"pledges,omitempty"`
}

// Pledge is what launches that the cloud has yet to answer would add to a pool, beyond the machines
// that were planned, if it took their largest and dearest alternatives. Limits count it as spent.
type Pledge struct {
	Pool      string    `json:"pool"`
	Price     float64   `json:"price,omitempty"`
	Resources Resources `json:"resources,omitempty"`
}

// Settings hold for the whole cluster.
type Settings struct {
	// ExpendableBelow is the priority under which a pod buys nothing and keeps no node.
	ExpendableBelow int32 `json:"expendableBelow"`
	// Ceiling caps all nodes together, owned or not.
	Ceiling Limits `json:"ceiling,omitzero"`
	// FloorNodes and Floor are totals below which no node is removed by choice.
	FloorNodes int       `json:"floorNodes,omitempty"`
	Floor      Resources `json:"floor,omitempty"`
	// Paused stops every removal by choice.
	Paused bool `json:"paused,omitempty"`
	// Removals by choice stop while more than MaxUnreadyNodes nodes, and more than
	// MaxUnreadyPercent of all, are unready.
	MaxUnreadyNodes   int `json:"maxUnreadyNodes"`
	MaxUnreadyPercent int `json:"maxUnreadyPercent"`
	// UnreadyTime is how long an unneeded node stays unready before it is removed.
	UnreadyTime time.Duration `json:"unreadyTime"`
}

// DefaultSettings returns the settings in force unless the operator says otherwise.
func DefaultSettings() Settings {
	return Settings{ExpendableBelow: -10, MaxUnreadyNodes: 3, MaxUnreadyPercent: 45, UnreadyTime: 20 * time.Minute}
}

// History is what a running controller remembers. It is empty in a plan made from files.
type History struct {
	// Removals are those begun in the last hour, for budgets.
	Removals []PastRemoval `json:"removals,omitempty"`
	Spending Spending      `json:"spending,omitzero"`
	// Outlooks are by pool. The demand of one that has none is taken to be still.
	Outlooks map[string]Outlook `json:"outlooks,omitempty"`
	// Shortfalls are the workloads, by Shape.Workload, that have yet to recover from evictions.
	Shortfalls map[string]Shortfall `json:"shortfalls,omitempty"`
	// Unremovable are earlier refusals, by node. Until its NextCheck, and while what blocked
	// it is unchanged, a refusal is repeated and not worked out again.
	Unremovable map[string]Keep `json:"unremovable,omitempty"`
	// Halts stop removals for a reason, in one pool or in all.
	Halts []Halt `json:"halts,omitempty"`
	// Aside is what the last plan of the same kind did without.
	Aside []Aside `json:"aside,omitempty"`
}

// Shortfall is what a workload had before drains took ready replicas from it. It lasts until the
// workload has as many again, however long that takes, so that a workload whose new pods fail
// does not lose one wave after another.
type Shortfall struct {
	Replicas int `json:"replicas"`
	Ready    int `json:"ready"`
	// At is when the latest wave was granted.
	At time.Time `json:"at"`
}

// Outlook is what a pool's recent demand says of the hours to come.
type Outlook struct {
	// Reserve is room that is free now, and will probably be needed again soon.
	Reserve Resources `json:"reserve,omitempty"`
	// Rise is by how much demand will probably have grown in a few minutes.
	Rise Resources `json:"rise,omitempty"`
	// Drift is the share of its size by which demand changes in an hour, single steps aside.
	Drift float64 `json:"drift,omitempty"`
}

// PastRemoval is a removal that was begun.
type PastRemoval struct {
	Pool   string    `json:"pool"`
	Reason Reason    `json:"reason"`
	At     time.Time `json:"at"`
}

// Halt stops removals. An empty Pool or For means all of them.
type Halt struct {
	Pool  string  `json:"pool,omitempty"`
	For   Reason  `json:"for,omitempty"`
	Cause Blocker `json:"cause"`
}
