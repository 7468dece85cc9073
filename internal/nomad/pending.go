package nomad

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/neap/neap/internal/model"
)

// demand is a job that is kept because it is a system job, or has allocations that wait for room.
type demand struct {
	spec *api.Job
	// queued counts, by group, the allocations that the scheduler could not place.
	queued map[string]int
	// spent has how the latest allocations have ended, for the groups in which an index picks a volume.
	spent map[slot]outcome
	since time.Time
	// supposed jobs are from files, so no scheduler has seen them.
	supposed bool
}

// unplaced stands for the scheduler's account. Nomad queues only what that has failed to place, and
// the cause is in an evaluation, which Neap does not read.
func (d *demand) unplaced(group string) string {
	if d.supposed {
		return ""
	}
	return fmt.Sprintf("task group %q could not be placed; `nomad job status` has the cause", group)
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

// demands returns those of system jobs, or else the others, in the order of their names.
func (m *mirror) demands(system bool) []*demand {
	demands := slices.DeleteFunc(slices.Collect(maps.Values(m.jobs)), func(d *demand) bool { return (typeOf(d.spec) == api.JobTypeSystem) != system })
	slices.SortFunc(demands, func(a, b *demand) int { return cmp.Compare(keyOf(a.spec).String(), keyOf(b.spec).String()) })
	return demands
}

// daemons returns the groups of system jobs.
func (m *mirror) daemons() (daemons []*model.Shape) {
	for _, d := range m.demands(true) {
		for _, group := range present(d.spec.TaskGroups) {
			if countOf(group) > 0 {
				daemons = append(daemons, m.shapes.of(d.spec, group, unplaced(0)))
			}
		}
	}
	return daemons
}

// pending returns the allocations that wait.
func (m *mirror) pending() (pods []*model.Pod) {
	demands := m.demands(false)
	if len(demands) == 0 {
		return nil
	}
	residents, writers := m.residents()
	for _, d := range demands {
		key := keyOf(d.spec)
		for _, group := range present(d.spec.TaskGroups) {
			name := orElse(group.Name, "")
			placed := slices.DeleteFunc(slices.Clone(residents[key]), func(r resident) bool { return !r.inGroup(name) })
			stuckTo := m.unmetClaims(key, name, placed)
			var ahead *model.Pod
			for i, v := range d.vacancies(group, placed) {
				at := unplaced(v.index)
				if i < len(stuckTo) {
					at.stuckTo = stuckTo[i]
				}
				pod := &model.Pod{
					Name: fmt.Sprintf("%s.%s[%d]", key, name, v.index), Shape: m.shapes.of(v.spec, v.group, at),
					Created: d.since, Unschedulable: d.unplaced(name), Overtakes: v.lost,
					Refused: m.shapes.region.csi.refusal(key, mountsOf(key.namespace, v.group, v.index), writers),
				}
				// Nomad tries no more of a group once it has failed to place one. Among allocations that are alike, the order is of no account.
				if v.inLine {
					if ahead != nil && (ahead.Behind != "" || ahead.Shape != pod.Shape) {
						pod.Behind = ahead.Name
					}
					ahead = pod
				}
				pods = append(pods, pod)
			}
		}
	}
	slices.SortFunc(pods, func(a, b *model.Pod) int { return cmp.Compare(a.Name, b.Name) })
	return pods
}

// resident is an allocation that is meant to run, on a client that is ready.
type resident struct {
	*allocation
	client string
}

// residents returns those of the jobs that wait and, for each CSI volume, one of all jobs that writes to it.
func (m *mirror) residents() (byJob map[jobKey][]resident, writers map[volumeKey]jobKey) {
	byJob = map[jobKey][]resident{}
	writers = map[volumeKey]jobKey{}
	for id, client := range m.clients {
		for _, a := range client.allocs {
			if a.pod.Terminating || client.base.State != model.Ready {
				continue
			}
			if m.jobs[a.job] != nil {
				byJob[a.job] = append(byJob[a.job], resident{a, id})
			}
			for _, mounted := range a.mounts() {
				if mounted.isCSI() && !mounted.ReadOnly {
					writers[mounted.volume] = a.job
				}
			}
		}
	}
	return byJob, writers
}

// unmetClaims returns the sorted clients of the sticky volumes that a group has claimed, and has no allocation on.
// Nomad fills those before it uses any other volume.
func (m *mirror) unmetClaims(job jobKey, group string, placed []resident) (clients []string) {
	for _, claim := range m.volumes.claims {
		volume, exists := m.volumes.dynamic[claim.volume]
		if exists && claim.job == job && claim.group == group && !slices.ContainsFunc(placed, func(r resident) bool { return r.client == volume.client }) {
			clients = append(clients, volume.client)
		}
	}
	slices.Sort(clients)
	return slices.Compact(clients)
}
