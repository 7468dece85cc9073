package plantest

import "github.com/neap/neap/internal/model"

// OfApp selects the pods of a scene's workload.
func OfApp(app string) model.PodSelector {
	return model.PodSelector{Namespaces: []string{"default"}, Labels: Having("app", app)}
}

// InZone requires a zone.
func InZone(zone string) model.NodeRule {
	return model.NodeRule{Source: "node selector", Terms: []model.Selector{Having(model.LabelZone, zone)}}
}

// Having selects the machines on which a label has one of some values.
func Having(key string, values ...string) model.Selector {
	return model.Selector{{Key: key, Operator: model.In, Values: values}}
}

// Requiring requires that a label has one of some values.
func Requiring(key string, values ...string) []model.NodeRule {
	return []model.NodeRule{{Source: "node affinity", Terms: []model.Selector{Having(key, values...)}}}
}

// SoftSpread would have a workload's pods even over a topology key.
func SoftSpread(app, key string) []model.Spread {
	return []model.Spread{{Selector: OfApp(app), TopologyKey: key, MaxSkew: 1, Soft: true}}
}

// SoftRule is a preferred affinity or anti-affinity to a workload.
func SoftRule(app, key string) []model.PodRule {
	return []model.PodRule{{Selector: OfApp(app), TopologyKey: key, Soft: true, Weight: 50}}
}

// ZoneSpread gives a shape a hard spread of its own pods over zones.
func ZoneSpread(shape *model.Shape) {
	shape.Spreads = []model.Spread{{Selector: OfApp(shape.Labels["app"]), TopologyKey: model.LabelZone, MaxSkew: 1}}
}

// OnHost is a required affinity or anti-affinity to a workload, within a node.
func OnHost(app string) []model.PodRule {
	return []model.PodRule{{Selector: OfApp(app), TopologyKey: model.LabelHostname}}
}
