package fit

import "slices"

// Arrivals runs a step of a trial, and returns the pods that it added and left in place.
func (s *State) Arrivals(step func()) []*Resident {
	mark := len(s.journal)
	step()
	var added []*Resident
	for _, c := range s.journal[mark:] {
		if r := c.added; r != nil && r.Present() {
			added = append(added, r)
		}
	}
	return slices.Clip(added)
}

// Present reports whether the pod is still on its node.
func (r *Resident) Present() bool {
	return int(r.inClass) < len(r.Class.residents) && r.Class.residents[r.inClass] == r
}

// Holds reports whether a pod that is present could start where it is, were it the last to start.
func (s *State) Holds(r *Resident) bool {
	s.detach(r)
	defer s.attach(r)
	return s.checkNeighbours(r.Class, s.prepare(r.Class), r.Node, everywhere).OK()
}
