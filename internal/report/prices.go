package report

import "github.com/neap/neap/internal/model"

// Simulated is what is said of the built-in catalog wherever its prices are shown.
const Simulated = "The machines and prices are simulated. For real ones, give --catalog CSV or --cloud."

// Prices says where those of a plan come from. The zero value stands for a catalog or a cloud.
type Prices struct {
	// Simulated prices are those of the built-in catalog.
	Simulated bool
	// FromNodes prices are estimates for the types of the cluster's own nodes, which are then all that can be bought.
	FromNodes bool
	// Fetch is the command that prints the real ones, if there is any.
	Fetch string
}

// Note is what a reader must know of the prices, or "". A command that follows from it is in Fetch.
func (p Prices) Note(cost model.Cost) string {
	const estimates = "The prices are estimates, and only the types that the cluster has now were considered. "
	switch {
	case p.Simulated:
		return Simulated
	case p.FromNodes && p.Fetch != "":
		return estimates + "For real prices and every type, plan again with --catalog prices.csv, which this command writes:"
	case p.FromNodes:
		return estimates + "For real prices and every type, plan again with --catalog CSV."
	case cost.Estimated:
		return "Some prices are estimates, because the catalog has none for those machines."
	default:
		return ""
	}
}

// Text is the Note and its command, as lines for a terminal.
func (p Prices) Text(cost model.Cost) string {
	var out page
	if note := p.Note(cost); note != "" {
		out.paragraph(note)
	}
	if p.Fetch != "" {
		out.line("  %s", p.Fetch)
	}
	return out.String()
}
