package externalgrpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/neap/neap/cloud"
)

type seenMember struct {
	group string
	at    time.Time
	// deleted is set once the server has accepted its deletion, which its list may be slow to show.
	deleted bool
}

func (p *provider) members(ctx context.Context, group string) ([]member, error) {
	members, err := p.server.members(ctx, group)
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, m := range members {
		deleted := p.seen[m.id].deleted
		p.seen[m.id] = seenMember{group, time.Now(), deleted}
		if deleted {
			members[i].state = cloud.Stopping
		}
	}
	// Some clouds use a name again, so a deletion is forgotten as soon as the list shows it.
	listed := make(map[string]bool, len(members))
	for _, m := range members {
		listed[m.id] = true
	}
	for id, last := range p.seen {
		if time.Since(last.at) > time.Hour {
			delete(p.seen, id)
		} else if last.deleted && last.group == group && !listed[id] {
			p.seen[id] = seenMember{group: group, at: last.at}
		}
	}
	return members, nil
}

func (p *provider) groupInstances(ctx context.Context, group cloud.Group) (instances []cloud.Instance, err error) {
	members, err := p.members(ctx, group.Name)
	for _, m := range members {
		if m.exists() {
			instances = append(instances, cloud.Instance{ID: m.id, State: m.state, Group: group.Name})
		}
	}
	return instances, err
}

func (p *provider) Instances(ctx context.Context) ([]cloud.Instance, error) {
	lists, err := eachGroup(ctx, p.server, p.groupInstances)
	return slices.Concat(lists...), err
}

// groupOf returns "" for a machine that has not been listed and that the server does not claim.
func (p *provider) groupOf(ctx context.Context, id string) (string, error) {
	p.mu.Lock()
	group := p.seen[id].group
	p.mu.Unlock()
	if group != "" {
		return group, nil
	}
	node, err := p.nodes.find(ctx, id)
	if err != nil {
		return "", err
	}
	return p.server.groupOf(ctx, node)
}

// Instance can tell that a machine is gone only if it knows the group that no longer lists it.
func (p *provider) Instance(ctx context.Context, id string) (cloud.Instance, error) {
	group, err := p.groupOf(ctx, id)
	if err != nil || group == "" {
		return cloud.Instance{}, cmp.Or(err, fmt.Errorf("%s is in no group: %w", id, errors.ErrUnsupported))
	}
	instances, err := p.groupInstances(ctx, cloud.Group{Name: group})
	if i := slices.IndexFunc(instances, func(instance cloud.Instance) bool { return instance.ID == id }); i >= 0 {
		return instances[i], nil
	}
	return cloud.Instance{}, cmp.Or(err, fmt.Errorf("%s: %w", id, cloud.ErrNotFound))
}
