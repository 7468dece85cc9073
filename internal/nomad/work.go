package nomad

import (
	"cmp"
	"fmt"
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

type shapeKey struct {
	groupKey
	coreMHz int64
}

// shapes gives identical allocations one shape.
type shapes map[shapeKey]*model.Shape

func (s shapes) of(job *api.Job, group *api.TaskGroup, coreMHz int64) *model.Shape {
	key := shapeKey{groupKey: groupKeyOf(job, orElse(group.Name, ""))}
	if s[key] == nil {
		s[key] = shapeOf(job, group, 0)
	}
	if s[key].Requests[model.Cores] > 0 {
		if key.coreMHz = coreMHz; s[key] == nil {
			s[key] = shapeOf(job, group, coreMHz)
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
			c.allocs = append(c.allocs, newAllocation(a, known, c.coreMHz))
		}
		if at := time.Unix(0, changed).UTC(); at.After(c.base.PodsChanged) && (a.Job == nil || typeOf(a.Job) != api.JobTypeSystem) {
			c.base.PodsChanged = at
		}
	}
	slices.SortFunc(c.allocs, func(a, b *allocation) int { return cmp.Compare(a.pod.Name, b.pod.Name) })
	for _, a := range c.allocs {
		c.base.Pods = append(c.base.Pods, a.pod)
	}
}

func newAllocation(a *api.Allocation, known shapes, coreMHz int64) *allocation {
	out := &allocation{pod: &model.Pod{
		// A canary shares its name with the allocation that it is to replace.
		Name:        a.Namespace + "/" + a.Name + "-" + shortID(a.ID),
		UID:         a.ID,
		Created:     time.Unix(0, a.CreateTime).UTC(),
		Ready:       a.ClientStatus == api.AllocClientStatusRunning,
		Terminating: a.DesiredStatus != api.AllocDesiredStatusRun,
	}}
	out.index, _ = strconv.Atoi(strings.TrimSuffix(a.Name[strings.LastIndex(a.Name, "[")+1:], "]"))
	if a.Job != nil {
		for _, group := range present(a.Job.TaskGroups) {
			if orElse(group.Name, "") == a.TaskGroup {
				out.groupKey, out.pod.Shape = groupKeyOf(a.Job, a.TaskGroup), known.of(a.Job, group, coreMHz)
				return out
			}
		}
	}
	out.pod.Shape = &model.Shape{
		Namespace: a.Namespace, Owner: "job/" + a.Namespace + "/" + a.JobID, Unmodelled: "a task group that Nomad does not show",
	}
	return out
}

func shortID(id string) string { return id[:min(8, len(id))] }

// demand is a job that is kept because it is a system job, or has allocations that wait for room.
type demand struct {
	spec *api.Job
	// queued counts, by group, the allocations that the scheduler could not place.
	queued map[string]int
	since  time.Time
}

// runs reports whether the job makes allocations itself, and is not a template for other jobs.
func runs(job *api.Job) bool {
	return !orElse(job.Stop, false) && job.Periodic == nil && (job.ParameterizedJob == nil || job.Dispatched)
}

func queuedOf(summary *api.JobSummary) map[string]int {
	queued := map[string]int{}
	if summary != nil {
		for name, group := range summary.Summary {
			if group.Queued > 0 {
				queued[name] = group.Queued
			}
		}
	}
	return queued
}

func matters(jobType string, queued map[string]int) bool {
	return jobType == api.JobTypeSystem || jobType != api.JobTypeSysbatch && len(queued) > 0
}

func countOf(group *api.TaskGroup) int {
	if group.Count == nil && group.Scaling != nil {
		return int(orElse(group.Scaling.Min, 1))
	}
	return orElse(group.Count, 1)
}

// waiting returns the group's pods that wait, given the indexes of those that are placed. Nomad
// does not always lower Queued when a group shrinks, so the group's count has the last word.
func (d *demand) waiting(group *api.TaskGroup, shape *model.Shape, placed []int) []*model.Pod {
	name, key := orElse(group.Name, ""), keyOf(d.spec)
	wanted := countOf(group)
	if group.Update != nil && wanted > 0 {
		wanted = max(wanted, orElse(group.Update.Canary, 0))
	}
	slices.Sort(placed)
	var pods []*model.Pod
	for index := 0; len(pods) < min(d.queued[name], wanted-len(placed)); index++ {
		if _, taken := slices.BinarySearch(placed, index); !taken {
			pods = append(pods, &model.Pod{Name: fmt.Sprintf("%s.%s[%d]", key, name, index), Shape: shape, Created: d.since})
		}
	}
	return pods
}
