package fit

import (
	"iter"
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
	// softRepelledBy count the pods whose preferred anti-affinity selects them.
	softRepelledBy []weightedTally
	// softTerms are all the soft rules that select them.
	softTerms []softTerm
}

// weightedTally is a count of pods, and the weight of the heaviest rule for which they are counted.
type weightedTally struct {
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

func (sel *selection) softRepellers(top *topology, weight int32) *tally {
	i := slices.IndexFunc(sel.softRepelledBy, func(by weightedTally) bool { return by.tally.topology == top })
	if i < 0 {
		i = len(sel.softRepelledBy)
		sel.softRepelledBy = append(sel.softRepelledBy, weightedTally{tally: &tally{topology: top}})
	}
	sel.softRepelledBy[i].weight = max(sel.softRepelledBy[i].weight, weight)
	return sel.softRepelledBy[i].tally
}

// residents yields the selected pods that are on a node and not ending.
func (sel *selection) residents() iter.Seq[*Resident] { return residentsOf(sel.classes) }

func residentsOf(classes []*Class) iter.Seq[*Resident] {
	return func(yield func(*Resident) bool) {
		for _, c := range classes {
			for _, r := range c.residents {
				if !r.Pod.Terminating && !yield(r) {
					return
				}
			}
		}
	}
}

type label struct{ key, value string }

// selections matches classes with selections, whichever comes first, without trying every pair:
// most selectors require some label to have one of a few values, and are filed under those.
//
// Every class is in every selection that it matches, and in no other.
type selections struct {
	namespaces map[string]model.Labels
	all        []*Class

	byKey    map[string]*selection
	anchored map[label][]*selection
	loose    []*selection
	// latest saves a look-up, as the rules of one shape mostly share their selector.
	latest *selection
	// anchors are the label keys by which classes are filed.
	anchors []string
	classes map[label][]*Class

	// workloads has the replicas of each workload. It is nil until a move needs it.
	workloads map[string]*selection
}

// allocate makes the index, if that has not been done, with room for about so many selections.
func (index *selections) allocate(size int) {
	if index.byKey == nil {
		index.byKey = make(map[string]*selection, size)
		index.anchored = make(map[label][]*selection, size)
		index.classes = make(map[label][]*Class, size)
	}
}

// of returns the selection of the classes that match all the selectors.
func (index *selections) of(selectors ...model.PodSelector) *selection {
	if index.latest == nil || !slices.EqualFunc(index.latest.selectors, selectors, sameSelector) {
		index.latest = index.find(selectors)
	}
	return index.latest
}

func sameSelector(a, b model.PodSelector) bool {
	return a.NamespaceSelector == b.NamespaceSelector && slices.Equal(a.Namespaces, b.Namespaces) &&
		slices.EqualFunc(a.Labels, b.Labels, func(x, y model.Requirement) bool {
			return x.Key == y.Key && x.Operator == y.Operator && x.OtherKey == y.OtherKey && slices.Equal(x.Values, y.Values)
		})
}

func (index *selections) find(selectors []model.PodSelector) *selection {
	var buffer [256]byte
	key := buffer[:0]
	for _, selector := range selectors {
		key = appendWords(appendSelector(append(key, 'S'), selector.Labels), selector.Namespaces...)
		if selector.NamespaceSelector != nil {
			key = appendSelector(key, *selector.NamespaceSelector)
		}
	}
	if sel, ok := index.byKey[string(key)]; ok {
		return sel
	}
	sel := &selection{id: len(index.byKey), selectors: slices.Clone(selectors)}
	index.byKey[string(key)] = sel

	anchor := index.anchor(selectors[0].Labels)
	if anchor == nil {
		index.loose = append(index.loose, sel)
		for _, c := range index.all {
			index.match(sel, c)
		}
		return sel
	}
	for i, value := range anchor.Values {
		if l := (label{anchor.Key, value}); !slices.Contains(anchor.Values[:i], value) {
			index.anchored[l] = append(index.anchored[l], sel)
			for _, c := range index.classes[l] {
				index.match(sel, c)
			}
		}
	}
	return sel
}

// anchor returns the selector's In requirement that the fewest classes meet, or nil if it has none.
func (index *selections) anchor(selector model.Selector) *model.Requirement {
	var best *model.Requirement
	fewest := 0
	for i, r := range selector {
		if r.Operator != model.In {
			continue
		}
		if !slices.Contains(index.anchors, r.Key) {
			index.anchors = append(index.anchors, r.Key)
			for _, c := range index.all {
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
func (index *selections) enrol(c *Class) {
	index.all = append(index.all, c)
	for _, sel := range index.loose {
		index.match(sel, c)
	}
	for _, key := range index.anchors {
		l, labelled := index.file(c, key)
		if !labelled {
			continue
		}
		for _, sel := range index.anchored[l] {
			index.match(sel, c)
		}
	}
	if index.workloads != nil {
		index.fileByWorkload(c)
	}
}

func (index *selections) match(sel *selection, c *Class) {
	for _, selector := range sel.selectors {
		if !selector.Matches(c.Shape, index.namespaces[c.Shape.Namespace]) {
			return
		}
	}
	sel.classes = append(sel.classes, c)
	c.selectedBy = append(c.selectedBy, sel)
}

// replicasOf returns the selection of the pods of the class's workload.
func (index *selections) replicasOf(c *Class) *selection {
	if index.workloads == nil {
		index.workloads = map[string]*selection{}
		for _, known := range index.all {
			index.fileByWorkload(known)
		}
	}
	return c.replicas
}

func (index *selections) fileByWorkload(c *Class) {
	name := c.Shape.Workload()
	if index.workloads[name] == nil {
		// Negative numbers keep these apart from the selections of rules.
		index.workloads[name] = &selection{id: -1 - len(index.workloads)}
	}
	c.replicas = index.workloads[name]
	c.replicas.classes = append(c.replicas.classes, c)
	c.selectedBy = append(c.selectedBy, c.replicas)
}
