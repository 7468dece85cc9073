package nomad

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/api/v1alpha1"
	"github.com/neap/neap/internal/model"
)

// work returns the pods that wait, and the system jobs.
func (m *mirror) work(pools []*v1alpha1.NodePool) (pending []*model.Pod, daemons []*model.Shape) {
	var placed map[groupKey][]int
	dynamic := m.dynamicVolumes()
	for _, key := range slices.SortedFunc(maps.Keys(m.jobs), func(a, b jobKey) int { return cmp.Compare(a.String(), b.String()) }) {
		job := m.jobs[key]
		for _, group := range present(job.spec.TaskGroups) {
			shape := m.shapes.of(job.spec, group, 0, dynamic)
			if shape.Requests[model.Cores] > 0 {
				shape = m.shapes.of(job.spec, group, m.fastestCore(shape, pools), dynamic)
			}
			if shape.Daemon {
				if countOf(group) > 0 {
					daemons = append(daemons, shape)
				}
				continue
			}
			if placed == nil {
				placed = m.placed()
			}
			pending = append(pending, job.waiting(group, shape, placed[groupKeyOf(job.spec, orElse(group.Name, ""))])...)
		}
	}
	slices.SortFunc(pending, func(a, b *model.Pod) int { return cmp.Compare(a.Name, b.Name) })
	return pending, daemons
}

// dynamicVolumes returns the sorted names of the dynamic host volumes of all clients.
func (m *mirror) dynamicVolumes() []string {
	var names []string
	for _, client := range m.clients {
		names = append(names, client.dynamicVolumes...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// placed returns the indexes of the allocations that each group of a waiting job has already.
func (m *mirror) placed() map[groupKey][]int {
	placed := map[groupKey][]int{}
	for _, client := range m.clients {
		for _, a := range client.allocs {
			if !a.pod.Terminating && client.base.State == model.Ready && m.jobs[a.job] != nil {
				placed[a.groupKey] = append(placed[a.groupKey], a.index)
			}
		}
	}
	return placed
}

// fastestCore returns the most MHz that a reserved core of the shape could be charged. The charge
// depends on the client, which is not known yet.
func (m *mirror) fastestCore(shape *model.Shape, pools []*v1alpha1.NodePool) (mhz int64) {
	for _, client := range m.clients {
		if client.coreMHz > mhz && client.base.State == model.Ready && admits(shape, client) {
			mhz = client.coreMHz
		}
	}
	if mhz > 0 {
		return mhz
	}
	for _, pool := range pools {
		mhz = max(mhz, m.templates.coreMHz(pool))
	}
	return cmp.Or(mhz, new(v1alpha1.NomadPool).CoreMHz())
}

func admits(shape *model.Shape, client *client) bool {
	return !slices.ContainsFunc(shape.NodeRules, func(r model.NodeRule) bool { return !r.Terms[0].Matches(client.base.Labels) })
}

// demand is a job that is kept because it is a system job, or has allocations that wait for room.
type demand struct {
	spec *api.Job
	// queued counts, by group, the allocations that the scheduler could not place.
	queued map[string]int
	since  time.Time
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

// waiting returns the group's pods that wait, given the indexes of those that are placed. Nomad
// does not always lower Queued when a group shrinks, so the group's count has the last word.
func (d *demand) waiting(group *api.TaskGroup, shape *model.Shape, placed []int) []*model.Pod {
	name := orElse(group.Name, "")
	key := keyOf(d.spec)
	wanted := countOf(group)
	if group.Update != nil && wanted > 0 {
		wanted = max(wanted, orElse(group.Update.Canary, 0))
	}
	slices.Sort(placed)
	// Nomad queues only what its scheduler has failed to place. The cause is in an evaluation, which Neap does not read.
	unplaced := fmt.Sprintf("task group %q could not be placed; `nomad job status` has the cause", name)
	var pods []*model.Pod
	for index := 0; len(pods) < min(d.queued[name], wanted-len(placed)); index++ {
		if _, taken := slices.BinarySearch(placed, index); !taken {
			pods = append(pods, &model.Pod{Name: fmt.Sprintf("%s.%s[%d]", key, name, index), Shape: shape, Created: d.since, Unschedulable: unplaced})
		}
	}
	return pods
}
