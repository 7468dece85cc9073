package market

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/model"
)

type group struct {
	// listed is nil for a group that the provider does not know yet.
	listed   *cloud.Group
	model    *model.Group
	offering *model.Offering
}

// assignGroups gives each listed group to the pool that it names, or else to the one pool that claims it.
func (m *Market) assignGroups() {
	for i := range m.in.Groups {
		listed := &m.in.Groups[i]
		owners := slices.DeleteFunc(slices.Clone(m.pools), func(p *pool) bool {
			if listed.Pool != "" && m.byName[listed.Pool] != nil {
				return p.Name != listed.Pool
			}
			return !m.in.Implied && !matchesAny(p.Spec.Groups.Match, listed.Name)
		})
		if len(owners) != 1 {
			m.warn(listed.Name, fmt.Sprintf("%d pools claim it, so it is left alone; see spec.groups.match", len(owners)))
			continue
		}
		for _, warning := range listed.Warnings {
			m.warn(listed.Name, warning)
		}
		m.addGroup(owners[0], listed, &model.Group{
			Name: listed.Name, State: model.GroupExisting, Min: listed.Min, Max: listed.Max,
			Priority: listed.Priority, Options: model.GroupOptions(listed.Options),
		})
	}
	for _, p := range m.pools {
		slices.SortFunc(p.groups, func(a, b *group) int { return cmp.Compare(a.model.Name, b.model.Name) })
	}
}

func (m *Market) warn(group, warning string) {
	m.warnings = append(m.warnings, fmt.Sprintf("group %s: %s", group, warning))
}

func (m *Market) addGroup(p *pool, listed *cloud.Group, described *model.Group) *group {
	described.Pool = p.Name
	if m.in.Upcoming != nil && m.in.Upcoming(described.Name) {
		described.State = model.GroupUpcoming
	}
	matched := false
	for _, rule := range p.Spec.Groups.Priorities {
		if (!matched || rule.Priority > described.Priority) && matchesAny(rule.Match, described.Name) {
			described.Priority = rule.Priority
			matched = true
		}
	}
	g := &group{listed: listed, model: described}
	m.groups[described.Name] = g
	p.groups = append(p.groups, g)
	return g
}

// matchesAny skips patterns that do not compile, which Validate reports.
func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, err := regexp.MatchString("^(?:"+pattern+")$", name)
		return err == nil && matched
	})
}

// Group returns a group that some pool owns, or nil.
func (m *Market) Group(name string) *model.Group {
	if g := m.groups[name]; g != nil {
		return g.model
	}
	return nil
}
