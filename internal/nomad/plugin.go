package nomad

import (
	"cmp"
	"maps"
	"path"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/internal/model"
)

// A client on which a CSI plugin is healthy has model.PluginSlots for it, and labels for its topology.

// topologyLabel has the whole topology that a client has reported for a plugin, and segmentLabel one part of it.
func topologyLabel(plugin string) string     { return csiPrefix + plugin }
func segmentLabel(plugin, key string) string { return csiPrefix + plugin + "/" + key }

const (
	// mostSlots stands in for the limit of a plugin that has none.
	mostSlots = 1024
	// assumedSlots is for a plugin that no client has run yet. Few allow less.
	assumedSlots = 16
)

// addPlugins adds the node plugins that the client reports.
func (c *client) addPlugins(node *api.Node) {
	for id, info := range node.CSINodePlugins {
		if info == nil || !info.Healthy || info.NodeInfo == nil {
			continue
		}
		place := topology(orElse(info.NodeInfo.AccessibleTopology, api.CSITopology{}).Segments)
		if c.plugins == nil {
			c.plugins = map[string]topology{}
		}
		c.plugins[id] = place
		c.base.Allocatable[model.PluginSlots(id)] = min(info.NodeInfo.MaxVolumes, mostSlots)
		c.base.Labels[topologyLabel(id)] = place.String()
		for key, value := range place {
			c.base.Labels[segmentLabel(id, key)] = value
		}
	}
}

// pluginsIn returns the CSI plugins that a group's tasks are. The group may be nil.
func pluginsIn(group *api.TaskGroup) (configs []*api.TaskCSIPluginConfig) {
	if group == nil {
		return nil
	}
	for _, task := range present(group.Tasks) {
		if task.CSIPluginConfig != nil {
			configs = append(configs, task.CSIPluginConfig)
		}
	}
	return configs
}

func servesNode(config *api.TaskCSIPluginConfig) bool {
	return config.Type != api.CSIPluginTypeController
}

// plugin is what can be expected of a CSI plugin on a client that has yet to report it.
type plugin struct {
	// daemons have the rules of each system job that runs it.
	daemons [][]model.NodeRule
	// bringsController says that a system job runs its controller, so that a new client brings one.
	bringsController bool
	// slots is the lowest limit of any client, or 0.
	slots int64
	// segments has an entry for each key that a client has reported.
	segments map[string]segment
}

// segment is how the values of one key of a topology lie over the zones.
type segment struct {
	// namesZone says that each client's value is its zone.
	namesZone bool
	// byZone has the value of each zone in which several clients have all reported the same.
	byZone map[string]string
}

// pluginsOf takes the shapes of the system jobs' groups from daemon.
func pluginsOf(clients map[string]*client, system []*api.Job, daemon func(*api.Job, *api.TaskGroup) *model.Shape) map[string]plugin {
	reporters := map[string][]*client{}
	for _, client := range clients {
		for id := range client.plugins {
			reporters[id] = append(reporters[id], client)
		}
	}
	plugins := map[string]plugin{}
	for id, clients := range reporters {
		plugins[id] = reportedPlugin(id, clients)
	}
	for _, job := range system {
		for _, group := range present(job.TaskGroups) {
			for _, config := range pluginsIn(group) {
				p := plugins[config.ID]
				if servesNode(config) {
					p.daemons = append(p.daemons, daemon(job, group).NodeRules)
				}
				p.bringsController = p.bringsController || config.Type != api.CSIPluginTypeNode
				plugins[config.ID] = p
			}
		}
	}
	return plugins
}

func reportedPlugin(id string, clients []*client) plugin {
	p := plugin{slots: mostSlots, segments: map[string]segment{}}
	for _, client := range clients {
		p.slots = min(p.slots, client.base.Allocatable[model.PluginSlots(id)])
		for key := range client.plugins[id] {
			if _, known := p.segments[key]; !known {
				p.segments[key] = reportedSegment(id, key, clients)
			}
		}
	}
	return p
}

// reportedSegment draws no conclusion from one client, whose value may be its own name.
func reportedSegment(id, key string, clients []*client) segment {
	s := segment{namesZone: true, byZone: map[string]string{}}
	values := map[string][]string{}
	for _, client := range clients {
		zone := client.base.Labels[model.LabelZone]
		value := client.plugins[id][key]
		values[zone] = append(values[zone], value)
		s.namesZone = s.namesZone && (value == zone || zone == "" && calledZone(key))
	}
	for zone, reported := range values {
		if zone != "" && len(reported) > 1 && len(slices.Compact(reported)) == 1 {
			s.byZone[zone] = reported[0]
		}
	}
	return s
}

// calledZone is true of the keys of the disk plugins of AWS, Google and Azure, whose values are their clouds' names for zones.
func calledZone(key string) bool { return path.Base(key) == "zone" }

// zonesWith returns the sorted zones in which a new client is expected to report that segment.
func (p plugin) zonesWith(key, value string) (zones []string) {
	s, reported := p.segments[key]
	if s.namesZone || !reported && calledZone(key) {
		return []string{value}
	}
	for _, zone := range slices.Sorted(maps.Keys(s.byZone)) {
		if s.byZone[zone] == value {
			zones = append(zones, zone)
		}
	}
	return zones
}

// reaching returns terms for the clients that have each segment of a place, and for those that have reported nothing
// yet and are in a zone where they will. If the match must be exact, a client may have reported no further segment.
func (p plugin) reaching(id string, place topology, exact bool) []model.Selector {
	var segments model.Selector
	expected := is(topologyLabel(id), model.DoesNotExist)
	foreseen := true
	for _, key := range slices.Sorted(maps.Keys(place)) {
		segments = append(segments, is(segmentLabel(id, key), model.In, place[key])...)
		zones := p.zonesWith(key, place[key])
		expected = append(expected, is(model.LabelZone, model.In, zones...)...)
		foreseen = foreseen && len(zones) > 0
	}
	terms := []model.Selector{segments}
	if exact {
		unreported := slices.Concat(segments, is(topologyLabel(id), model.DoesNotExist))
		terms = []model.Selector{is(topologyLabel(id), model.In, place.String()), unreported}
	}
	if foreseen {
		terms = append(terms, expected)
	}
	return terms
}

// expectPlugins gives a new client room for the volumes of each plugin that a system job will run on it.
func expectPlugins(machine *model.Machine, plugins map[string]plugin) {
	for id, p := range plugins {
		runs := slices.ContainsFunc(p.daemons, func(rules []model.NodeRule) bool { return allHold(rules, machine.Labels) })
		if _, stated := machine.Allocatable[model.PluginSlots(id)]; runs && !stated {
			machine.Allocatable[model.PluginSlots(id)] = cmp.Or(p.slots, assumedSlots)
		}
	}
}
