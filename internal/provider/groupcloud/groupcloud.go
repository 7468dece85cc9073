// Package groupcloud is the provider for any cloud whose groups name their members before they deliver them, and delete
// them by name, as Google's and Azure's do. A cloud only reads and writes; the rules of package cloud are kept here.
package groupcloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/neap/neap/cloud"
	"github.com/neap/neap/internal/model"
	"github.com/neap/neap/internal/provider/memo"
	"github.com/neap/neap/internal/provider/nodegroup"
)

// Cloud is what the provider needs of a cloud.
type Cloud interface {
	// List reads the cluster's groups afresh.
	List(ctx context.Context) ([]Group, error)
	// Look reads one machine, and returns cloud.ErrNotFound if it is gone, or errors.ErrUnsupported if the id is not of this account.
	Look(ctx context.Context, id string) error
}

// Group is one group, as it was when it was listed.
type Group interface {
	State() State
	// Members reads those that the group has or is creating.
	Members(ctx context.Context) ([]Member, error)
	// Describe adds the template, the options and any failure that no member shows. What it cannot read becomes a warning.
	Describe(ctx context.Context, described *cloud.Group)
	// Resize sets the target. It is asked to lower it only where that takes no member.
	Resize(ctx context.Context, to int) error
	// Delete deletes members, and lowers the target by as many.
	Delete(ctx context.Context, members []Member) error
}

// State is what a listing says of a group.
type State struct {
	// Group has the name, the pool, the bounds and the cloud's own figure for the target.
	cloud.Group
	// Upcoming says that the group is being created, or that this has failed. Its members are then not read.
	Upcoming bool
	// Busy says that the cloud is working on the group, so that members may yet appear.
	Busy bool
	// Upgrading says that the cloud adds and removes members by itself for now, so that none is taken away by choice.
	Upgrading bool
	// Held, if set, is why the group is not resized at all.
	Held string
}

// Contest notes that another autoscaler has the group. Beside that, only a provider that writes nothing may plan for it.
func (s *State) Contest(why string, readOnly bool) {
	if readOnly {
		s.Warnings = append(s.Warnings, "it would not be resized while "+why)
	} else {
		s.Held = why
	}
}

// Member is a machine of a group, or the name of one that is still to come.
type Member struct {
	// Instance lacks its Group.
	cloud.Instance
	// Name is what the group deletes it by.
	Name string
	// Undelivered says that no machine has been allocated for it, and Failure why not, if the cloud has given up or keeps trying.
	Undelivered bool
	Failure     *cloud.Error
	// Reclaimed says that the cloud has taken a spot machine back, and left the member in its group.
	Reclaimed bool
}

const (
	// settledLife is how long the members of a group at rest are not read again. It is under the engine's usual
	// refresh, so that only the quick polls for another group's machines are spared.
	settledLife = 25 * time.Second
	// deletionLag is how long a member may look well after its deletion was accepted.
	deletionLag = time.Minute
	// memory is how long a member is known to have run after it was last read, and a fault to have been logged.
	memory = 30 * time.Minute
	// parallelReads bounds the groups that are read at once.
	parallelReads = 8
)

// Provider is a cloud.Grouper, but for its name.
type Provider struct {
	cloud Cloud
	log   *slog.Logger
	// Creator has no Maker on a cloud that creates no groups.
	Creator nodegroup.Creator

	// locks are held from the read of a group to the write that rests on it.
	locks nodegroup.Locks
	// settled and unread are by group, and ran and deleted by the key of a member's id.
	settled      memo.Recent[[]Member]
	unread       *memo.Once
	ran, deleted memo.Recent[struct{}]
	// latest is every machine as of the latest listing.
	latest atomic.Pointer[[]Member]

	lookups      memo.Batcher[lookup]
	terminations memo.Batcher[error]
}

// New returns a provider that has read nothing yet.
func New(c Cloud, log *slog.Logger) *Provider {
	p := &Provider{
		cloud: c, log: log, settled: memo.Recent[[]Member]{TTL: settledLife}, deleted: memo.Recent[struct{}]{TTL: deletionLag},
		unread: memo.NewOnce(memory), ran: memo.Recent[struct{}]{TTL: memory},
	}
	p.lookups.Call = p.lookUpAll
	p.terminations.Call = p.terminateAll
	return p
}

// reading is a group with its members.
type reading struct {
	Group
	state   State
	members []Member
	// sizes is the group as the engine is told of it.
	sizes cloud.Group
}

func (r *reading) those(keep func(Member) bool) []Member {
	return slices.DeleteFunc(slices.Clone(r.members), func(m Member) bool { return !keep(m) })
}

func staying(m Member) bool   { return m.State != cloud.Stopping }
func delivered(m Member) bool { return staying(m) && !m.Undelivered }
func awaited(m Member) bool   { return staying(m) && m.Undelivered }

func atRest(state State, members []Member) bool {
	return !state.Busy && len(members) == state.Target && !slices.ContainsFunc(members, func(m Member) bool { return m.State != cloud.Running })
}

func (p *Provider) list(ctx context.Context) ([]Group, error) {
	groups, err := p.cloud.List(ctx)
	if errors.Is(err, cloud.ErrNotFound) {
		// It is the project or the cluster that was not found. That says nothing of a machine.
		return nil, nodegroup.Invalid("%v", err)
	}
	return groups, err
}

// read takes the members from memory if the group is at rest, unless a write is to rest on them.
func (p *Provider) read(ctx context.Context, g Group, forWrite bool) (*reading, error) {
	r := &reading{Group: g, state: g.State()}
	members, known := p.settled.Get(r.state.Name)
	switch {
	case r.state.Upcoming:
		members = nil
	case forWrite || !known || !atRest(r.state, members):
		var err error
		members, err = g.Members(ctx)
		if err != nil {
			return nil, fmt.Errorf("the members of %s: %w", r.state.Name, err)
		}
		p.settled.Put(r.state.Name, members)
	}
	for _, m := range members {
		m.Group = r.state.Name
		r.members = append(r.members, p.withHistory(m))
	}
	r.size()
	return r, nil
}

// withHistory corrects what the cloud says of a member. One that has run may have work, so it never again counts as
// undelivered: that would have it cancelled without a drain.
func (p *Provider) withHistory(m Member) Member {
	key := string(model.KeyOf(m.ID))
	if _, ran := p.ran.Get(key); ran && m.Undelivered {
		m.State = cloud.Running
		m.Undelivered = false
		m.Failure = nil
	}
	if m.State == cloud.Running {
		p.ran.Put(key, struct{}{})
	}
	if _, deleted := p.deleted.Get(key); deleted {
		m.State = cloud.Stopping
	}
	return m
}

func (r *reading) size() {
	r.sizes = r.state.Group
	r.sizes.Warnings = slices.Clone(r.sizes.Warnings)
	// The cloud's figure may count members until their deletion has ended.
	stay := len(r.those(staying))
	r.sizes.Target = max(r.state.Target-(len(r.members)-stay), min(r.state.Target, stay))
	switch {
	case r.state.Held != "":
		r.sizes.Warnings = append(r.sizes.Warnings, "it is not resized, as "+r.state.Held)
		r.sizes.Min = r.sizes.Target
		r.sizes.Max = r.sizes.Target
	case r.state.Upgrading:
		r.sizes.Warnings = append(r.sizes.Warnings, "it is being upgraded, and does not shrink until that ends")
		r.sizes.Min = max(r.sizes.Min, r.sizes.Target)
		r.sizes.Max = max(r.sizes.Max, r.sizes.Min)
	}
}

// listing is the groups that could be read.
type listing struct {
	readings []*reading
	// gaps is why others could not.
	gaps error
}

// readAll leaves out a group whose members cannot be read, so that the outage of one zone stops no purchase in another.
// The engine neither shrinks nor forgets a group that is missing from a list. It fails if no group can be read.
func (p *Provider) readAll(ctx context.Context) (listing, error) {
	groups, err := p.list(ctx)
	if err != nil {
		return listing{}, err
	}
	readings := make([]*reading, len(groups))
	failures := make([]error, len(groups))
	var reads errgroup.Group
	reads.SetLimit(parallelReads)
	for i, g := range groups {
		reads.Go(func() error {
			readings[i], failures[i] = p.read(ctx, g, false)
			if errors.Is(failures[i], cloud.ErrNotFound) {
				failures[i] = nil // it has just been deleted
			}
			return nil
		})
	}
	_ = reads.Wait() // Each has kept its own failure.
	l := listing{readings: slices.DeleteFunc(readings, func(r *reading) bool { return r == nil }), gaps: cmp.Or(failures...)}
	if l.gaps != nil && (len(l.readings) == 0 || ctx.Err() != nil) {
		return listing{}, l.gaps
	}
	for i, failure := range failures {
		name := groups[i].State().Name
		if failure != nil && p.unread.Due(name) {
			p.log.Warn("a group cannot be read, and is left as it is", "object", "group/"+name, "error", failure)
		}
	}
	return l, nil
}

// Groups implements cloud.Grouper.
func (p *Provider) Groups(ctx context.Context) ([]cloud.Group, error) {
	all, err := p.readAll(ctx)
	if err != nil {
		return nil, err
	}
	var groups []cloud.Group
	upcoming := map[string]bool{}
	for _, r := range all.readings {
		described := r.sizes
		if r.state.Upcoming {
			upcoming[described.Name] = true
		} else {
			r.Describe(ctx, &described)
		}
		for _, m := range r.those(awaited) {
			described.Failure = cmp.Or(described.Failure, m.Failure)
		}
		groups = append(groups, described)
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	p.Creator.SetUpcoming(upcoming)
	return groups, nil
}

// Instances implements cloud.Provider.
func (p *Provider) Instances(ctx context.Context) ([]cloud.Instance, error) {
	all, err := p.readAll(ctx)
	if err != nil {
		return nil, err
	}
	var machines []Member
	var instances []cloud.Instance
	for _, r := range all.readings {
		for _, m := range r.those(func(m Member) bool { return !m.Undelivered }) {
			machines = append(machines, m)
			instances = append(instances, m.Instance)
		}
	}
	p.latest.Store(&machines)
	return instances, nil
}

// Latest returns the machines that Instances last listed. The caller must not change them.
func (p *Provider) Latest() []Member {
	if machines := p.latest.Load(); machines != nil {
		return *machines
	}
	return nil
}

// Upcoming returns a group for each of a managed cluster's pools that Neap is creating, or could not create.
// Nothing but its state is ever asked for.
func Upcoming[Pool any](pools []Pool, created func(Pool) (State, bool)) (groups []Group) {
	for _, pool := range pools {
		if state, own := created(pool); own && state.Upcoming {
			groups = append(groups, upcomingGroup{state: state})
		}
	}
	return groups
}

type upcomingGroup struct {
	Group
	state State
}

func (u upcomingGroup) State() State { return u.state }
