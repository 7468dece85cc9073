package nomad

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/internal/model"
)

// allocation is one that has not ended on its client, and so still takes room. It is never changed.
type allocation struct {
	version
	// spec and group are nil if Nomad does not show the allocation's group.
	spec  *api.Job
	group *api.TaskGroup
	// index is the number in the allocation's name.
	index int
	pod   *model.Pod
	// modified is its ModifyIndex. planned is its AllocModifyIndex, which only the scheduler moves.
	modified, planned uint64
	// canary allocations have not been promoted.
	canary     bool
	awaitsDisk bool
}

func (c *client) newAllocation(a *api.Allocation, known *shapes) *allocation {
	out := &allocation{
		modified: a.ModifyIndex, planned: a.AllocModifyIndex,
		canary:     a.DeploymentStatus != nil && a.DeploymentStatus.Canary,
		awaitsDisk: awaitsDisk(a),
		pod: &model.Pod{
			Name:        podName(a),
			UID:         a.ID,
			Created:     time.Unix(0, a.CreateTime).UTC(),
			Ready:       serves(a),
			Terminating: a.DesiredStatus != api.AllocDesiredStatusRun,
		},
	}
	out.index = indexOf(a.Name)
	if groupIn(a.Job, a.TaskGroup) == nil {
		out.pod.Shape = &model.Shape{
			Namespace: a.Namespace, Owner: "job/" + a.Namespace + "/" + a.JobID, TaskGroup: a.TaskGroup,
			Unmodelled: "a task group that Nomad does not show",
		}
		return out
	}
	job := known.share(a.Job)
	return out.running(job, groupIn(job, a.TaskGroup), c, known)
}

// running returns the allocation as one of that group on that client. That is a itself if nothing differs.
func (a *allocation) running(job *api.Job, group *api.TaskGroup, on *client, known *shapes) *allocation {
	if group == nil {
		return a
	}
	shape := known.of(job, group, situation{coreMHz: on.coreMHz, index: a.index, placed: true})
	if shape == a.pod.Shape {
		return a
	}
	changed := *a
	changed.version = versionOfJob(job)
	changed.spec = job
	changed.group = group
	changed.pod = new(*a.pod)
	changed.pod.Shape = shape
	return &changed
}

func (a *allocation) inGroup(name string) bool {
	return a.group != nil && orElse(a.group.Name, "") == name
}

// revision is the JobModifyIndex of the version of the job that it runs.
func (a *allocation) revision() uint64 {
	if a.spec == nil {
		return 0
	}
	return orElse(a.spec.JobModifyIndex, 0)
}

// frozen allocations are a service's that has asked never to be moved.
func (a *allocation) frozen() bool {
	return a.spec != nil && typeOf(a.spec) == api.JobTypeService && a.pod.Shape.Guards.MaxParallel == 0
}

// withAllocations returns the client as it is with these records of allocations, in the place of those that it had of them.
func (c *client) withAllocations(records []*api.Allocation, known *shapes) *client {
	next := c.successor()
	for _, record := range records {
		next.asOf = max(next.asOf, record.ModifyIndex)
		next.allocs = slices.DeleteFunc(next.allocs, func(a *allocation) bool { return a.pod.UID == record.ID })
		changed := record.ModifyTime
		if !ended(record.ClientStatus) {
			changed = record.CreateTime
			next.allocs = append(next.allocs, next.newAllocation(record, known))
		}
		// A record with no job is of an allocation that had ended before.
		if at := time.Unix(0, changed).UTC(); at.After(next.base.PodsChanged) && record.Job != nil && !inBackground(record.Job) {
			next.base.PodsChanged = at
		}
	}
	slices.SortFunc(next.allocs, func(a, b *allocation) int { return cmp.Compare(a.pod.Name, b.pod.Name) })
	return next
}

// reshaped returns the client with the shapes that its allocations have now. That is c itself if none differs.
func (c *client) reshaped(known *shapes) *client {
	next := c
	for i, a := range c.allocs {
		if fresh := a.running(a.spec, a.group, c, known); fresh != a {
			if next == c {
				next = c.successor()
			}
			next.allocs[i] = fresh
		}
	}
	return next
}

// allocation returns nil if the client has no such one that has not ended.
func (c *client) allocation(id string) *allocation {
	for _, a := range c.allocs {
		if a.pod.UID == id {
			return a
		}
	}
	return nil
}

// digest tells whether a listing shows the same allocations.
func (c *client) digest() (sum uint64) {
	for _, a := range c.allocs {
		sum += a.modified
	}
	return sum
}

// inBackground reports whether a job runs wherever there is a client, and so shows no need for any.
func inBackground(job *api.Job) bool {
	return job != nil && (typeOf(job) == api.JobTypeSystem || typeOf(job) == api.JobTypeSysbatch)
}

func ended(clientStatus string) bool {
	return clientStatus == api.AllocClientStatusComplete || clientStatus == api.AllocClientStatusFailed ||
		clientStatus == api.AllocClientStatusLost
}

// indexOf takes an allocation's name.
func indexOf(name string) int {
	index, _ := strconv.Atoi(strings.TrimSuffix(name[strings.LastIndex(name, "[")+1:], "]"))
	return index
}

// podName has part of the id, as a canary shares its name with the allocation that it is to replace.
func podName(a *api.Allocation) string { return a.Namespace + "/" + a.Name + "-" + shortID(a.ID) }

func shortID(id string) string { return id[:min(8, len(id))] }
