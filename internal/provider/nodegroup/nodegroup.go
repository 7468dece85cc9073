// Package nodegroup holds what the providers of groups have in common: the rules for changing a target and for
// creating and deleting a group, what a node has allocatable, and Cluster Autoscaler's notations.
package nodegroup

import (
	"context"
	"fmt"
	"sync"

	"github.com/neap/neap/cloud"
)

// MustGrow reports whether Grow has anything to write, given the group as it was just read.
func MustGrow(g cloud.Group, from, to int) (bool, error) {
	switch {
	case g.Target == to:
		return false, nil
	case g.Target != from:
		return false, fmt.Errorf("the target of %s is %d, not %d: %w", g.Name, g.Target, from, cloud.ErrConflict)
	case to < from:
		return false, Invalid("growing cannot take %s from %d to %d", g.Name, from, to)
	case to > g.Max:
		return false, Invalid("%s may have at most %d machines, not %d", g.Name, g.Max, to)
	}
	return true, nil
}

// MustCancel reports whether Cancel has anything to write, given the group as it was just read.
func MustCancel(g cloud.Group, delivered, from, to int) (bool, error) {
	switch {
	case g.Target == to:
		return false, nil
	case g.Target != from:
		return false, fmt.Errorf("the target of %s is %d, not %d: %w", g.Name, g.Target, from, cloud.ErrConflict)
	case to > from:
		return false, Invalid("cancelling cannot take %s from %d to %d", g.Name, from, to)
	case delivered > to:
		return false, fmt.Errorf("%s has %d machines, more than %d: %w", g.Name, delivered, to, cloud.ErrConflict)
	case to < g.Min:
		return false, Invalid("%s must have at least %d machines, not %d", g.Name, g.Min, to)
	}
	return true, nil
}

// Invalid returns a refusal of that kind.
func Invalid(format string, args ...any) error {
	return &cloud.Error{Kind: cloud.Invalid, Message: fmt.Sprintf(format, args...)}
}

// Throttled returns a refusal of that kind.
func Throttled(format string, args ...any) error {
	return &cloud.Error{Kind: cloud.Throttled, Message: fmt.Sprintf(format, args...)}
}

// Locks lets one caller at a time read and then write a group's target. The zero value is ready.
type Locks struct {
	held sync.Map
}

// Lock waits for the group, or for the context to end.
func (l *Locks) Lock(ctx context.Context, group string) (unlock func(), err error) {
	entry, _ := l.held.LoadOrStore(group, make(chan struct{}, 1))
	turn := entry.(chan struct{})
	select {
	case turn <- struct{}{}:
		return func() { <-turn }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Warn adds a warning to a group.
func Warn(g *cloud.Group, format string, args ...any) {
	g.Warnings = append(g.Warnings, fmt.Sprintf(format, args...))
}
