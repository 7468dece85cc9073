package adapter

import "sync/atomic"

// Election is what a replica last learned of who leads. It is safe for concurrent use.
type Election struct{ latest atomic.Pointer[sighting] }

type sighting struct {
	leader string
	err    error
}

// Saw records the holder of the lease, which is "" if it is free, or else why it could not be read or written.
func (e *Election) Saw(leader string, err error) { e.latest.Store(&sighting{leader, err}) }

// Leader returns what Saw was last given.
func (e *Election) Leader() (string, error) {
	if latest := e.latest.Load(); latest != nil {
		return latest.leader, latest.err
	}
	return "", nil
}
