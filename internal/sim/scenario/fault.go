package scenario

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/provider/simcloud"
)

// FaultKind is a way in which the world goes wrong.
type FaultKind string

// Faults of the cloud.
const (
	SoldOut             FaultKind = "SoldOut"
	Quota               FaultKind = "Quota"
	Throttling          FaultKind = "Throttling"
	CallTimeout         FaultKind = "CallTimeout"
	LaggingLists        FaultKind = "LaggingLists"
	PartialLists        FaultKind = "PartialLists"
	SpotLoss            FaultKind = "SpotLoss"
	ZoneOutage          FaultKind = "ZoneOutage"
	SlowGroupCreation   FaultKind = "SlowGroupCreation"
	FailedGroupCreation FaultKind = "FailedGroupCreation"
	TargetChanged       FaultKind = "TargetChanged"
	NewImage            FaultKind = "NewImage"
)

// Faults of nodes.
const (
	NeverJoin   FaultKind = "NeverJoin"
	LateJoin    FaultKind = "LateJoin"
	TaintedJoin FaultKind = "TaintedJoin"
	ReusedName  FaultKind = "ReusedName"
	NodeFailure FaultKind = "NodeFailure"
	StuckDrain  FaultKind = "StuckDrain"
)

// Faults of the orchestrator and of Neap's own process.
const (
	StaleView        FaultKind = "StaleView"
	LaggingView      FaultKind = "LaggingView"
	OrchestratorDown FaultKind = "OrchestratorDown"
	LostReply        FaultKind = "LostReply"
	Crash            FaultKind = "Crash"
	TwoLeaders       FaultKind = "TwoLeaders"
)

// Fault is trouble that begins at At and lasts For.
type Fault struct {
	Kind FaultKind `json:"kind"`
	At   Duration  `json:"at"`
	For  Duration  `json:"for"`
	// When, if set, holds the fault back until the trace has such a line, at At or later.
	When Pattern `json:"when"`
	// Rate is the chance that it strikes each call, machine or pod that it could.
	Rate float64 `json:"rate"`
	// Delay is a lag, a lateness or a length of notice.
	Delay Duration `json:"delay"`
	// Zone, InstanceType and CapacityType narrow a fault to some machines.
	Zone         string `json:"zone"`
	InstanceType string `json:"instanceType"`
	CapacityType string `json:"capacityType"`
}

// faultTraits says which fields a kind of fault reads. A rate or a delay is read if it has a default.
type faultTraits struct {
	kind    FaultKind
	rate    float64
	delay   time.Duration
	instant bool
	narrows bool
}

var faultKinds = []faultTraits{
	{kind: SoldOut, narrows: true},
	{kind: Quota, narrows: true},
	{kind: Throttling, rate: 0.5},
	{kind: CallTimeout, rate: 0.5},
	{kind: LaggingLists, delay: time.Minute},
	{kind: PartialLists, rate: 0.3},
	{kind: SpotLoss, rate: 0.5, delay: 2 * time.Minute, narrows: true},
	{kind: ZoneOutage, narrows: true},
	{kind: SlowGroupCreation, delay: 10 * time.Minute},
	{kind: FailedGroupCreation},
	{kind: TargetChanged, instant: true},
	{kind: NewImage, instant: true},
	{kind: NeverJoin, rate: 0.5, narrows: true},
	{kind: LateJoin, rate: 0.5, delay: 15 * time.Minute, narrows: true},
	{kind: TaintedJoin, rate: 0.5, narrows: true},
	{kind: ReusedName, rate: 1, narrows: true},
	{kind: NodeFailure, rate: 0.2, narrows: true},
	{kind: StuckDrain, rate: 0.5},
	{kind: StaleView},
	{kind: LaggingView, delay: 10 * time.Second},
	{kind: OrchestratorDown},
	{kind: LostReply, rate: 0.3},
	{kind: Crash, rate: 0.1},
	{kind: TwoLeaders},
}

// FaultKinds lists every kind of fault.
func FaultKinds() []FaultKind {
	kinds := make([]FaultKind, len(faultKinds))
	for i, traits := range faultKinds {
		kinds[i] = traits.kind
	}
	return kinds
}

// complete fills in a fault's defaults, and refuses a field that its kind would ignore.
func (f Fault) complete() (Fault, error) {
	i := slices.IndexFunc(faultKinds, func(t faultTraits) bool { return strings.EqualFold(string(t.kind), string(f.Kind)) })
	if i < 0 {
		return f, fmt.Errorf("kind %q is not one of %v", f.Kind, FaultKinds())
	}
	traits := faultKinds[i]
	f.Kind = traits.kind
	switch {
	case f.Rate < 0 || f.Rate > 1:
		return f, fmt.Errorf("rate must be from 0 to 1, not %v", f.Rate)
	case f.Rate != 0 && traits.rate == 0:
		return f, fmt.Errorf("%s takes no rate", f.Kind)
	case f.Delay != 0 && traits.delay == 0:
		return f, fmt.Errorf("%s takes no delay", f.Kind)
	case f.For != 0 && traits.instant:
		return f, fmt.Errorf("%s happens at once, and takes no for", f.Kind)
	case f.Zone+f.InstanceType+f.CapacityType != "" && !traits.narrows:
		return f, fmt.Errorf("%s takes no zone, instanceType or capacityType", f.Kind)
	case f.Kind == ZoneOutage && f.Zone == "":
		return f, fmt.Errorf("%s needs a zone", f.Kind)
	}
	f.Rate = cmp.Or(f.Rate, traits.rate)
	f.Delay = cmp.Or(f.Delay, Duration(traits.delay))
	if !traits.instant {
		f.For = cmp.Or(f.For, Duration(5*time.Minute))
	}
	if f.Kind == SpotLoss {
		f.CapacityType = cmp.Or(f.CapacityType, "spot")
	}
	return f, nil
}

// Scope returns the offerings that the fault is narrowed to.
func (f Fault) Scope() simcloud.Shortage {
	return simcloud.Shortage{Choice: cloud.Choice{MachineType: f.InstanceType, Zone: f.Zone, CapacityType: cloud.CapacityType(f.CapacityType)}}
}

// String describes the fault without its times.
func (f Fault) String() string {
	text := strings.Join(strings.Fields(fmt.Sprint(f.Kind, " ", f.CapacityType, " ", f.InstanceType, " ", f.Zone)), " ")
	if f.Rate != 0 {
		text += fmt.Sprintf(", rate %.2g", f.Rate)
	}
	if f.Delay != 0 {
		text += ", delay " + f.Delay.String()
	}
	return text
}

func (s *Scenario) setFaults(faults []Fault) error {
	for i, fault := range faults {
		fault, err := fault.complete()
		switch {
		case err != nil:
		case time.Duration(fault.At) >= s.Duration:
			err = fmt.Errorf("at is %s, and the scenario ends at %s", fault.At, s.Duration)
		case !s.sells(fault):
			err = errors.New("its zone, instanceType and capacityType match nothing in the catalog")
		}
		if err != nil {
			return fmt.Errorf("spec.faults[%d]: %w", i, err)
		}
		s.Faults = append(s.Faults, fault)
	}
	return nil
}

func (s *Scenario) sells(f Fault) bool {
	return slices.ContainsFunc(s.Catalog, func(t cloud.MachineType) bool {
		return slices.ContainsFunc(t.Offerings, func(o cloud.Offering) bool {
			return f.Scope().Covers(cloud.Choice{MachineType: t.Name, Zone: o.Zone, CapacityType: o.CapacityType})
		})
	})
}
