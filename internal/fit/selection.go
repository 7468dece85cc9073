package fit

import (
	"slices"

	"github.com/neap/neap/internal/model"
)

// selection is the set of classes that match all of some selectors.
type selection struct {
	id        int
	selectors []model.PodSelector
	classes   []*Class
	// tallies count the selected pods; repelledBy count the pods whose anti-affinity selects them.
	tallies, repelledBy []*tally
	// shunnedBy count the pods whose preferred anti-affinity selects them.
	shunnedBy []shunning
	// wishes are all the soft rules that select them.
	wishes []wish
}

// shunning is a count of pods, and the weight of the heaviest rule for which they are counted.
type shunning struct {
	tally  *tally
	weight int32
}

func (sel *selection) repellers(top *topology) *tally {
	i := slices.IndexFunc(sel.repelledBy, func(t *tally) bool { return t.topology == top })
	if i < 0 {
		i = len(sel.repelledBy)
		sel.repelledBy = append(sel.repelledBy, &tally{topology: top})
	}
	return sel.repelledBy[i]
}

func (sel *selection) shunners(top *topology, weight int32) *tally {
	i := slices.IndexFunc(sel.shunnedBy, func(by shunning) bool { return by.tally.topology == top })
	if i < 0 {
		i = len(sel.shunnedBy)
		sel.shunnedBy = append(sel.shunnedBy, shunning{tally: &tally{topology: top}})
	}
	sel.shunnedBy[i].weight = max(sel.shunnedBy[i].weight, weight)
	return sel.shunnedBy[i].tally
}

type label struct{ key, value string }

// selections matches classes with selections, whichever comes first, without trying every pair:
// most selectors require some label to have one of a few values, and are filed under those.
type selections struct {
	byKey    map[string]*selection
	anchored map[label][]*selection
	loose    []*selection
	latest   *selection
	// anchors are the label keys by which classes are filed.
	anchors []string
	classes map[label][]*Class
}

func (s *State) selection(selectors ...model.PodSelector) *selection {
	index := &s.selections
	// The rules of one shape mostly share their selector.
	if index.latest == nil || !slices.EqualFunc(index.latest.selectors, selectors, sameSelector) {
		index.latest = s.findSelection(selectors)
	}
	return index.latest
}

func sameSelector(a, b model.PodSelector) bool {
	return a.NamespaceSelector == b.NamespaceSelector && slices.Equal(a.Namespaces, b.Namespaces) &&
		slices.EqualFunc(a.Labels, b.Labels, func(x, y model.Requirement) bool {
			return x.Key == y.Key && x.Operator == y.Operator && x.OtherKey == y.OtherKey && slices.Equal(x.Values, y.Values)
		})
}

func (s *State) findSelection(selectors []model.PodSelector) *selection {
	var buffer [256]byte
	key := buffer[:0]
	for _, selector := range selectors {
		key = appendWords(appendSelector(append(key, 'S'), selector.Labels), selector.Namespaces...)
		if selector.NamespaceSelector != nil {
			key = appendSelector(key, *selector.NamespaceSelector)
		}
	}
	index := &s.selections
	if sel, ok := index.byKey[string(key)]; ok {
		return sel
	}
	if index.byKey == nil {
		*index = selections{
			byKey: make(map[string]*selection, len(s.unheard)), anchored: make(map[label][]*selection, len(s.unheard)),
			classes: make(map[label][]*Class, len(s.unheard)),
		}
	}
	sel := &selection{id: len(index.byKey), selectors: slices.Clone(selectors)}
	index.byKey[string(key)] = sel

	anchor := s.anchor(selectors[0].Labels)
	if anchor == nil {
		index.loose = append(index.loose, sel)
		for _, c := range s.classes {
			s.match(sel, c)
		}
		return sel
	}
	for i, value := range anchor.Values {
		if l := (label{anchor.Key, value}); !slices.Contains(anchor.Values[:i], value) {
			index.anchored[l] = append(index.anchored[l], sel)
			for _, c := range index.classes[l] {
				s.match(sel, c)
			}
		}
	}
	return sel
}

// anchor returns the selector's In requirement that the fewest classes meet, or nil if it has none.
func (s *State) anchor(selector model.Selector) *model.Requirement {
	index := &s.selections
	var best *model.Requirement
	fewest := 0
	for i, r := range selector {
		if r.Operator != model.In {
			continue
		}
		if !slices.Contains(index.anchors, r.Key) {
			index.anchors = append(index.anchors, r.Key)
			for _, c := range s.classes {
				index.file(c, r.Key)
			}
		}
		met := 0
		for _, value := range r.Values {
			met += len(index.classes[label{r.Key, value}])
		}
		if best == nil || met < fewest {
			best = &selector[i]
			fewest = met
		}
	}
	return best
}

func (index *selections) file(c *Class, key string) (label, bool) {
	value, ok := c.Shape.Labels[key]
	l := label{key, value}
	if ok {
		index.classes[l] = append(index.classes[l], c)
	}
	return l, ok
}

// enrol enters a new class in the selections that there are.
func (s *State) enrol(c *Class) {
	index := &s.selections
	for _, sel := range index.loose {
		s.match(sel, c)
	}
	for _, key := range index.anchors {
		if l, ok := index.file(c, key); ok {
			for _, sel := range index.anchored[l] {
				s.match(sel, c)
			}
		}
	}
}

func (s *State) match(sel *selection, c *Class) {
	for _, selector := range sel.selectors {
		if !selector.Matches(c.Shape, s.namespaces[c.Shape.Namespace]) {
			return
		}
	}
	sel.classes = append(sel.classes, c)
	c.selectedBy = append(c.selectedBy, sel)
}
