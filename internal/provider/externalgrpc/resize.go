package externalgrpc

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/provider/nodegroup"
)

// withGroup reads a group and acts on it while no other caller does.
func (p *provider) withGroup(ctx context.Context, name string, act func(cloud.Group, []member) error) error {
	if p.readOnly {
		return nodegroup.Invalid("the provider is read-only")
	}
	unlock, err := p.locks.Lock(ctx, name)
	if err != nil {
		return err
	}
	defer unlock()
	if err := p.server.refresh(ctx); err != nil {
		return err
	}
	groups, err := p.server.groups(ctx)
	i := slices.IndexFunc(groups, func(g cloud.Group) bool { return g.Name == name })
	if err != nil || i < 0 {
		return cmp.Or(err, fmt.Errorf("group %s: %w", name, cloud.ErrNotFound))
	}
	groups[i].Target, err = p.server.target(ctx, name)
	if err != nil {
		return err
	}
	members, err := p.members(ctx, name)
	if err != nil {
		return err
	}
	return act(groups[i], members)
}

// write makes a call that should take a group's target from one size to another.
//
// The protocol's writes are relative and have no idempotency key. So after a failure the target is
// read back, and after a call that got no answer the group is left alone for a while: the server
// may still be at work on it.
func (p *provider) write(ctx context.Context, group string, from, to int, call func() error) error {
	p.mu.Lock()
	wait := p.settleTime - time.Since(p.unsettled[group])
	p.mu.Unlock()
	if wait > 0 {
		return nodegroup.Throttled("an earlier change to %s got no answer and may still take effect; waiting %s", group, wait.Round(time.Second))
	}
	err := call()
	if err == nil {
		return nil
	}
	target := 0
	unread := p.server.refresh(ctx)
	if unread == nil {
		target, unread = p.server.target(ctx, group)
	}
	switch {
	case unread == nil && target == to:
		return nil
	case unread == nil && target == from && !lost(err) && status.Code(err) != codes.Internal: // a stream that was reset gives Internal too
		if status.Code(err) == codes.ResourceExhausted {
			return &cloud.Error{Kind: cloud.NoCapacity, Message: err.Error()}
		}
		return nodegroup.Invalid("%v", err)
	}
	p.mu.Lock()
	p.unsettled[group] = time.Now()
	p.mu.Unlock()
	return err
}

func (p *provider) Grow(ctx context.Context, group string, from, to int) error {
	return p.withGroup(ctx, group, func(g cloud.Group, _ []member) error {
		if must, err := nodegroup.MustGrow(g, from, to); !must {
			return err
		}
		return p.write(ctx, group, from, to, func() error { return p.server.increase(ctx, group, to-from) })
	})
}

// Cancel relies on the protocol's promise that a decrease destroys no machine. Servers count the
// entries of failed machines as machines, so those are deleted by id first.
func (p *provider) Cancel(ctx context.Context, group string, from, to int) error {
	return p.withGroup(ctx, group, func(g cloud.Group, members []member) error {
		delivered := 0
		var failed []*corev1.Node
		for _, m := range members {
			switch {
			case m.state == cloud.Stopping:
			case m.exists():
				delivered++
			case len(failed) < from-to:
				failed = append(failed, unregistered(m.id))
			}
		}
		if must, err := nodegroup.MustCancel(g, delivered, from, to); !must {
			return err
		}
		return p.write(ctx, group, from, to, func() (err error) {
			if len(failed) > 0 {
				err = p.server.deleteNodes(ctx, group, failed...)
			}
			if rest := from - to - len(failed); err == nil && rest > 0 {
				err = p.server.decrease(ctx, group, rest)
			}
			return err
		})
	})
}

func (p *provider) Terminate(ctx context.Context, id string) error {
	group, err := p.groupOf(ctx, id)
	if err != nil || group == "" {
		return cmp.Or(err, fmt.Errorf("%s is in no group: %w", id, cloud.ErrNotFound))
	}
	node, err := p.nodes.find(ctx, id)
	if err != nil {
		return err
	}
	return p.withGroup(ctx, group, func(g cloud.Group, members []member) error {
		i := slices.IndexFunc(members, func(m member) bool { return m.id == id })
		if i < 0 {
			return fmt.Errorf("%s: %w", id, cloud.ErrNotFound)
		}
		if members[i].state == cloud.Stopping {
			return nil
		}
		if err := p.write(ctx, group, g.Target, g.Target-1, func() error { return p.server.deleteNodes(ctx, group, node) }); err != nil {
			return err
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.seen[id] = seenMember{group, time.Now(), true}
		return nil
	})
}
