package fit

import "slices"

// journal lists what the trials under way have changed, oldest first. Outside of trials it is empty.
type journal struct {
	changes []change
	// depth counts the trials under way.
	depth int
}

// change is one step of a trial. Exactly one field is set.
type change struct {
	added, removed *Resident
	undo           func()
}

func (j *journal) record(c change) {
	if j.depth > 0 {
		j.changes = append(j.changes, c)
	}
}

// revert undoes the changes from mark on, latest first.
func (j *journal) revert(mark int, nodes *nodeSet) {
	for i := len(j.changes) - 1; i >= mark; i-- {
		switch c := j.changes[i]; {
		case c.added != nil:
			nodes.detach(c.added)
		case c.removed != nil:
			nodes.attach(c.removed)
		default:
			c.undo()
		}
	}
}

// Try runs a trial, and undoes all that it changed unless it returns true. Trials nest.
func (s *State) Try(trial func() bool) bool {
	j := &s.journal
	mark := len(j.changes)
	j.depth++
	keep := trial()
	j.depth--
	if !keep {
		j.revert(mark, &s.nodes)
	}
	if !keep || j.depth == 0 {
		j.changes = j.changes[:mark]
	}
	return keep
}

// WhatIf runs a trial that is always undone.
func (s *State) WhatIf(trial func()) {
	s.Try(func() bool {
		trial()
		return false
	})
}

// OnRevert makes a change to the caller's own books part of the trial under way, if there is one.
// The function must not change the state.
func (s *State) OnRevert(undo func()) { s.journal.record(change{undo: undo}) }

// Arrivals runs a step of a trial, and returns the pods that it added and left in place.
func (s *State) Arrivals(step func()) []*Resident {
	mark := len(s.journal.changes)
	step()
	var added []*Resident
	for _, c := range s.journal.changes[mark:] {
		if r := c.added; r != nil && r.Present() {
			added = append(added, r)
		}
	}
	return slices.Clip(added)
}
