package cloud

import (
	"errors"
	"fmt"
)

var (
	// ErrNotFound says that an instance or a group does not exist.
	ErrNotFound = errors.New("not found")
	// ErrConflict says that a group is not as the caller believed, and that nothing was changed.
	ErrConflict = errors.New("the group has changed")
)

// ErrorKind is why a cloud refused.
type ErrorKind string

// The kinds of refusal.
const (
	// NoCapacity means that the offerings are sold out for now.
	NoCapacity ErrorKind = "NoCapacity"
	// Quota means that the account may have no more of them.
	Quota ErrorKind = "Quota"
	// Throttled means that the call came too soon. It says nothing of an earlier call with the same token.
	Throttled ErrorKind = "Throttled"
	// Invalid means that the request, the node class or the credentials are wrong.
	Invalid ErrorKind = "Invalid"
)

// Error is a refusal by the cloud. Any other error leaves open whether the call took effect.
type Error struct {
	Kind ErrorKind
	// Choices are the offerings concerned. If there are none, all in the request are.
	Choices []Choice
	Message string
}

func (e *Error) Error() string { return fmt.Sprintf("%s: %s", e.Kind, e.Message) }

// Definite returns the refusal in err if it proves that what was not delivered never will be,
// so that asking for something else cannot lead to a duplicate.
func Definite(err error) (*Error, bool) {
	refusal, ok := errors.AsType[*Error](err)
	if !ok || refusal.Kind == Throttled {
		return nil, false
	}
	return refusal, true
}
