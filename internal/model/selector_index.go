package model

import "slices"

// SelectorIndex finds the pod selectors that pick a shape without trying them all.
type SelectorIndex[T any] struct {
	// byLabel files each selector under a label that its pods must have, or else under the empty one.
	byLabel map[[2]string][]selecting[T]
	// keys are those of the labels.
	keys []string
}

type selecting[T any] struct {
	selector *PodSelector
	owner    T
}

// Add files a selector with its owner.
func (x *SelectorIndex[T]) Add(selector *PodSelector, owner T) {
	var label [2]string
	for _, r := range selector.Labels {
		if r.Operator == In && len(r.Values) == 1 {
			label = [2]string{r.Key, r.Values[0]}
		}
	}
	if x.byLabel == nil {
		x.byLabel = map[[2]string][]selecting[T]{}
	}
	if label[0] != "" && !slices.Contains(x.keys, label[0]) {
		x.keys = append(x.keys, label[0])
	}
	x.byLabel[label] = append(x.byLabel[label], selecting[T]{selector, owner})
}

// Selecting returns, in no particular order, the owners of the selectors that pick the shape.
func (x *SelectorIndex[T]) Selecting(s *Cluster, shape *Shape) []T {
	var owners []T
	try := func(key, value string) {
		for _, entry := range x.byLabel[[2]string{key, value}] {
			if entry.selector.Matches(shape, s.Namespaces[shape.Namespace]) {
				owners = append(owners, entry.owner)
			}
		}
	}
	try("", "")
	for _, key := range x.keys {
		if value, ok := shape.Labels[key]; ok {
			try(key, value)
		}
	}
	return owners
}
