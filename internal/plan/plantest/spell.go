package plantest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/neap/neap/internal/model"
)

// Bought spells a plan's launches, sorted, as "c4a" for type c4 in zone a.
func Bought(p *model.Plan) string {
	var names []string
	for _, l := range p.Launch {
		names = append(names, l.InstanceType+l.Zone)
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

// Summary spells what a plan buys, how many nodes it removes, how many pods it refuses, and what it warns of.
func Summary(p *model.Plan) string {
	words := strings.Fields(Bought(p))
	if len(p.Remove) > 0 {
		words = append(words, fmt.Sprint("-", len(p.Remove)))
	}
	if len(p.Unschedulable) > 0 {
		words = append(words, fmt.Sprint("?", len(p.Unschedulable)))
	}
	for _, w := range p.Warnings {
		words = append(words, string(w.Reason))
	}
	return strings.Join(words, " ")
}

// Refusals spells how many pods a plan refuses for each reason.
func Refusals(p *model.Plan) string {
	counts := map[string]int{}
	for _, u := range p.Unschedulable {
		app, _, _ := strings.Cut(strings.TrimPrefix(u.Pod, "default/"), "-")
		counts[app+":"+string(u.Reason)]++
	}
	return strings.Trim(strings.TrimPrefix(fmt.Sprint(counts), "map"), "[]")
}

// Outcome spells a plan: "-node:Reason", "+type", and "node:Reason" for one that stays, with its
// first blocker if that differs.
func Outcome(p *model.Plan) string {
	var words []string
	for _, r := range p.Remove {
		words = append(words, fmt.Sprintf("-%s:%s%s", r.Node, r.Reason, strings.Repeat("!", len(r.Overrides))))
	}
	for _, l := range p.Launch {
		words = append(words, "+"+l.InstanceType)
	}
	for _, name := range p.Close {
		words = append(words, "#"+name)
	}
	for _, k := range p.Keep {
		word := fmt.Sprintf("%s:%s", k.Node, k.Reason)
		if first := k.Blockers[0].Reason; first != k.Reason {
			word += "/" + string(first)
		}
		if k.Node != "foreign" {
			words = append(words, word)
		}
	}
	slices.Sort(words)
	return strings.Join(words, " ")
}
