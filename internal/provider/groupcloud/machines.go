package groupcloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/provider/nodegroup"
)

// lookup is a member of some group, or why there is none with that id.
type lookup struct {
	cloud.Instance
	absence error
}

// Instance implements cloud.Provider. Of a machine that exists outside the cluster's groups it cannot tell.
// The engine would otherwise adopt one that it could never terminate.
func (p *Provider) Instance(ctx context.Context, id string) (cloud.Instance, error) {
	found, _, err := p.lookups.Do(ctx, id)
	return found.Instance, cmp.Or(err, found.absence)
}

// lookUpAll believes a group that it has a member, and only the machine's own absence that it is gone.
func (p *Provider) lookUpAll(ctx context.Context, ids []string) (map[string]lookup, error) {
	all, err := p.readAll(ctx)
	if err != nil {
		return nil, err
	}
	members := map[model.InstanceKey]cloud.Instance{}
	for _, r := range all.readings {
		for _, m := range r.members {
			members[model.KeyOf(m.ID)] = m.Instance
		}
	}
	found := map[string]lookup{}
	for _, id := range ids {
		if instance, ok := members[model.KeyOf(id)]; ok {
			found[id] = lookup{Instance: instance}
		} else {
			found[id] = lookup{absence: cmp.Or(p.cloud.Look(ctx, id), all.lacks(id))}
		}
	}
	return found, nil
}

// lacks is the error for a machine that exists, and is in none of the groups that were read.
func (l listing) lacks(id string) error {
	if l.gaps != nil {
		return fmt.Errorf("%s may be in a group that cannot be read: %s", id, l.gaps.Error())
	}
	return fmt.Errorf("%s is in none of the cluster's groups: %w", id, errors.ErrUnsupported)
}

// Terminate implements cloud.Provider. Calls that come together become one for each group, as a cloud works on one at a time.
func (p *Provider) Terminate(ctx context.Context, id string) error {
	err := p.terminateListed(ctx, id)
	if errors.Is(err, errors.ErrUnsupported) {
		// A listing of several pages may skip a member when the deletion of another ends between two of them.
		p.settled.Clear()
		err = p.terminateListed(ctx, id)
	}
	if errors.Is(err, errors.ErrUnsupported) {
		return nodegroup.Invalid("%v", err)
	}
	return err
}

// terminateListed returns errors.ErrUnsupported for a machine that exists, and that no group has listed.
func (p *Provider) terminateListed(ctx context.Context, id string) error {
	failure, _, err := p.terminations.Do(ctx, id)
	return cmp.Or(err, failure)
}

func (p *Provider) terminateAll(ctx context.Context, ids []string) (map[string]error, error) {
	found, err := p.lookUpAll(ctx, ids)
	if err != nil {
		return nil, err
	}
	failures := map[string]error{}
	byGroup := map[string][]string{}
	for id, member := range found {
		if member.absence == nil {
			byGroup[member.Group] = append(byGroup[member.Group], id)
		} else {
			failures[id] = member.absence
		}
	}
	var mu sync.Mutex
	var groups sync.WaitGroup
	for group, members := range byGroup {
		groups.Go(func() {
			left, err := p.terminateIn(ctx, group, members)
			for _, id := range members {
				failure := err
				if slices.Contains(left, id) {
					// An earlier deletion may just have ended.
					failure = cmp.Or(p.cloud.Look(ctx, id), fmt.Errorf("%s has left %s: %w", id, group, errors.ErrUnsupported))
				}
				mu.Lock()
				failures[id] = failure
				mu.Unlock()
			}
		})
	}
	groups.Wait()
	return failures, nil
}

// terminateIn deletes the machines that are still in the group, and returns the others.
func (p *Provider) terminateIn(ctx context.Context, group string, ids []string) (left []string, err error) {
	err = p.withGroup(ctx, group, func(r *reading) error {
		named := map[model.InstanceKey]bool{}
		for _, id := range ids {
			key := model.KeyOf(id)
			named[key] = true
			if !slices.ContainsFunc(r.members, func(m Member) bool { return model.KeyOf(m.ID) == key }) {
				left = append(left, id)
			}
		}
		return p.delete(ctx, r, r.those(func(m Member) bool { return staying(m) && named[model.KeyOf(m.ID)] }))
	})
	if errors.Is(err, cloud.ErrNotFound) {
		// It is the group that was not found. Its machines may still be there.
		return left, errors.New(err.Error())
	}
	return left, err
}
