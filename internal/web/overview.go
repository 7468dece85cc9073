package web

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/neap/neap/internal/engine"
	"github.com/neap/neap/internal/engine/effect"
	"github.com/neap/neap/internal/model"
)

// overview is what the page draws. It ships with the page, so it is no contract.
type overview struct {
	Version   string `json:"version"`
	Simulated bool   `json:"simulated"`
	DryRun    bool   `json:"dryRun"`
	// Notice says why the figures are missing, or may be out of date.
	Notice string `json:"notice"`
	// Known says that there are figures. Without it, the rest is empty.
	Known bool `json:"known"`

	At   time.Time `json:"at"`
	Cost float64   `json:"cost"`
	// Estimated says that some price in Cost is a guess.
	Estimated bool    `json:"estimated"`
	Bound     float64 `json:"bound"`
	History   []point `json:"history"`
	// Saved is set for a controller that acts, and Prospect in shadow mode.
	Saved    *saved    `json:"saved"`
	Prospect *prospect `json:"prospect"`

	Nodes   []tile `json:"nodes"`
	Pending int    `json:"pending"`
	// Stuck counts the pending pods that cannot run, and Evictions those of the last day. Neither is cut short, as the lists are.
	Stuck     int            `json:"stuck"`
	Evictions int            `json:"evictions"`
	Waiting   list[waiting]  `json:"waiting"`
	Evicted   list[evicted]  `json:"evicted"`
	Upcoming  []upcoming     `json:"upcoming"`
	Decisions []effect.Event `json:"decisions"`
}

// list is the first rows of what may be many.
type list[T any] struct {
	Rows []T `json:"rows"`
	More int `json:"more"`
}

func listOf[T any](rows []T) list[T] {
	const most = 100
	return list[T]{Rows: rows[:min(len(rows), most)], More: max(0, len(rows)-most)}
}

// waiting is the pending pods of one workload that wait for one reason. With none, a node is coming.
type waiting struct {
	Workload string       `json:"workload"`
	Reason   model.Reason `json:"reason"`
	Detail   string       `json:"detail"`
	Pod      string       `json:"pod"`
	Count    int          `json:"count"`
}

type upcoming struct {
	Name  string `json:"name"`
	Pool  string `json:"pool"`
	Nodes int    `json:"nodes"`
}

func (s *Server) overview() overview {
	out := overview{Version: s.options.Version, Simulated: s.options.Simulated}
	status := s.observe()
	switch {
	case status == nil && s.current() == nil:
		out.Notice = s.standing()
		return out
	case status == nil:
		out.Notice = "The controller is starting."
		return out
	case !status.Observed:
		out.Notice = "There are no figures yet: " + status.Stale
		return out
	case status.Stale != "":
		out.Notice = "These figures may be out of date, and nothing is removed meanwhile: " + status.Stale
	}
	if err := s.stuck(unreadyAfter); err != nil {
		out.Notice = "These figures are out of date: " + err.Error()
	}
	out.Known = true
	out.DryRun = status.DryRun
	out.At = status.At
	out.Bound = status.LowerBound
	out.Pending = len(status.Pending)
	out.Cost, out.Estimated = billOf(status.Nodes)
	if status.DryRun {
		out.Prospect = prospectOf(status)
	} else {
		out.Saved = savedOf(status)
	}
	inGroup := map[string]int{}
	for _, node := range status.Nodes {
		inGroup[node.Group]++
		out.Nodes = append(out.Nodes, tileOf(node))
	}
	for _, g := range status.Groups {
		if g.State == model.GroupUpcoming {
			out.Upcoming = append(out.Upcoming, upcoming{g.Name, g.Pool, inGroup[g.Name]})
		}
	}
	rows := waitingOf(status)
	for _, row := range rows {
		if row.Reason != "" {
			out.Stuck += row.Count
		}
	}
	out.Waiting = listOf(rows)

	s.mu.Lock()
	defer s.mu.Unlock()
	out.History = slices.Clone(s.history.points)
	out.Evicted = listOf(s.journal.evictedBy(status.At))
	out.Evictions = len(s.journal.evictions)
	out.Decisions = slices.Clone(s.journal.decisions)
	slices.Reverse(out.Decisions)
	return out
}

// billOf counts estimates too, as the lower bound beside it does.
func billOf(nodes []*model.Node) (hourly float64, estimated bool) {
	for _, node := range nodes {
		hourly += node.Price
		estimated = estimated || node.Unpriced
	}
	return hourly, estimated
}

func waitingOf(status *engine.Status) []waiting {
	refusals := map[string]model.Unschedulable{}
	for _, refusal := range status.Unschedulable {
		refusals[refusal.Pod] = refusal
	}
	rows := map[waiting]waiting{}
	for _, pod := range status.Pending {
		refusal := refusals[pod.Name]
		key := waiting{Workload: cmp.Or(pod.Shape.Owner, "pod/"+pod.Name), Reason: refusal.Reason}
		row := cmp.Or(rows[key], waiting{Workload: key.Workload, Reason: key.Reason, Detail: refusal.Detail, Pod: pod.Name})
		row.Count++
		rows[key] = row
	}
	// What cannot run comes first.
	return slices.SortedFunc(maps.Values(rows), func(a, b waiting) int {
		return cmp.Or(cmp.Compare(b.Reason, a.Reason), cmp.Compare(b.Count, a.Count), cmp.Compare(a.Workload, b.Workload))
	})
}
