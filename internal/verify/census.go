package verify

import (
	"slices"

	"github.com/neap/neap/internal/model"
)

// site is where some pods of one shape are in the end state.
type site struct {
	host, count int
	// pod is set if the plan puts them there.
	pod *model.Pod
}

// family is all the pods of one shape.
type family struct {
	*model.Shape
	sites    []site
	arriving bool
}

// labelIndex finds the items whose shapes a selector may pick. All are added before any is looked for.
type labelIndex[T any] struct {
	items  []T
	shapes []*model.Shape
	// byKey has the items by the value of each label key that a selector has asked about.
	byKey map[string]map[string][]T
}

func (x *labelIndex[T]) add(item T, shape *model.Shape) {
	x.items = append(x.items, item)
	x.shapes = append(x.shapes, shape)
}

func (x *labelIndex[T]) byValue(key string) map[string][]T {
	if x.byKey == nil {
		x.byKey = map[string]map[string][]T{}
	}
	if x.byKey[key] == nil {
		x.byKey[key] = make(map[string][]T, len(x.items))
		for i, shape := range x.shapes {
			if value, ok := shape.Labels[key]; ok {
				x.byKey[key][value] = append(x.byKey[key][value], x.items[i])
			}
		}
	}
	return x.byKey[key]
}

// candidates returns the items that meet the selector's rarest In requirement.
func (x *labelIndex[T]) candidates(selector model.PodSelector) []T {
	fewest := x.items
	for _, r := range selector.Labels {
		if r.Operator != model.In {
			continue
		}
		var with []T
		for i, value := range r.Values {
			if list := x.byValue(r.Key)[value]; i == 0 {
				with = slices.Clip(list)
			} else if !slices.Contains(r.Values[:i], value) {
				with = append(with, list...)
			}
		}
		if len(with) < len(fewest) {
			fewest = with
		}
	}
	return fewest
}

// census indexes the end state, so that a rule costs as much as the pods that it selects.
type census struct {
	*endState
	*report
	families []*family
	byLabel  labelIndex[*family]
	layouts  map[string]*layout
}

func takeCensus(end *endState, loads *loads, faults *report) *census {
	n := &census{endState: end, report: faults, layouts: map[string]*layout{}}
	byShape := map[*model.Shape]*family{}
	var last *family
	note := func(shape *model.Shape, at site) {
		if last == nil || last.Shape != shape {
			last = byShape[shape]
			if last == nil {
				last = &family{Shape: shape}
				byShape[shape] = last
				n.families = append(n.families, last)
			}
		}
		last.sites = append(last.sites, at)
		last.arriving = last.arriving || at.pod != nil
	}
	for i, h := range end.hosts {
		for _, d := range loads.comingDaemons(h) {
			note(d, site{host: i, count: 1})
		}
		if h.node != nil {
			for _, pod := range h.node.Pods {
				if !pod.Terminating {
					note(pod.Shape, site{host: i, count: 1})
				}
			}
		}
		for _, b := range h.arriving {
			note(b.pod.Shape, site{i, b.count, b.pod})
		}
	}
	for _, f := range n.families {
		n.byLabel.add(f, f.Shape)
	}
	return n
}

// selected returns the families that a selector picks.
func (n *census) selected(selector model.PodSelector) []*family {
	var picked []*family
	for _, f := range n.byLabel.candidates(selector) {
		if n.selects(selector, f.Shape) {
			picked = append(picked, f)
		}
	}
	return picked
}

// A host is in no domain if it lacks the topology key, or if the value is not known yet.
const (
	nowhere   = -1
	uncertain = -2
)

// layout is the division of hosts into the domains of one topology key.
type layout struct {
	domainOf []int
	domains  int
}

func (n *census) layout(key string) *layout {
	if l := n.layouts[key]; l != nil {
		return l
	}
	l := &layout{domainOf: make([]int, len(n.hosts))}
	byValue := map[string]int{}
	for i, h := range n.hosts {
		value, known := h.Labels[key]
		domain, seen := byValue[value]
		switch {
		case unnamed(h.Machine, key):
			domain = l.domains
			l.domains++
		case slices.Contains(h.Uncertain, key):
			domain = uncertain
		case !known:
			domain = nowhere
		case !seen:
			domain = l.domains
			byValue[value] = l.domains
			l.domains++
		}
		l.domainOf[i] = domain
	}
	n.layouts[key] = l
	return l
}
