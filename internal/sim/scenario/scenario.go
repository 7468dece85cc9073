// Package scenario says what a simulation consists of, and reads that from a file.
package scenario

import (
	"fmt"
	"math"
	"sort"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/engine/pace"
	"github.com/neap/neap/internal/model"
)

// Scenario is a cluster, a cloud, and what happens to them. A run changes none of it.
type Scenario struct {
	Name     string
	Duration time.Duration
	// Seed is used unless a run is given another.
	Seed    uint64
	Catalog []cloud.MachineType
	Cloud   Cloud
	Timers  pace.Timers
	// Orchestrator is whose scheduler and drains are played.
	Orchestrator Orchestrator

	Pools      []*v1alpha1.NodePool
	Groups     []*v1alpha1.NodeGroup
	Workloads  []Workload
	Budgets    []Budget
	Namespaces map[string]model.Labels
	Faults     []Fault
	Random     Random
	Expect     Expect

	// Warnings are about parts of the files that a simulation leaves out.
	Warnings []string
}

// Orchestrator is what runs a cluster.
type Orchestrator string

// The orchestrators.
const (
	Kubernetes Orchestrator = "Kubernetes"
	Nomad      Orchestrator = "Nomad"
)

// Cloud is how long the simulated cloud takes over things.
type Cloud struct {
	Boot          Duration `json:"boot"`
	GPUDelay      Duration `json:"gpuDelay"`
	Shutdown      Duration `json:"shutdown"`
	GroupDelivery Duration `json:"groupDelivery"`
	GroupCreation Duration `json:"groupCreation"`
	RepairAfter   Duration `json:"repairAfter"`
}

// defaultCloud returns the delays in force unless a scenario says otherwise.
func defaultCloud() Cloud {
	return Cloud{
		Boot: Duration(90 * time.Second), GPUDelay: Duration(20 * time.Second), Shutdown: Duration(10 * time.Second),
		GroupDelivery: Duration(3 * time.Second), GroupCreation: Duration(4 * time.Minute), RepairAfter: Duration(10 * time.Minute),
	}
}

// Kind is the controller that runs a workload.
type Kind string

// The kinds of workload.
const (
	Deployment  Kind = "Deployment"
	StatefulSet Kind = "StatefulSet"
	Job         Kind = "Job"
	DaemonSet   Kind = "DaemonSet"
	// Pod is a bare pod, which nothing starts again once it is lost.
	Pod Kind = "Pod"
)

// Workload is a set of identical pods whose number changes over time.
type Workload struct {
	// Name is "namespace/name".
	Name  string
	Kind  Kind
	Shape *model.Shape
	// Demand is nil for a DaemonSet.
	Demand Demand
	// Rollouts are the times at which a Deployment gets a new version. A DaemonSet that has one does not exist before it.
	Rollouts []Duration
	Filter   Filter
}

// Filter is a test that the scheduler puts to a workload's pods, and that nothing in their shape shows.
type Filter int

// The filters.
const (
	NoFilter Filter = iota
	// NewNodes lets a pod only onto a node that is younger than itself, as if the others had used up their storage.
	NewNodes
	// NoNode lets it onto none.
	NoNode
)

// Budget is a PodDisruptionBudget. One of MinAvailable and MaxUnavailable is set.
type Budget struct {
	Name                         string
	Selector                     model.PodSelector
	MinAvailable, MaxUnavailable *intstr.IntOrString
}

// Never is the time of a change that does not come.
const Never = time.Duration(math.MaxInt64)

// Demand is a number of replicas over time.
type Demand interface {
	// At returns the replicas at a time since the start, and the next time at which they may differ.
	At(t time.Duration) (replicas int, next time.Duration)
}

// Step sets the replicas from a time on.
type Step struct {
	At       Duration `json:"at"`
	Replicas int      `json:"replicas"`
}

// Steps are in order of time. Before the first there are no replicas.
type Steps []Step

// At implements Demand.
func (s Steps) At(t time.Duration) (replicas int, next time.Duration) {
	i := sort.Search(len(s), func(i int) bool { return time.Duration(s[i].At) > t })
	next = Never
	if i < len(s) {
		next = time.Duration(s[i].At)
	}
	if i > 0 {
		replicas = s[i-1].Replicas
	}
	return replicas, next
}

// Wave is a cosine between Min and Max that is highest at Peak, and is sampled at intervals of
// Every, as a pod autoscaler would.
type Wave struct {
	Min    int      `json:"min"`
	Max    int      `json:"max"`
	Peak   Duration `json:"peak"`
	Period Duration `json:"period"`
	Every  Duration `json:"every"`
}

// At implements Demand.
func (w Wave) At(t time.Duration) (replicas int, next time.Duration) {
	t = t.Truncate(time.Duration(w.Every))
	height := (1 + math.Cos(2*math.Pi*float64(t-time.Duration(w.Peak))/float64(w.Period))) / 2
	return w.Min + int(math.Round(height*float64(w.Max-w.Min))), t + time.Duration(w.Every)
}

// Duration is a time.Duration that is written as text, such as 90s or 1h30m.
type Duration time.Duration

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if err != nil || parsed < 0 || parsed > MaxDuration {
		return fmt.Errorf("%q is not a length of time from 0s to %.0fh, such as 90s or 1h30m", text, MaxDuration.Hours())
	}
	*d = Duration(parsed)
	return nil
}

func (d Duration) String() string { return time.Duration(d).String() }

// The limits of a scenario.
const (
	// Quantum is the step of the virtual clock.
	Quantum     = 200 * time.Millisecond
	MaxDuration = 366 * 24 * time.Hour
	// MaxPods caps the sum of the workloads' highest demands.
	MaxPods = 500_000
)
