package model

import (
	"maps"
	"slices"
)

// Variety counts the values that some machines have of the labels for which their pool has MinValues.
type Variety struct {
	least  map[string]int
	values map[string][]string
}

// NewVariety returns that of no machine.
func NewVariety(least map[string]int) *Variety {
	return &Variety{least: least, values: map[string][]string{}}
}

// Adds reports whether a machine has a new value of a label that has too few.
func (v *Variety) Adds(labels Labels) bool {
	for key := range v.least {
		if v.lacks(key, labels) {
			return true
		}
	}
	return false
}

func (v *Variety) lacks(key string, labels Labels) bool {
	value, has := labels[key]
	return has && len(v.values[key]) < v.least[key] && !slices.Contains(v.values[key], value)
}

// Add counts a machine.
func (v *Variety) Add(labels Labels) {
	for key := range v.least {
		if v.lacks(key, labels) {
			v.values[key] = append(v.values[key], labels[key])
		}
	}
}

// Met reports whether every label has enough values.
func (v *Variety) Met() bool {
	for key, least := range v.least {
		if len(v.values[key]) < least {
			return false
		}
	}
	return true
}

// Short lists, in order, the labels that have too few values.
func (v *Variety) Short() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(v.least)), func(key string) bool { return len(v.values[key]) >= v.least[key] })
}
