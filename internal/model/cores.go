package model

import "maps"

// CorePhase is what a pod takes of a processor at one time: some MHz, and some whole cores at the machine's rate.
type CorePhase struct {
	MHz   int64 `json:"mhz,omitempty"`
	Cores int64 `json:"cores,omitempty"`
}

// CorePhases follow each other in a pod's life.
type CorePhases []CorePhase

// MHzAt returns the most that any of them takes where a core has that rate.
func (phases CorePhases) MHzAt(coreMHz int64) (mhz int64) {
	for _, phase := range phases {
		mhz = max(mhz, phase.MHz+phase.Cores*coreMHz)
	}
	return mhz
}

// RequestsOn returns what a pod of the shape takes of a machine. The caller must not change it.
func (s *Shape) RequestsOn(m *Machine) Resources {
	if s.CorePhases == nil {
		return s.Requests
	}
	requests := maps.Clone(s.Requests)
	requests[MHz] = s.MHzOn(m)
	return requests
}

// MHzOn returns what a pod of the shape takes of a machine's MHz.
func (s *Shape) MHzOn(m *Machine) int64 {
	if s.CorePhases == nil || m.CoreMHz == 0 {
		return s.Requests[MHz]
	}
	return s.CorePhases.MHzAt(m.CoreMHz)
}
