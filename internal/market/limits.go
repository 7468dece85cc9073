package market

import (
	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/model"
)

// Tighten returns the settings within a provider's own limits: of each pair, the stricter counts.
func Tighten(settings model.Settings, limits cloud.Limits) model.Settings {
	settings.FloorNodes = max(settings.FloorNodes, limits.MinNodes)
	if ceiling := settings.Ceiling.Nodes; limits.MaxNodes > 0 && (ceiling == nil || limits.MaxNodes < *ceiling) {
		settings.Ceiling.Nodes = &limits.MaxNodes
	}
	settings.Floor = stricter(settings.Floor, Resources(limits.Min), func(a, b int64) int64 { return max(a, b) })
	settings.Ceiling.Resources = stricter(settings.Ceiling.Resources, Resources(limits.Max), func(a, b int64) int64 { return min(a, b) })
	return settings
}

// stricter leaves out a provider's zeros, which bound nothing.
func stricter(own, providers model.Resources, pick func(a, b int64) int64) model.Resources {
	if len(providers) == 0 {
		return own
	}
	out := model.Resources{}
	out.Add(own, 1)
	for name, amount := range providers {
		if known, ok := own[name]; ok && amount > 0 {
			out[name] = pick(known, amount)
		} else if amount > 0 {
			out[name] = amount
		}
	}
	return out
}
