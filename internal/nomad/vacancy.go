package nomad

import (
	"cmp"
	"slices"

	"github.com/hashicorp/nomad/api"
)

// vacancy is an allocation that the scheduler would place if there were room, with the version of the job that it would run.
type vacancy struct {
	index int
	spec  *api.Job
	group *api.TaskGroup
	// inLine vacancies are free or lost slots, which are filled in the order of their indexes. Updates and reschedules go in any order.
	inLine bool
	// lost ones may also go ahead of the line.
	lost bool
}

// slot is an index in a task group.
type slot struct {
	group string
	index int
}

// outcome is how the latest allocation of a slot has ended. The later one is in this list, the less likely is its slot to be queued.
type outcome int

const (
	// A replaced allocation was lost, or has not ended. Its slot is as likely as a free one.
	replaced outcome = iota
	// A failed allocation is queued only once its reschedule is due.
	failed
	finished
)

func hasPerAlloc(group *api.TaskGroup) bool {
	return slices.ContainsFunc(mountsOf("", group, 0), func(m mount) bool { return m.PerAlloc })
}

func wentWrong(clientStatus string) bool {
	return clientStatus == api.AllocClientStatusFailed || clientStatus == api.AllocClientStatusLost || clientStatus == api.AllocClientStatusUnknown
}

// spentSlots takes all of a job's allocations. It leaves out the slots that are free, as their allocation was simply stopped.
func spentSlots(job *api.Job, allocs []*api.AllocationListStub) map[slot]outcome {
	spent := map[slot]outcome{}
	for _, a := range slices.SortedFunc(slices.Values(allocs), func(a, b *api.AllocationListStub) int { return cmp.Compare(a.CreateIndex, b.CreateIndex) }) {
		at := slot{a.TaskGroup, indexOf(a.Name)}
		spent[at] = replaced
		switch {
		case a.DesiredStatus != api.AllocDesiredStatusRun && !wentWrong(a.ClientStatus):
			delete(spent, at)
		case a.DesiredStatus != api.AllocDesiredStatusRun, a.JobVersion != orElse(job.Version, 0) && typeOf(job) == api.JobTypeBatch:
		case a.ClientStatus == api.AllocClientStatusFailed:
			spent[at] = failed
		case a.ClientStatus == api.AllocClientStatusComplete && typeOf(job) == api.JobTypeBatch:
			spent[at] = finished
		}
	}
	return spent
}

// vacancies says which of a group's allocations are meant by the number that is queued. Nomad does not always
// lower that number when a group shrinks, so the group's count has the last word.
func (d *demand) vacancies(group *api.TaskGroup, placed []resident) []vacancy {
	job := d.spec
	name := orElse(group.Name, "")
	queued := d.queued[name]
	if queued == 0 {
		return nil
	}
	latest := versionOfJob(job)
	var current, canaries int
	var newestOutdated *allocation
	// upToDate has the index of each allocation, and says whether it runs the latest version.
	upToDate := map[int]bool{}
	for _, r := range placed {
		upToDate[r.index] = upToDate[r.index] || r.version == latest
		switch {
		case r.version != latest:
			if newestOutdated == nil || r.number > newestOutdated.number {
				newestOutdated = r.allocation
			}
		case r.canary:
			canaries++
		default:
			current++
		}
	}
	count := countOf(group)
	var missing, outdated []vacancy
	for index := range count {
		if fresh, taken := upToDate[index]; !taken {
			ended, used := d.spent[slot{name, index}]
			missing = append(missing, vacancy{index: index, spec: job, group: group, inLine: ended == replaced, lost: used && ended == replaced})
		} else if !fresh {
			outdated = append(outdated, vacancy{index: index, spec: job, group: group})
		}
	}
	slices.SortStableFunc(missing, func(a, b vacancy) int { return cmp.Compare(d.spent[slot{name, a.index}], d.spent[slot{name, b.index}]) })
	wanted := orElse(orElse(group.Update, api.UpdateStrategy{}).Canary, 0)
	if wanted == 0 || count == 0 || newestOutdated == nil || current > 0 {
		// An update that has failed or is paused replaces nothing more, so what is missing goes first.
		return firstOf(slices.Concat(missing, outdated), min(queued, count-current-canaries))
	}
	// Until the canaries are promoted, only they run the new version. They take the indexes of outdated allocations, and then spare ones.
	for index := count; index < count+wanted; index++ {
		if !upToDate[index] {
			outdated = append(outdated, vacancy{index: index, spec: job, group: group})
		}
	}
	for i := range missing {
		missing[i].spec = newestOutdated.spec
		missing[i].group = newestOutdated.group
	}
	return firstOf(slices.Concat(firstOf(outdated, wanted-canaries), missing), queued)
}

func firstOf(all []vacancy, n int) []vacancy { return all[:max(0, min(n, len(all)))] }
