package fake

import (
	"context"
	"fmt"
	"sync"

	"github.com/neap/neap/cloud"
)

// gate is what every call passes through: the lock, the call log, the scripted failures and the hooks.
type gate struct {
	// mu guards the provider's state too. It is never held while a hook runs.
	mu    sync.Mutex
	hooks Hooks
	calls []Call
	// failures are one-shot errors, in the order in which they strike.
	failures map[Op][]failure
	// groupOf names a machine's group for OnScaleDown. It is called with the lock held.
	groupOf func(id string) string
}

// reset forgets all calls and scripts. The caller holds the lock.
func (g *gate) reset(groupOf func(id string) string) {
	g.hooks = Hooks{}
	g.calls = nil
	g.failures = map[Op][]failure{}
	g.groupOf = groupOf
}

func (g *gate) locked(act func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	act()
}

type failure struct {
	err error
	// late failures strike after the call has had its effect.
	late bool
}

// do logs a call, lets failures and hooks have their say, and then acts under the lock.
func (g *gate) do(ctx context.Context, call Call, act func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	var (
		fail  failure
		hooks Hooks
		group string
	)
	g.locked(func() {
		g.calls = append(g.calls, call)
		if queue := g.failures[call.Op]; len(queue) > 0 {
			fail = queue[0]
			g.failures[call.Op] = queue[1:]
		}
		hooks = g.hooks
		group = g.groupOf(call.Target)
	})
	if fail.err != nil && !fail.late {
		return fail.err
	}
	err := hooks.run(call, group)
	if err == nil {
		g.locked(func() { err = act() })
	}
	if fail.late {
		return fail.err
	}
	return err
}

func (h Hooks) run(call Call, group string) error {
	switch op := call.Op; {
	case (op == OpGrow || op == OpGrowAtomically || op == OpCancel) && h.OnScaleUp != nil:
		return h.OnScaleUp(call.Target, call.To-call.From)
	case op == OpTerminate && h.OnScaleDown != nil:
		return h.OnScaleDown(group, call.Target)
	case op == OpCreateGroup && h.OnCreate != nil:
		return h.OnCreate(call.Target)
	case op == OpDeleteGroup && h.OnDelete != nil:
		return h.OnDelete(call.Target)
	case op == OpInstance && h.HasInstance != nil:
		has, err := h.HasInstance(call.Target)
		if err == nil && !has {
			return fmt.Errorf("instance %s: %w", call.Target, cloud.ErrNotFound)
		}
		return err
	}
	return nil
}
