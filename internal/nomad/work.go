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

// groupKey names one version of a task group.
type groupKey struct {
	job jobKey
	// created tells a job from an earlier one of its name.
	created, version uint64
	group            string
}

func groupKeyOf(job *api.Job, group string) groupKey {
	return groupKey{keyOf(job), orElse(job.CreateIndex, 0), orElse(job.Version, 0), group}
}

// groupIn returns nil if there is no job, or no such group in it.
func groupIn(job *api.Job, name string) *api.TaskGroup {
	if job == nil {
		return nil
	}
	for _, group := range job.TaskGroups {
		if group != nil && orElse(group.Name, "") == name {
			return group
		}
	}
	return nil
}

type shapeKey struct {
	groupKey
	coreMHz       int64
	dynamicVolume string
}

// shapes gives identical allocations one shape.
type shapes map[shapeKey]*model.Shape

// of takes the sorted names of the dynamic host volumes that the group could get.
func (s shapes) of(job *api.Job, group *api.TaskGroup, coreMHz int64, dynamic []string) *model.Shape {
	key := shapeKey{groupKey: groupKeyOf(job, orElse(group.Name, "")), dynamicVolume: dynamicVolumeOf(group, dynamic)}
	shape := s.intern(key, job, group)
	if shape.Requests[model.Cores] > 0 {
		key.coreMHz = coreMHz
		shape = s.intern(key, job, group)
	}
	return shape
}

func (s shapes) intern(key shapeKey, job *api.Job, group *api.TaskGroup) *model.Shape {
	if s[key] == nil {
		s[key] = shapeOf(job, group, key.coreMHz)
		if key.dynamicVolume != "" {
			s[key].Unmodelled = "the dynamic host volume " + key.dynamicVolume
		}
	}
	return s[key]
}

// allocation is one that has not ended on its client, and so still takes room.
type allocation struct {
	groupKey
	// index is the number in the allocation's name.
	index int
	pod   *model.Pod
	// revision is the JobModifyIndex of the version of the job that it runs.
	revision uint64
	// frozen allocations are a service's that has asked never to be moved.
	frozen     bool
	awaitsDisk bool
	// irreplaceable allocations have disconnect.replace = false.
	irreplaceable bool
}

// assign makes the allocation one of a version of a group.
func (a *allocation) assign(job *api.Job, group *api.TaskGroup, shape *model.Shape) {
	a.groupKey = groupKeyOf(job, orElse(group.Name, ""))
	a.pod.Shape = shape
	a.revision = orElse(job.JobModifyIndex, 0)
	a.frozen = typeOf(job) == api.JobTypeService && shape.Guards.MaxParallel == 0
	a.irreplaceable = refusesReplacement(group)
}

func ended(clientStatus string) bool {
	return clientStatus == api.AllocClientStatusComplete || clientStatus == api.AllocClientStatusFailed ||
		clientStatus == api.AllocClientStatusLost
}

// host puts the allocations on the client.
func (c *client) host(allocs []*api.Allocation, known shapes) {
	c.base.PodsChanged = c.base.Created
	for _, a := range allocs {
		changed := a.ModifyTime
		if !ended(a.ClientStatus) {
			changed = a.CreateTime
			c.digest += a.ModifyIndex
			c.allocs = append(c.allocs, c.newAllocation(a, known))
		}
		if at := time.Unix(0, changed).UTC(); at.After(c.base.PodsChanged) && (a.Job == nil || typeOf(a.Job) != api.JobTypeSystem) {
			c.base.PodsChanged = at
		}
	}
	slices.SortFunc(c.allocs, func(a, b *allocation) int { return cmp.Compare(a.pod.Name, b.pod.Name) })
	c.listPods()
}

// listPods derives from the client's allocations its pods, in the same order.
func (c *client) listPods() {
	c.base.Pods = nil
	for _, a := range c.allocs {
		c.base.Pods = append(c.base.Pods, a.pod)
	}
}

func (c *client) newAllocation(a *api.Allocation, known shapes) *allocation {
	out := &allocation{awaitsDisk: awaitsDisk(a), pod: &model.Pod{
		Name:        podName(a),
		UID:         a.ID,
		Created:     time.Unix(0, a.CreateTime).UTC(),
		Ready:       serves(a),
		Terminating: a.DesiredStatus != api.AllocDesiredStatusRun,
	}}
	out.index, _ = strconv.Atoi(strings.TrimSuffix(a.Name[strings.LastIndex(a.Name, "[")+1:], "]"))
	group := groupIn(a.Job, a.TaskGroup)
	if group == nil {
		out.pod.Shape = &model.Shape{
			Namespace: a.Namespace, Owner: "job/" + a.Namespace + "/" + a.JobID, TaskGroup: a.TaskGroup,
			Unmodelled: "a task group that Nomad does not show",
		}
		return out
	}
	out.assign(a.Job, group, known.of(a.Job, group, c.coreMHz, c.dynamicVolumes))
	return out
}

// podName has part of the id, as a canary shares its name with the allocation that it is to replace.
func podName(a *api.Allocation) string { return a.Namespace + "/" + a.Name + "-" + shortID(a.ID) }

func shortID(id string) string { return id[:min(8, len(id))] }

// runs reports whether the job makes allocations itself, and is not a template for other jobs.
func runs(job *api.Job) bool {
	return !orElse(job.Stop, false) && job.Periodic == nil && (job.ParameterizedJob == nil || job.Dispatched)
}

func countOf(group *api.TaskGroup) int {
	if group.Count == nil && group.Scaling != nil {
		return int(orElse(group.Scaling.Min, 1))
	}
	return orElse(group.Count, 1)
}
