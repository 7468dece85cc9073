package report

import (
	"time"

	"github.com/neap/neap/internal/model"
)

// Why lays out an explanation: the answer, then each blocker with what would remove it.
func Why(e model.Explanation) string {
	var p page
	if e.Reason == "" {
		p.line("%s", e.Subject)
	} else {
		p.line("%s: %s", e.Subject, e.Reason)
	}
	p.line("%s", e.Summary)
	if e.HourlyCost > 0 {
		costs := "It costs"
		if e.Estimated {
			costs = "By an estimate, it costs"
		}
		p.line("%s %s an hour, or %s a month.", costs, hourly(e.HourlyCost), monthly(e.HourlyCost))
	}
	if !e.NextCheck.IsZero() {
		p.line("The next check is at %s.", e.NextCheck.UTC().Format(time.RFC3339))
	}
	for _, blocker := range e.Blockers {
		p.section("  %s: %s", blocker.Object, blocker.Reason)
		p.line("    %s", blocker.Detail)
		if blocker.Remedy != "" {
			p.line("    What would help: %s", blocker.Remedy)
		}
	}
	return p.String()
}
