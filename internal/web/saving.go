package web

import (
	"time"

	"github.com/neap/neap/internal/engine"
	"github.com/neap/neap/internal/lever"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/report"
)

// saved is what the moves of all pools have come to.
type saved struct {
	Amount float64   `json:"amount"`
	Hourly float64   `json:"hourly"`
	Since  time.Time `json:"since,omitzero"`
	// Planned and Realised are sums of hourly savings, over every move that is over.
	Planned  float64 `json:"planned"`
	Realised float64 `json:"realised"`
	Moves    []move  `json:"moves"`
}

type move struct {
	Began     time.Time `json:"began"`
	Pool      string    `json:"pool"`
	Nodes     []string  `json:"nodes"`
	Evictions int       `json:"evictions"`
	Planned   float64   `json:"planned"`
	Realised  float64   `json:"realised"`
	Over      bool      `json:"over"`
	Missed    bool      `json:"missed"`
}

func savedOf(status *engine.Status) *saved {
	out := &saved{}
	for _, account := range status.Savings {
		out.Amount += account.Total.By(status.At)
		out.Hourly += account.Total.Hourly
		out.Planned += account.Planned
		out.Realised += account.Realised
		if since := account.Total.Since; !since.IsZero() && (out.Since.IsZero() || since.Before(out.Since)) {
			out.Since = since
		}
	}
	for _, m := range status.Moves {
		out.Moves = append(out.Moves, move{
			Began: m.Began, Pool: m.Pool, Nodes: m.Nodes, Evictions: m.Evictions, Planned: m.Planned, Realised: m.Realised, Over: m.Over, Missed: m.Over && m.Missed(),
		})
	}
	return out
}

// prospect is what shadow mode would save.
type prospect struct {
	// Before and After are for the whole cluster, with an estimate for so many Others that no pool owns.
	Others    int     `json:"others"`
	Before    float64 `json:"before"`
	After     float64 `json:"after"`
	Percent   string  `json:"percent"`
	Evictions int     `json:"evictions"`
	// Levers is nil until they have been weighed.
	Levers   []step  `json:"levers"`
	Warnings []doubt `json:"warnings"`
}

type step struct {
	model.Lever
	Title string `json:"title"`
	Risk  string `json:"risk"`
}

// doubt stands for the warnings of one reason.
type doubt struct {
	model.Warning
	More int `json:"more"`
}

// prospectOf returns nil before the first plan.
func prospectOf(status *engine.Status) *prospect {
	if status.Plan == nil {
		return nil
	}
	bill := report.BillOf(status.Planned, status.Plan)
	whole := bill.Whole()
	out := &prospect{Before: whole.Before, After: whole.After, Others: bill.Others.NodesBefore, Percent: bill.Percent(), Evictions: bill.Evictions}
	if status.Levers != nil {
		out.Levers = []step{}
	}
	for _, l := range status.Levers {
		if l.Saving > 0 {
			l.Workloads = []string{model.Some(l.Workloads)}
			out.Levers = append(out.Levers, step{Lever: l, Title: lever.Title(l.Lever), Risk: lever.Risk(l.Lever)})
		}
	}
	for _, w := range status.Plan.Warnings {
		if last := len(out.Warnings) - 1; last >= 0 && out.Warnings[last].Reason == w.Reason {
			out.Warnings[last].More++
		} else {
			out.Warnings = append(out.Warnings, doubt{Warning: w})
		}
	}
	return out
}
