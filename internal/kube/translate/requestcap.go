package translate

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/neap/neap/internal/model"
)

// One small object can stand for half a million pods, each of which takes memory, and time in every plan.
const (
	maxRequestedPods             = 60_000
	maxRequestedPodsPerNamespace = 20_000
	// leastPodSet is what a smaller pod set counts as. It bounds the number of requests and of shapes too.
	leastPodSet = 20
)

// The reasons for which a ProvisioningRequest is not served.
const (
	// ReasonInvalid requests are malformed, or lack a PodTemplate.
	ReasonInvalid = "InvalidRequest"
	// ReasonTooLarge requests would pass the cap by themselves.
	ReasonTooLarge = "RequestTooLarge"
	// ReasonCapReached requests wait for others to end.
	ReasonCapReached = "RequestCapReached"
)

// Unserved is a ProvisioningRequest that is left out of the model.
type Unserved struct {
	Source          *ProvisioningRequest
	Reason, Message string
}

// Triage is what becomes of the ProvisioningRequests that ask something of Neap.
type Triage struct {
	// Served are in order of name.
	Served   []*ProvisioningRequest
	Unserved []Unserved
}

// Triage chooses the requests that fit under the caps. It makes no stand-in for any pod.
//
// A namespace's booked requests go first, and then its oldest. Between namespaces, the one that would
// then have the least goes first, so a request gives way only to namespaces that have no more than its own.
func (t *Translator) Triage(requests []*ProvisioningRequest, now time.Time) Triage {
	var triage Triage
	refuse := func(request *ProvisioningRequest, reason, format string, args ...any) {
		triage.Unserved = append(triage.Unserved, Unserved{Source: request, Reason: reason, Message: fmt.Sprintf(format, args...)})
	}
	var queue []*ProvisioningRequest
	// share is what a request's namespace has once that is served.
	share := map[*ProvisioningRequest]int{}
	byNamespace := map[string]int{}
	for _, request := range slices.SortedFunc(slices.Values(requests), bySeniority) {
		if !request.Open() || request.Expired(now) {
			continue
		}
		switch _, err := t.templatesOf(request); {
		case err != nil:
			refuse(request, ReasonInvalid, "%v", err)
		case request.size() > maxRequestedPodsPerNamespace:
			refuse(request, ReasonTooLarge, "it counts as %d pods, and the requests of a namespace may have %d", request.size(), maxRequestedPodsPerNamespace)
		case byNamespace[request.Namespace]+request.size() > maxRequestedPodsPerNamespace:
			refuse(request, ReasonCapReached, "it would take the requests of its namespace past %d pods, and waits for others to end", maxRequestedPodsPerNamespace)
		default:
			byNamespace[request.Namespace] += request.size()
			share[request] = byNamespace[request.Namespace]
			queue = append(queue, request)
		}
	}
	slices.SortStableFunc(queue, func(a, b *ProvisioningRequest) int { return cmp.Compare(share[a], share[b]) })
	total := 0
	for _, request := range queue {
		if total+request.size() > maxRequestedPods {
			refuse(request, ReasonCapReached, "it would take the requests of all namespaces past %d pods, and waits for others to end", maxRequestedPods)
			continue
		}
		total += request.size()
		triage.Served = append(triage.Served, request)
	}
	slices.SortFunc(triage.Served, func(a, b *ProvisioningRequest) int { return cmp.Compare(a.key(), b.key()) })
	return triage
}

func bySeniority(a, b *ProvisioningRequest) int {
	if a.Booked() != b.Booked() {
		if a.Booked() {
			return -1
		}
		return 1
	}
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.key(), b.key()))
}

// size is what the request counts as under the caps.
func (r *ProvisioningRequest) size() int {
	size := 0
	for _, set := range r.Spec.PodSets {
		size += max(int(set.Count), leastPodSet)
	}
	return size
}

// Warnings name one request of each namespace that the caps affect, as there may be any number.
func (t Triage) Warnings() []model.Warning {
	var first []Unserved
	counts := map[string]int{}
	for _, unserved := range t.Unserved {
		if unserved.Reason == ReasonInvalid {
			continue
		}
		if counts[unserved.Source.Namespace] == 0 {
			first = append(first, unserved)
		}
		counts[unserved.Source.Namespace]++
	}
	var warnings []model.Warning
	for _, unserved := range first {
		detail := "is left out: " + unserved.Message
		if others := counts[unserved.Source.Namespace] - 1; others > 0 {
			detail += "; the caps also leave out " + model.Counted(others, "other request") + " of its namespace"
		}
		warnings = append(warnings, model.Warning{Reason: model.RequestCapReached, Object: "provisioningrequest/" + unserved.Source.key(), Detail: detail})
	}
	return warnings
}
