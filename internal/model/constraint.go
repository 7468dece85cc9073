package model

// UNBUILT: the operators of attribute constraints.
func (r Requirement) matchesConstraint(Labels) bool { return false }
