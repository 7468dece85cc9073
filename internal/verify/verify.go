// Package verify checks a plan against the snapshot that it was made from.
//
// It shares no code with the planner, and it does not search: it builds the state that the plan
// ends in and holds that against every rule. A plan does not say in which order its pods start, so
// a rule between pods is broken only if it would be broken in every order.
package verify

import (
	"errors"
	"fmt"
	"slices"

	"github.com/neap/neap/internal/model"
)

// Kind is the rule that a plan breaks.
type Kind string

// The kinds of fault.
const (
	Accounting   Kind = "accounting"
	Target       Kind = "target"
	Resources    Kind = "resources"
	NodeRule     Kind = "node rule"
	Taint        Kind = "taint"
	Port         Kind = "port"
	Volume       Kind = "volume"
	Device       Kind = "device"
	Affinity     Kind = "affinity"
	AntiAffinity Kind = "anti-affinity"
	Spread       Kind = "spread"
	DomainCap    Kind = "domain cap"
	Gang         Kind = "gang"
	Purchase     Kind = "purchase"
	Stock        Kind = "stock"
	Limit        Kind = "limit"
	Group        Kind = "group"
	Alternative  Kind = "alternative"
	Ownership    Kind = "ownership"
	Policy       Kind = "policy"
	Protection   Kind = "protection"
	Budget       Kind = "budget"
	Floor        Kind = "floor"
	Cost         Kind = "cost"

	Consent       Kind = "consent"
	Resort        Kind = "last resort"
	SoftRule      Kind = "soft rule"
	Gathering     Kind = "gathering"
	Concentration Kind = "concentration"
)

// Fault is one way in which a plan is wrong.
type Fault struct {
	Kind   Kind
	Detail string
	// Culprits have a part in the fault, though not all of them need be to blame. One that is in no part of the plan has none.
	Culprits []model.Culprit
}

func (f *Fault) Error() string { return string(f.Kind) + ": " + f.Detail }

// maxFaults keeps the error of a thoroughly wrong plan short enough to log.
const maxFaults = 10

// Rejection is the faults of a plan, in the order in which they were found: the first maxFaults, and each later one that has a new culprit.
type Rejection []*Fault

func (r Rejection) Error() string { return errors.Join(r.Unwrap()...).Error() }

// Unwrap returns the first faults.
func (r Rejection) Unwrap() []error {
	first := make([]error, min(len(r), maxFaults))
	for i := range first {
		first[i] = r[i]
	}
	return first
}

// Plan returns nil if the plan is safe to carry out, and otherwise a Rejection.
func Plan(s *model.Snapshot, p *model.Plan) error {
	faults := &report{}
	end := account(s, p, faults)
	// The remaining checks take every name in the plan to stand for something.
	if err := faults.err(); err != nil {
		return err
	}
	loads := newLoads(end.index)
	// This comes first, as it finds the alternatives of each launch, which the others read.
	checkHosts(end, loads, faults)
	checkPodRules(end, loads, faults)
	checkVolumes(end, faults)
	checkDevices(end, loads, faults)
	checkPurchases(end, faults)
	checkConsent(end, loads, faults)
	checkRelaxations(end, faults)
	checkMarkets(end, loads, faults)
	checkRemovals(end, loads, faults)
	checkSoftRules(end, faults)
	checkGathering(end, faults)
	checkCost(end, faults)
	return faults.err()
}

// report collects the faults of a plan.
type report struct {
	faults Rejection
	named  map[model.Culprit]bool
}

func (r *report) fail(kind Kind, culprits blame, format string, args ...any) {
	if r.named == nil {
		r.named = map[model.Culprit]bool{}
	}
	known := len(r.named)
	for _, culprit := range culprits {
		r.named[culprit] = true
	}
	if len(r.faults) < maxFaults || len(r.named) > known {
		r.faults = append(r.faults, &Fault{Kind: kind, Detail: fmt.Sprintf(format, args...), Culprits: slices.Compact(culprits)})
	}
}

func (r *report) err() error {
	if len(r.faults) == 0 {
		return nil
	}
	return r.faults
}
