package web

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/model"
)

const (
	maxDecisions  = 200
	maxDepartures = 2000
	maxEvictions  = 100_000
	// evictionWindow is as long as that of a workload's ration.
	evictionWindow = 24 * time.Hour
)

// journal is what the page remembers of events. Each list is oldest first, and bounded.
type journal struct {
	decisions  []effect.Event
	departures []departure
	evictions  []eviction
}

// departure is the removal of one machine, from the event that began it to the one that ended it.
type departure struct {
	claim, node string
	began, gone effect.Event
}

type eviction struct {
	at       time.Time
	workload string
	reason   model.Reason
}

// keeping appends to a list, and lets go of its oldest entries beyond so many.
func keeping[T any](most int, list []T, entry T) []T {
	return append(list[max(0, len(list)+1-most):], entry)
}

func (j *journal) add(event effect.Event) {
	switch {
	case event.Kind == effect.Evicted:
		j.evictions = keeping(maxEvictions, j.evictions, eviction{event.At, event.Workload, event.Reason})
	case event.Claim != "":
		j.follow(event)
	}
	// What is routine is about one of many pods, a node that stays, or the delivery of a purchase that is listed already.
	routine := strings.HasPrefix(event.Object, "pod/") || event.Kind == effect.DisruptionBlocked || event.Kind == effect.MachineLaunched
	if (!routine || event.Warning) && event.Kind != effect.NotTriggerScaleUp {
		j.decisions = keeping(maxDecisions, j.decisions, event)
	}
}

// follow notes how a machine goes, or that it never came.
func (j *journal) follow(event effect.Event) {
	if !slices.Contains([]effect.EventKind{effect.ScaleDown, effect.ScaleUpFailed, effect.ScaleUpTimedOut, effect.Terminated}, event.Kind) {
		return
	}
	i := slices.IndexFunc(j.departures, func(d departure) bool { return d.claim == event.Claim })
	if i < 0 {
		j.departures = keeping(maxDepartures, j.departures, departure{claim: event.Claim})
		i = len(j.departures) - 1
	}
	d := &j.departures[i]
	if node, isNode := strings.CutPrefix(event.Object, "node/"); isNode {
		d.node = node
	}
	if event.Kind == effect.Terminated {
		d.gone = event
	} else {
		d.began = event
	}
}

// whyGone says when and why a machine went, if it is remembered.
func (j *journal) whyGone(subject string) (model.Explanation, bool) {
	name := strings.TrimPrefix(strings.TrimPrefix(subject, "node/"), "nodeclaim/")
	for _, d := range slices.Backward(j.departures) {
		if name == "" || name != d.node && name != d.claim {
			continue
		}
		e := model.Explanation{Subject: "nodeclaim/" + d.claim, Reason: cmp.Or(d.gone.Reason, d.began.Reason), Summary: "It is gone.", Blockers: []model.Blocker{}}
		if d.node != "" {
			e.Subject = "node/" + d.node
		}
		if !d.gone.At.IsZero() {
			e.Summary = fmt.Sprintf("It was terminated at %s.", stamp(d.gone.At))
		}
		if !d.began.At.IsZero() {
			e.Summary += fmt.Sprintf(" The cause, at %s: %s.", stamp(d.began.At), d.began.Message)
		}
		return e, true
	}
	return model.Explanation{}, false
}

func stamp(at time.Time) string { return at.UTC().Format(time.DateTime + " MST") }

// evicted is what one workload has lost in the window.
type evicted struct {
	Workload string `json:"workload"`
	Count    int    `json:"count"`
	// ToSave counts those that had no other purpose than to lower the bill.
	ToSave int       `json:"toSave"`
	Last   time.Time `json:"last"`
}

// evictedBy returns every workload that has had evictions in the window, with the worst hit first.
func (j *journal) evictedBy(now time.Time) []evicted {
	for len(j.evictions) > 0 && now.Sub(j.evictions[0].at) > evictionWindow {
		j.evictions = j.evictions[1:]
	}
	rows := map[string]evicted{}
	for _, e := range j.evictions {
		row := rows[e.workload]
		row.Workload = e.workload
		row.Count++
		row.Last = e.at
		if e.reason.SavesMoney() {
			row.ToSave++
		}
		rows[e.workload] = row
	}
	return slices.SortedFunc(maps.Values(rows), func(a, b evicted) int { return cmp.Or(b.Count-a.Count, cmp.Compare(a.Workload, b.Workload)) })
}
