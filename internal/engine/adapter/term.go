package adapter

import "context"

// Term is the context of a leader. It ends as soon as it is asked whether it has, once the lease has
// run out: a process that wakes from a pause could otherwise start calls before any timer has fired.
//
// A context derived from a Term ends with it, but does not ask it. So the engine is given the Term itself.
type Term struct {
	context.Context
	Lapsed func() bool
	// End cancels Context.
	End func()
}

// Err ends the term if its lease has run out, and then answers as any context does.
func (t Term) Err() error {
	if t.Lapsed() {
		t.End()
	}
	return t.Context.Err()
}
