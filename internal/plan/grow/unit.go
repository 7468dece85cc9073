package grow

import (
	"cmp"
	"slices"

	"github.com/neap/neap/internal/model"
)

// unit is work that is decided at one go when not everything can run: a gang, or all the other
// pods of one priority.
type unit struct {
	pods     []*model.Pod
	priority int32
	gang     string
}

// sortUnits puts units in the order in which they are served.
func sortUnits(units []*unit) {
	// At one priority gangs go first, as they are the harder to fit.
	slices.SortStableFunc(units, func(a, b *unit) int {
		return cmp.Or(cmp.Compare(b.priority, a.priority), min(len(b.gang), 1)-min(len(a.gang), 1))
	})
}

// unitsOf makes a unit of the pods of each priority.
func unitsOf(pods []*model.Pod) []*unit {
	var units []*unit
	byPriority := map[int32]*unit{}
	for _, pod := range pods {
		u := byPriority[pod.Shape.Priority]
		if u == nil {
			u = &unit{priority: pod.Shape.Priority}
			byPriority[u.priority] = u
			units = append(units, u)
		}
		u.pods = append(u.pods, pod)
	}
	return units
}

// gangUnits makes a unit of each gang, in the order in which they are met. A gang has the priority of its highest pod.
type gangUnits struct {
	units  []*unit
	byName map[string]*unit
}

func (all *gangUnits) add(gang string, pod *model.Pod) {
	u := all.byName[gang]
	if u == nil {
		if all.byName == nil {
			all.byName = map[string]*unit{}
		}
		u = &unit{gang: gang, priority: pod.Shape.Priority}
		all.byName[gang] = u
		all.units = append(all.units, u)
	}
	u.pods = append(u.pods, pod)
	u.priority = max(u.priority, pod.Shape.Priority)
}

func (g *Grower) unitsWithGangs(pods []*model.Pod) []*unit {
	var gangs gangUnits
	var loose []*model.Pod
	for _, pod := range pods {
		if g.draft.InGang(pod) {
			gangs.add(pod.Shape.Gang, pod)
		} else {
			loose = append(loose, pod)
		}
	}
	units := slices.Concat(gangs.units, unitsOf(loose))
	sortUnits(units)
	return units
}

// byClass splits the units that are no gangs into one for each class.
func (g *Grower) byClass(units []*unit) (split []*unit) {
	for _, u := range units {
		if u.gang != "" {
			split = append(split, u)
			continue
		}
		for _, b := range g.placer.Batches(u.pods) {
			split = append(split, &unit{pods: b.Pods, priority: u.priority})
		}
	}
	return split
}

func podsOf(units []*unit) []*model.Pod {
	runs := make([][]*model.Pod, len(units))
	for i, u := range units {
		runs[i] = u.pods
	}
	return slices.Concat(runs...)
}
